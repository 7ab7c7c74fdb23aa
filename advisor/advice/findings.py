"""Findings on quotas themselves: too tight, too loose, soon outgrown, or left behind; and events that do not fit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from advisor.advice.events import without_events
from advisor.advice.expectations import Expectation
from advisor.advice.growth import crossings, outgrowing, weeks_left
from advisor.advice.profiles import Survey
from advisor.advice.wording import date, noun, total_length
from advisor.domain.clock import HOUR
from advisor.domain.history import Floats
from advisor.domain.plan import Advice, Capacity, Finding, FindingKind, Role
from advisor.domain.quota import DIRECTIONS, Resource
from advisor.domain.tenant import Entity
from models.series import row_means
from models.thresholds import FULL

_LOOSE = 4  # times the advised quota
_IDLE_DAYS = 14


def quota_findings(found: Survey, advice: Mapping[str, Advice]) -> Iterator[Finding]:
    for row, tenant in enumerate(found.history.tenants):
        yield from _throttled(found, row, advice[tenant])
        yield from _oversized(found, row, advice[tenant])
    yield from _idle(found, advice)
    growing = [finding for resource in found.profiles for finding in _outgrowing(found, resource, advice)]
    growing.sort(key=lambda finding: finding.expected or found.history.end)
    yield from reversed({finding.principal: finding for finding in reversed(growing)}.values())  # each one's soonest


def capacities(found: Survey) -> dict[Resource, Capacity]:
    """Each known capacity, with the time until the services fill it."""
    known = {}
    for resource, profile in found.profiles.items():
        if capacity := profile.demand.pressure.capacity:
            services = np.delete(_ordinary_hours(found, resource), list(profile.jobs), axis=0)
            total = np.where(np.isfinite(services).any(axis=0), np.nansum(services, axis=0), np.nan)
            # Tenants do not peak in the same minute, so the sum of their peaks is scaled down to their mean.
            mean = np.delete(profile.mean, list(profile.jobs)).sum()
            total *= min(1, mean / max(row_means(total[None, -profile.known_hours.shape[1] :])[0], 1))
            known[resource] = replace(capacity, weeks_left=weeks_left(total.astype(np.float32), capacity.rate))
    return known


def _throttled(found: Survey, row: int, advice: Advice) -> Iterator[Finding]:
    """A job at its cap and a runaway at its tier are quotas at work, so neither is reported."""
    for resource, profile in found.profiles.items():
        held, peak, minutes = float(profile.held_at[row]), float(profile.peak[row]), profile.throttled_minutes[row]
        if peak < 0.9 * held or row in profile.jobs or row in profile.offences:
            continue
        if resource is Resource.REQUEST and advice.target.tier is None and resource in advice.target.sets:
            continue
        summary = (
            f"{found.label(row)} was throttled for {total_length(minutes)} at about {resource.show(held)} of "
            f"{noun(resource)}, while its demand peaks near {resource.show(peak)}."
        )
        yield Finding(FindingKind.THROTTLED, summary, advice.target.tenant, resource, minutes=float(minutes))


def _oversized(found: Survey, row: int, advice: Advice) -> Iterator[Finding]:
    for resource in DIRECTIONS:
        now, advised = advice.current[resource], advice.target.quota.limit(resource)
        if now is None or now < _LOOSE * advised or advice.role is not Role.SERVICE:
            continue
        capacity = found.profiles[resource].demand.pressure.capacity
        if capacity is None or now >= 0.1 * capacity.rate:
            part = f", {now / capacity.rate:.0%} of the cluster," if capacity else ""
            summary = (
                f"{found.label(row)} may take {resource.show(now)} of {resource}{part} but peaks at "
                f"{resource.show(advice.peak[resource])}, so its quota would not contain a runaway."
            )
            yield Finding(FindingKind.OVERSIZED, summary, advice.target.tenant, resource)
            return


def _idle(found: Survey, advice: Mapping[str, Advice]) -> Iterator[Finding]:
    """Quotas of tenants that are long gone. A client id's entry may bind tenants that history knows by principal."""
    if found.days < _IDLE_DAYS:
        return
    kinds = {_kind(tenant) for tenant in advice}
    for tenant in sorted(found.standing.explicit):
        if Entity.of(tenant).is_default or _kind(tenant) not in kinds:
            continue
        if tenant not in advice or advice[tenant].role is Role.IDLE:
            summary = (
                f"{found.history.names.get(tenant, tenant)} has a quota of its own, but no traffic in "
                f"{found.days:.0f} days. If it is gone, remove the quota."
            )
            yield Finding(FindingKind.IDLE, summary, tenant)


def _kind(tenant: str) -> tuple[bool, bool]:
    entity = Entity.of(tenant)
    return entity.user is None, entity.client is None


def _outgrowing(found: Survey, resource: Resource, advice: Mapping[str, Advice]) -> Iterator[Finding]:
    policy, tenants = found.policy, found.history.tenants
    targets = [advice[tenant].target for tenant in tenants]
    limits = np.array([t.quota.limit(resource) if t.tier and resource in t.sets else np.inf for t in targets])
    hours = _ordinary_hours(found, resource)
    for row, crossing in crossings(hours, found.hourly_start(resource), limits / policy.headroom).items():
        if crossing.expected <= crossing.now:
            continue  # the tier was chosen from what it really needs now, which a trend line only guesses
        finding = outgrowing(found.label(row), resource, targets[row].tier or "", crossing, policy.timezone)
        yield replace(finding, principal=tenants[row])


def _ordinary_hours(found: Survey, resource: Resource) -> Floats:
    history, hourly = found.history, found.profiles[resource].hourly
    return without_events(hourly, found.hourly_start(resource), history.tenants, history.names, found.policy)


def event_findings(found: Survey, expected: Mapping[Resource, Expectation]) -> Iterator[Finding]:
    """For each resource, the first event of the coming week whose declared demand does not fit."""
    for resource, ahead in expected.items():
        if (capacity := found.profiles[resource].demand.pressure.capacity) is None:
            continue
        demand = np.where(ahead.outlook.surge.max(axis=0) > 1, ahead.services[1:], 0)
        if len(hours := np.flatnonzero(demand >= FULL * capacity.rate)):
            first = ahead.outlook.start + int(hours[0]) * HOUR
            summary = (
                f"An event in the policy does not fit: from {date(first, found.policy.timezone)}, the services are "
                f"forecast to need up to {resource.show(float(demand.max()))} of {noun(resource)}, and capacity is "
                f"{resource.show(capacity.rate)}. Add capacity before then, since no quota cures this."
            )
            yield Finding(FindingKind.UNDERSIZED, summary, direction=resource, expected=first)
