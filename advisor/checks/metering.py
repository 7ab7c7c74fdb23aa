"""Whether the brokers measure each user, for each key apart.

The series decide, since Kafka 3.9 also counts quotas that were removed, and a plugin may measure anything. The stored
quotas only explain what the series show, and tell whether a default quota is safe to suggest.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Literal

import numpy as np

from advisor.checks.sample import Told
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.history import History, Signal, unattributed
from advisor.domain.metering import Measured, measured
from advisor.domain.platform import KAFKA_KEYS, NEVER_REACHED, STRIMZI_KEYS
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, RESOURCES, Resource
from advisor.domain.tenant import Default, Entity

PLUGIN_FIX = "The plugin decides what brokers measure, whatever the exporter's rules. Use history.kind: topics."

_SUBJECT = "per-user metrics"
_DEFAULTS = (Entity(Default.ANY).tenant, Entity(Default.ANY, Default.ANY).tenant)


class _Cause(Enum):
    PLUGIN = auto()
    UNKNOWN = auto()  # the quotas could not be read
    CLIENT_QUOTAS = auto()
    NO_QUOTA = auto()
    MIXED_KINDS = auto()
    REMEMBERED_KINDS = auto()
    NO_CLIENTS = auto()
    JUST_CHANGED = auto()


_MENDED_BY_A_DEFAULT = (_Cause.NO_QUOTA, _Cause.MIXED_KINDS, _Cause.REMEMBERED_KINDS)
_DETAILS = {
    _Cause.PLUGIN: "The series for {keys} leave users out, because the brokers run the quota plugin {plugin}.",
    _Cause.UNKNOWN: "The series for {keys} are missing, or name only client ids.",
    _Cause.CLIENT_QUOTAS: "Client ids have {keys}, so users with no quota are measured only as client ids.",
    _Cause.NO_QUOTA: "No quota sets {keys}, and until one does the brokers measure no user.",
    _Cause.MIXED_KINDS: "Users and pairs both have {keys}, so the others are measured only as client ids.",
    _Cause.REMEMBERED_KINDS: (
        "Some series for {keys} name only a client id. Until it restarts, Kafka 3.9 counts kinds of quota that were "
        "removed."
    ),
    _Cause.NO_CLIENTS: "There is no recent series for {keys}, although a quota sets it.",
    _Cause.JUST_CHANGED: "Some series for {keys} name only a client id, although users have a default.",
}
_FIXES = {
    _Cause.PLUGIN: PLUGIN_FIX,
    _Cause.UNKNOWN: "The fix depends on the cluster's quotas. Let the advisor read them, and check again.",
    _Cause.CLIENT_QUOTAS: (
        "Do not add a default quota for users: it would switch those quotas off. Move them to users first."
    ),
    _Cause.NO_CLIENTS: "A broker has one only while clients make such requests, and if the exporter keeps it.",
    _Cause.JUST_CHANGED: "If the default is new, allow two minutes. Otherwise the exporter drops the user.",
}


def observed(history: History, told: Told) -> dict[Resource, Measured]:
    """Whom the series measure. Only the newest step counts, so that a fix shows soon; a whole one, if there is any."""
    whole = np.flatnonzero(history.signals.get(Signal.PARTIAL, np.zeros(0)) == 0)
    step = int(whole[-1]) if len(whole) else -1
    has_user = np.array([Entity.of(tenant).user is not None for tenant in history.tenants], np.bool_)

    def whom(resource: Resource) -> Measured:
        if resource not in history.usage:
            return Measured.NOBODY
        rates = history.usage[resource].mean[:, step]
        nameless = history.signals.get(unattributed(resource), np.full(history.steps, np.nan))[step]
        others = np.append(rates[~has_user], nameless)
        # At 0, a client id's series is left over from before a fix, unless the quotas would make it again.
        is_current = told.quotas and measured(told.quotas, resource) is not Measured.EVERY_USER
        has_others = (others >= 0 if is_current else others > 0).any()
        if np.isnan(rates[has_user]).all():
            return Measured.CLIENT_IDS if has_others else Measured.NOBODY
        return Measured.SOME_USERS if has_others else Measured.EVERY_USER

    return {resource: whom(resource) for resource in RESOURCES}


def diagnose_metering(seen: Mapping[Resource, Measured], told: Told) -> Iterator[Diagnosis]:
    causes: dict[_Cause, list[Resource]] = defaultdict(list)
    for resource in RESOURCES:
        if seen[resource] is not Measured.EVERY_USER:
            causes[_cause(resource, seen[resource], told)].append(resource)
    if not causes:
        yield _all_measured(told)
        return

    def detail(cause: _Cause) -> str:
        return _DETAILS[cause].format(keys=_keys(causes[cause]), plugin=told.plugin)

    def state(*among: _Cause) -> Literal["failed", "warning"]:
        """It fails if a direction has no user's series for a lasting cause. Quotas on client ids are a choice."""
        lasting = (cause for cause in among if cause in (_Cause.PLUGIN, *_MENDED_BY_A_DEFAULT))
        lost = {seen[resource] for cause in lasting for resource in causes[cause] if resource in DIRECTIONS}
        return "failed" if lost - {Measured.SOME_USERS} else "warning"

    if mendable := [cause for cause in _MENDED_BY_A_DEFAULT if cause in causes]:
        resources = [resource for resource in RESOURCES if any(resource in causes[cause] for cause in mendable)]
        yield Diagnosis(_SUBJECT, state(*mendable), " ".join(map(detail, mendable)), _default_quota(resources, told))
    for cause, fix in _FIXES.items():
        if cause in causes:
            yield Diagnosis(_SUBJECT, state(cause), detail(cause), fix)


def _cause(resource: Resource, seen: Measured, told: Told) -> _Cause:
    if told.plugin:
        return _Cause.PLUGIN
    if told.quotas is None:
        return _Cause.UNKNOWN
    stored = measured(told.quotas, resource)
    if stored is Measured.CLIENT_IDS:
        return _Cause.CLIENT_QUOTAS
    if seen is Measured.NOBODY:
        return _Cause.NO_QUOTA if stored is Measured.NOBODY else _Cause.NO_CLIENTS
    if stored is Measured.SOME_USERS:
        return _Cause.MIXED_KINDS
    # The suggested default would replace one that is there.
    has_default = any(told.quotas.get(tenant, NO_QUOTA)[resource] is not None for tenant in _DEFAULTS)
    return _Cause.JUST_CHANGED if has_default else _Cause.REMEMBERED_KINDS


def _all_measured(told: Told) -> Diagnosis:
    detail, quotas = "The series name every user.", told.quotas
    unset = [r for r in RESOURCES if quotas is not None and not told.plugin and measured(quotas, r) is Measured.NOBODY]
    if not unset:
        return Diagnosis(_SUBJECT, "ok", detail)
    detail += f" No quota sets {_keys(unset)}, so a broker's own series will end when it restarts, if not before."
    return Diagnosis(_SUBJECT, "ok", detail, _default_quota(unset, told))


def _default_quota(resources: Sequence[Resource], told: Told) -> str:
    amounts = {resource: int(NEVER_REACHED.limit(resource)) for resource in resources}
    settings = ",".join(f"{KAFKA_KEYS[resource]}={amount}" for resource, amount in amounts.items())
    command = (
        "Set a default quota too large to slow anyone. History starts from that moment.\n"
        f"  {told.kafka_configs} --alter --entity-type users --entity-default --add-config {settings}\n"
    )
    if told.settings is None:  # the patch would replace Strimzi's quota plugin, which may be there
        return (
            command + "Strimzi removes it again. Its patch is printed once the brokers show that they have no plugin."
        )
    declared = {"type": "kafka"} | {STRIMZI_KEYS[resource]: amount for resource, amount in amounts.items()}
    patch = json.dumps({"spec": {"kafka": {"quotas": declared}}}, separators=(",", ":"))
    return command + (
        "Strimzi removes a default that was set by hand, so there patch the Kafka resource:\n"
        f"  kubectl patch kafka NAME --type merge --patch '{patch}'"
    )


def _keys(resources: Sequence[Resource]) -> str:
    *others, last = (KAFKA_KEYS[resource] for resource in resources)
    return f"{', '.join(others)} or {last}" if others else last
