"""Whether the brokers measure each user, which the stored quotas decide, for each key apart.

| Quotas with this key                   | The brokers measure                                 |
|----------------------------------------|-----------------------------------------------------|
| none                                   | nobody                                              |
| a default for users                    | every user                                          |
| only for users, or only for pairs      | every user                                          |
| for users and for pairs                | those users; everyone else only as a client id      |
| any for a client id alone              | client ids, whose quotas a default would switch off |
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from advisor.domain.diagnosis import Diagnosis
from advisor.domain.platform import KAFKA_KEYS, NEVER_REACHED, STRIMZI_KEYS
from advisor.domain.quota import DIRECTIONS, RESOURCES, Quota, Resource
from advisor.domain.tenant import Default, Entity

_SUBJECT = "per-user metrics"

Measured = Literal["nobody", "every user", "some users", "client ids"]


def diagnose_metering(quotas: Mapping[str, Quota], kafka_configs: str) -> Iterator[Diagnosis]:
    """`kafka_configs` is the start of a command that reaches this cluster."""
    measured = {resource: _measured(quotas, resource) for resource in RESOURCES}

    def where(*kinds: Measured) -> list[Resource]:
        return [resource for resource in RESOURCES if measured[resource] in kinds]

    if lacking := where("nobody", "some users"):
        causes = []
        if unset := where("nobody"):
            causes.append(f"No quota sets {_keys(unset)}, and until one does the brokers measure no user.")
        if mixed := where("some users"):
            causes.append(f"Users and pairs both have {_keys(mixed)}, so the others are measured only as client ids.")
        state: Literal["failed", "warning"] = "failed" if set(unset) & set(DIRECTIONS) else "warning"
        yield Diagnosis(_SUBJECT, state, " ".join(causes), _default_quota(lacking, kafka_configs))
    if shadowing := where("client ids"):
        detail = f"Client ids have {_keys(shadowing)}, so users with no quota are measured only as client ids."
        fix = "Do not add a default quota for users: it would switch those quotas off. Move them to users first."
        yield Diagnosis(_SUBJECT, "warning", detail, fix)
    if not lacking and not shadowing:
        yield Diagnosis(_SUBJECT, "ok", "The quotas in place make the brokers measure every user.")


def _measured(quotas: Mapping[str, Quota], resource: Resource) -> Measured:
    entities = {Entity.of(tenant) for tenant, quota in quotas.items() if quota[resource] is not None}
    if not entities:
        return "nobody"
    if entities & {Entity(Default.ANY), Entity(Default.ANY, Default.ANY)}:
        return "every user"
    if any(entity.user is None for entity in entities):
        return "client ids"
    return "every user" if len({entity.client is None for entity in entities}) == 1 else "some users"


def _default_quota(resources: Sequence[Resource], kafka_configs: str) -> str:
    amounts = {resource: int(NEVER_REACHED.limit(resource)) for resource in resources}
    settings = ",".join(f"{KAFKA_KEYS[resource]}={amount}" for resource, amount in amounts.items())
    declared = {"type": "kafka"} | {STRIMZI_KEYS[resource]: amount for resource, amount in amounts.items()}
    patch = json.dumps({"spec": {"kafka": {"quotas": declared}}}, separators=(",", ":"))
    return (
        "Set a default quota too large to slow anyone. History starts from that moment.\n"
        f"  {kafka_configs} --alter --entity-type users --entity-default --add-config {settings}\n"
        "Strimzi removes a default that was set by hand, so there patch the Kafka resource:\n"
        f"  kubectl patch kafka NAME --type merge --patch '{patch}'"
    )


def _keys(resources: Sequence[Resource]) -> str:
    *others, last = (KAFKA_KEYS[resource] for resource in resources)
    return f"{', '.join(others)} or {last}" if others else last
