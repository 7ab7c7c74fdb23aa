"""What `check` says of Confluent Cloud: the keys, the cluster's type, its quotas and its metrics."""

from collections.abc import Callable, Iterator
from contextlib import closing

from advisor.clusters.confluent.api import ConfluentApi, KeyName
from advisor.clusters.confluent.objects import list_objects
from advisor.clusters.confluent.size import read_size
from advisor.domain.clock import MINUTE, Clock, floor_time
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.errors import AdvisorError, ClusterError
from advisor.domain.history import Signal
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.domain.units import count, format_duration
from advisor.policy.cluster import ConfluentSection
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode
from advisor.sources.confluent import ConfluentSource
from advisor.sources.confluent.minutes import THROTTLE, THROTTLE_LABELS

_SAMPLE = 15 * MINUTE
_ROLES = {
    "metrics": "The owner of read_key needs the MetricsViewer role.",
    "write key": "The owner of write_key needs an administrator's role; OrganizationAdmin is enough.",
}


def diagnose(policy: Policy, clock: Clock) -> Iterator[Diagnosis]:
    section = policy.cluster.confluent
    if section is None:
        return

    def api(key: KeyName) -> closing[ConfluentApi]:
        return closing(ConfluentApi(section.api_url, section, key, clock, ClusterError))

    if policy.cluster.kind == "confluent-cloud":
        with api("read_key") as reader, api("write_key") as writer:
            yield from _guarded("cluster", lambda: _cluster(reader, section, policy))
            yield from _guarded("quotas", lambda: _quotas(reader, section))
            if policy.mode is not Mode.ADVISE and policy.cluster.writer == "advisor":
                yield from _guarded("write key", lambda: _write_key(writer, section))
    if policy.history and policy.history.kind == "confluent-cloud":
        with closing(ConfluentSource(policy, clock)) as source:
            yield from _guarded("metrics", lambda: _metrics(source, clock))


def _guarded(subject: str, check: Callable[[], Iterator[Diagnosis]]) -> Iterator[Diagnosis]:
    try:
        yield from check()
    except AdvisorError as error:
        yield Diagnosis(subject, "failed", str(error), _ROLES.get(subject, "") if "role" in str(error) else "")


def _cluster(api: ConfluentApi, section: ConfluentSection, policy: Policy) -> Iterator[Diagnosis]:
    size = read_size(api, section)
    what = f"{section.cluster} is of type {size.kind}"
    if not size.has_quotas:
        advises = policy.mode is Mode.ADVISE
        fix = "Quotas need an Enterprise, Freight or Dedicated cluster. With `mode: advise` you still get findings."
        yield Diagnosis("cluster", "warning" if advises else "failed", f"{what}, which has no client quotas.", fix)
    elif size.trouble:
        yield Diagnosis("cluster", "warning", f"{what}, and {size.trouble}.", "No quota is cut until that is over.")
    else:
        yield Diagnosis("cluster", "ok", f"{what}.")
    stated = policy.cluster.capacity
    if size.units:
        yield Diagnosis("capacity", "ok", f"{size.capacity}, from {count(size.units, 'CKU')}.")
    elif not (stated.ingress and stated.egress):
        yield Diagnosis("capacity", "warning", "It is not known for this type.", "Set cluster.capacity in the policy.")


def _quotas(api: ConfluentApi, section: ConfluentSection) -> Iterator[Diagnosis]:
    objects = list_objects(api, section)
    members = [member for held in objects for member in held.members]
    default = "one is the default" if DEFAULT_TENANT in members else "there is no default"
    shared = sum(held.is_shared for held in objects)
    detail = f"{count(len(objects), 'quota')} for {count(len(members), 'principal')}; {shared} shared; {default}."
    yield Diagnosis("quotas", "ok", detail)


def _write_key(api: ConfluentApi, section: ConfluentSection) -> Iterator[Diagnosis]:
    list_objects(api, section)
    yield Diagnosis("write key", "ok", "It lists quotas. Only a write can show that it may change them.")


def _metrics(source: ConfluentSource, clock: Clock) -> Iterator[Diagnosis]:
    end = floor_time(clock.now() - source.delay, MINUTE)
    history = source.read(end - _SAMPLE, end, MINUTE)
    seen = f"{count(len(history.tenants), 'principal')} in {format_duration(_SAMPLE)}."
    if history.tenants:
        yield Diagnosis("metrics", "ok", seen)
    else:
        yield Diagnosis("metrics", "warning", seen, "An idle cluster has no metrics. Check again once clients run.")
    if source.offers(THROTTLE, *THROTTLE_LABELS):
        yield Diagnosis("throttling", "ok", f"Read from {THROTTLE}.")
    else:
        yield Diagnosis("throttling", "ok", "No metric gives its direction, so a plateau near the quota counts as it.")
    if history.tenants and Signal.LOAD not in history.signals:
        yield Diagnosis("load", "ok", "Only Dedicated clusters report it, so harm is judged from bytes.")
