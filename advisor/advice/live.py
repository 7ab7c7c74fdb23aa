"""The fast path: what the last few minutes call for, judged against the latest plan."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from advisor.advice.capacity import at_limit, signs_of_strain
from advisor.domain.clock import MINUTE
from advisor.domain.history import History, Signal
from advisor.domain.plan import Plan, Role
from advisor.domain.quota import DIRECTIONS, LEAST_RATE, RESOURCES, Quota, Resource
from advisor.domain.target import Target
from advisor.policy.schema import Policy
from models.capacity import HIGH_LOAD
from models.series import Flags, Numbers, zeroed

PERSISTS = 2  # intervals; one bad reading is no episode
_CLEAR = 0.25  # of the total: the least that surges must add up to before anyone is blamed
_ALONGSIDE = 1 / 3  # of the largest surge: a smaller one would have fitted
_LEAST_REQUEST_TIME = 10.0
_QUEUE_LINGERS = 10 * MINUTE


@dataclass(frozen=True)
class Offender:
    tenant: str
    resource: Resource
    rate: float
    part: float  # of the cluster's total
    cap: float


@dataclass(frozen=True, eq=False)
class Baseline:
    """What a plan expects of the tenants in a live view, as arrays. It changes far less often than the view."""

    plan: Plan
    tenants: tuple[str, ...]
    usual: dict[Resource, Numbers]  # a service's ordinary peak; all that a job or a newcomer sends is a surge
    mean: dict[Resource, Numbers]
    is_job: Flags
    capacity: dict[Resource, float]

    @classmethod
    def of(cls, plan: Plan, tenants: tuple[str, ...]) -> "Baseline":
        advice = [plan.advice.get(tenant) for tenant in tenants]
        services = [a if a and a.role is not Role.JOB else None for a in advice]
        return cls(
            plan,
            tenants,
            {r: np.array([(a and a.peak[r]) or 0.0 for a in services]) for r in RESOURCES},
            {r: np.array([(a and a.mean[r]) or 0.0 for a in services]) for r in RESOURCES},
            np.array([a is not None and a.role is Role.JOB for a in advice], bool),
            {resource: capacity.rate for resource, capacity in plan.capacity.items()},
        )


@dataclass(frozen=True)
class LiveView:
    recent: History
    baseline: Baseline
    signs: tuple[str, ...]  # of strain, which have lasted

    @cached_property
    def full(self) -> tuple[Resource, ...]:
        """The resources that are at their capacity."""
        limits = self.baseline.capacity
        return tuple(
            resource
            for resource, total in self._totals.items()
            if resource in limits and persists(at_limit(self.recent.usage[resource], total, limits[resource]))
        )

    @property
    def is_episode(self) -> bool:
        return bool(self.full or self.signs)

    def is_short_of(self, resource: Resource) -> bool:
        """Strain is put down to the resources that are full, and to any of them if none is."""
        return resource in self.full if self.full else bool(self.signs)

    def describe(self) -> str:
        rates = (
            f"{r} is at {r.show(self._total(r))} (capacity {r.show(self.baseline.capacity[r])})" for r in self.full
        )
        return ", and ".join((*rates, *self.signs))

    def offenders(self) -> list[Offender]:
        """Nobody, if everyone is merely at their usual peak."""
        if self.full:
            return [offender for resource in self.full for offender in self._surging(resource)]
        # Strain alone does not say which resource is short, so take the one that has risen furthest.
        rises = {r: self._surge(r).sum() / max(self._total(r), 1) for r in DIRECTIONS if self._is_sizeable(r)}
        suspects = [*sorted(rises, key=lambda r: -rises[r]), Resource.REQUEST] if self.signs else []
        return next((found for r in suspects if r in self._totals and (found := list(self._surging(r)))), [])

    def throttled(self, throughout: bool = True) -> dict[str, list[Resource]]:
        """Who is held back by their own quota, and in what."""
        found: dict[str, list[Resource]] = {}
        for resource in self._totals:
            if (flags := self.recent.usage[resource].throttled) is not None:
                held = flags[:, -PERSISTS:].all(axis=1) if throughout else flags.any(axis=1)
                for row in np.flatnonzero(held):
                    found.setdefault(self.recent.tenants[row], []).append(resource)
        return found

    def room(self) -> dict[Resource, float]:
        """What could be added before load gets high, where capacity is known."""
        return {r: HIGH_LOAD * rate - self._total(r) for r, rate in self.baseline.capacity.items() if r in self._totals}

    def loosened(self, resource: Resource, cap: float) -> float:
        """What a cap could rise to with the cluster still not full. With no capacity and no load to go by, twice."""
        room = self.room().get(resource)
        if not self.full and (load := self.recent.signals.get(Signal.LOAD)) is not None and zeroed(load).any():
            # Load need not grow in proportion to bytes, so only half of what it suggests is given at a time.
            by_load = self._total(resource) * (HIGH_LOAD / float(zeroed(load).max()) - 1) / 2
            room = by_load if room is None else min(room, by_load)
        return _rounded(cap + (cap if room is None else max(room, 0)))

    def highest(self, tenant: str, resource: Resource) -> float:
        row, usage = self.recent.rows.get(tenant), self.recent.usage.get(resource)
        return 0.0 if row is None or usage is None else float(zeroed(usage.peak[row]).max(initial=0))

    @cached_property
    def _totals(self) -> dict[Resource, Numbers]:
        return {resource: self.recent.total(resource) for resource in RESOURCES if resource in self.recent.usage}

    def _total(self, resource: Resource) -> float:
        return float(zeroed(self._totals[resource])[-1])

    def _sent(self, resource: Resource) -> Numbers:
        return zeroed(self.recent.usage[resource].mean[:, -1])

    def _surge(self, resource: Resource) -> Numbers:
        lasting = zeroed(self.recent.usage[resource].mean[:, -PERSISTS:]).min(axis=1)
        return zeroed(lasting - self.baseline.usual[resource])

    def _is_sizeable(self, resource: Resource) -> bool:
        least = max(0.25 * self.baseline.capacity.get(resource, 0), 2 * LEAST_RATE)
        return resource in self._totals and self._total(resource) >= least

    def _surging(self, resource: Resource) -> Iterator[Offender]:
        sent, surge, total = self._sent(resource), self._surge(resource), self._total(resource)
        blamed = (surge > 0.05 * total) & (surge >= _ALONGSIDE * surge.max(initial=0))
        if surge[blamed].sum() < _CLEAR * total:
            return
        theirs = sent[blamed].sum()
        left = theirs / 2  # strain does not say by how much, so halve it, and again if that is not enough
        if resource in self.full:
            # The others are starved, so what they get now understates what they need.
            others = np.maximum(sent, self.baseline.mean[resource])[~blamed].sum() + max(total - sent.sum(), 0)
            left = float(np.clip(HIGH_LOAD * self.baseline.capacity[resource] - others, theirs / 10, 0.8 * theirs))
        least = _LEAST_REQUEST_TIME if resource is Resource.REQUEST else LEAST_RATE
        usual = self.baseline.usual[resource]
        # The largest surge gives way first, so a service that has merely grown is not capped beside a job.
        allowed = _even_level((sent - usual)[blamed], left - usual[blamed].sum())
        for row in np.flatnonzero(blamed):
            cap = max(_rounded(usual[row] + allowed), least)
            if cap < 0.9 * sent[row]:
                yield Offender(self.recent.tenants[row], resource, float(sent[row]), float(sent[row] / total), cap)


def lasting_strain(
    recent: History, policy: Policy, earlier: Mapping[str, Numbers], is_cure: bool = False
) -> tuple[str, ...]:
    """`earlier` has each signal's values in the intervals before, oldest first."""
    signals, load = dict(recent.signals), recent.signals.get(Signal.LOAD)
    if Signal.QUEUE_MS in signals and load is not None:
        # A broker's percentile of queue time stays up for minutes after a flood. Without a flood, it tells of bursts.
        lately = np.append(earlier.get(Signal.LOAD, ()), load)[-(_QUEUE_LINGERS // recent.step) :]
        lingers = (load <= HIGH_LOAD) & (lately > HIGH_LOAD).any()
        signals[Signal.QUEUE_MS] = np.where(lingers, np.float32(np.nan), signals[Signal.QUEUE_MS])
    signs = signs_of_strain(replace(recent, signals=signals), policy, earlier, is_cure)
    return tuple(sign for sign, steps in signs.items() if persists(steps))


def persists(flags: Flags) -> bool:
    return len(flags) >= PERSISTS and bool(flags[-PERSISTS:].all())


def capped(tenant: str, live: Quota, caps: dict[Resource, float]) -> Target:
    quota = Quota.build(lambda resource: caps.get(resource, live[resource]))
    return Target(tenant, quota, keep=tuple(resource for resource in RESOURCES if resource not in caps))


def relief(
    tenant: str, name: str | None, live: Quota, short: list[Resource], room: dict[Resource, float], policy: Policy
) -> Target | None:
    """The smallest tier that clearly raises what the tenant is short of, if the cluster has room for that."""
    largest = policy.rule_for(tenant, name).max_tier
    for tier, quota in policy.ladder.items():
        is_last = tier == (largest or next(reversed(policy.ladder)))
        if all(quota[r] and quota.limit(r) >= (1.01 if is_last else 1.5) * live.limit(r) for r in short):
            raised = {r: min(quota.limit(r), _rounded(live.limit(r) + room.get(r, np.inf))) for r in short}
            fits = all(rate == quota[r] or rate >= 1.5 * live.limit(r) for r, rate in raised.items())
            return capped(tenant, live, raised) if fits else None
        if is_last:
            break
    return None


def is_draining(history: History, resource: Resource) -> bool:
    """Whether the one tenant in this history has lately fallen behind by more than it has since made up.

    A step with no data counts as an outage, since an outage often takes the metrics with it.
    """
    usage = history.usage.get(resource)
    per_day = round(86400 / history.step.total_seconds())
    if usage is None or history.steps < 2 * per_day:
        return False
    days = zeroed(usage.mean[0, -(history.steps // per_day) * per_day :]).reshape(-1, per_day)
    today, expected = days[-1], np.median(days[:-1], axis=0)
    shortfall = np.where(today < expected / 2, expected - today, 0)
    if shortfall.sum() <= expected.sum() / 144:  # ten minutes' worth
        return False
    made_up = zeroed(today - 1.25 * expected)[np.argmax(shortfall > 0) :]
    return bool(made_up.sum() < 1.5 * shortfall.sum())


def _even_level(wanted: Numbers, available: float) -> float:
    """The highest level at which all can be held, or get what they want if that is less, within `available`."""
    ordered = np.sort(wanted)
    levels = (available - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
    return float(max(levels.max(), 0))


def _rounded(rate: float) -> float:
    return float(f"{rate:.2g}")
