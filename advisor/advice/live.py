"""The live path: what the last few intervals show, judged against the latest plan."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from advisor.advice.events import event_scales
from advisor.advice.room import Room, measure_room
from advisor.advice.saturation import Strain, Traffic, at_capacity, signs_of_strain, traffic_of, usual_delay
from advisor.domain.history import History, Signal
from advisor.domain.plan import Plan, Role
from advisor.domain.quota import DIRECTIONS, LEAST_RATE, LEAST_REQUEST_TIME, RESOURCES, Quota, Resource
from advisor.domain.target import Target
from advisor.policy.schema import Policy
from models.contention import blame, excess_over
from models.fairshare import level_up
from models.series import Flags, Numbers, zeroed
from models.thresholds import FILL, HIGH_LOAD, LOOK_AHEAD, PERSISTS, QUEUE_LINGERS

_REMEMBERED = 2000  # readings of each signal


@dataclass(frozen=True)
class Offender:
    tenant: str
    resource: Resource
    rate: float
    part: float  # of the cluster's total
    cap: float
    baseline: float


@dataclass(frozen=True, eq=False)
class Expected:
    """What a plan expects of the tenants in a live view, as arrays. It changes far less often than the view."""

    plan: Plan
    tenants: tuple[str, ...]
    baseline: dict[Resource, Numbers]  # all that a newcomer sends is a surge
    mean: dict[Resource, Numbers]  # of services
    is_job: Flags
    forecast_rows: dict[Resource, list[int]]  # of the tenants whose forecast comes near their quota

    @classmethod
    def of(cls, plan: Plan, tenants: tuple[str, ...]) -> "Expected":
        advice = [plan.advice.get(tenant) for tenant in tenants]
        is_job = np.array([a is not None and a.role is Role.JOB for a in advice], bool)
        return cls(
            plan,
            tenants,
            {r: np.array([(a and a.baseline.over(a.peak)[r]) or 0.0 for a in advice]) for r in RESOURCES},
            {r: np.array([(a and a.mean[r]) or 0.0 for a in advice]) * ~is_job for r in RESOURCES},
            is_job,
            {r: [row for row, a in enumerate(advice) if a and r in a.ahead] for r in RESOURCES},
        )


@dataclass(frozen=True)
class LiveView:
    recent: History
    expected: Expected
    signs: tuple[Strain, ...]  # which have lasted
    policy: Policy
    brokers: int  # 1 where quotas are cluster-wide
    now: datetime

    @cached_property
    def traffic(self) -> dict[Resource, Traffic]:
        return {r: traffic_of(self.recent, r, self.brokers) for r in RESOURCES if r in self.recent.usage}

    def capacity(self, resource: Resource) -> float | None:
        capacity = self.expected.plan.capacity.get(resource)
        return capacity.rate if capacity else None

    @cached_property
    def full(self) -> tuple[Resource, ...]:
        """The resources that are at their capacity."""
        return tuple(
            resource
            for resource, traffic in self.traffic.items()
            if (capacity := self.capacity(resource))
            and persists(at_capacity(self.recent.usage[resource], traffic.level, capacity))
        )

    @property
    def is_saturated(self) -> bool:
        return bool(self.full or self.signs)

    def is_short_of(self, resource: Resource) -> bool:
        """Strain is put down to the resources that are full, and to any of them if none is."""
        return resource in self.full if self.full else bool(self.signs)

    def describe(self) -> str:
        return ", and ".join((*map(self._describe, self.full), *map(str, self.signs)))

    def offenders(self) -> list[Offender]:
        """Nobody, if everyone is merely at their usual peak."""
        if not self.is_saturated:
            return []
        if self.full:
            return [offender for resource in self.full for offender in self._surging(resource)]
        # Strain alone does not say which resource is short, so take the one that has risen furthest.
        rises = {r: self._excess(r).sum() / max(self._total(r), 1) for r in DIRECTIONS if self._is_sizeable(r)}
        suspects = [*sorted(rises, key=lambda r: -rises[r]), Resource.REQUEST]
        return next((found for r in suspects if r in self.traffic and (found := list(self._surging(r)))), [])

    @cached_property
    def throttled(self) -> dict[str, list[Resource]]:
        """Who has been held back by their own quota in any of these intervals, and in what."""
        found: dict[str, list[Resource]] = {}
        for resource in self.traffic:
            if (flags := self.recent.usage[resource].throttled) is not None:
                for row in np.flatnonzero(flags.any(axis=1)):
                    found.setdefault(self.recent.tenants[row], []).append(resource)
        return found

    def parts(self, resource: Resource) -> int:
        """Over how many brokers the resource's total and capacity are spread. Request time is per broker already."""
        return 1 if resource is Resource.REQUEST else self.brokers

    def room(self, resource: Resource) -> Room:
        """On the busiest broker, less what the services are forecast to add in the next minutes."""
        parts, capacity = self.parts(resource), self.capacity(resource)
        load = None if self.full and not self.is_short_of(resource) else self.recent.signals.get(Signal.LOAD)
        room = measure_room(self.traffic[resource].busiest / parts, capacity and capacity / parts, load)
        rise = self._coming_rise(resource) / parts
        return replace(room, free=room.free - rise, reserved=rise) if rise else room

    def _coming_rise(self, resource: Resource) -> float:
        """The part of a forecast rise of the services that has not shown in the readings yet."""
        forecast = self.expected.plan.services.get(resource)
        before, soon = (forecast.at(self.now + way * LOOK_AHEAD) if forecast else None for way in (-1, 1))
        if before is None or soon is None or soon <= before:
            return 0.0
        present = float(zeroed(self.recent.usage[resource].mean[~self.expected.is_job, -1]).sum())
        return max(soon - max(before, present), 0)

    def shares(self, resource: Resource) -> Numbers:
        """The part of each tenant's rate that is on its busiest broker. NaN where that is unknown."""
        usage, parts = self.recent.usage[resource], self.parts(resource)
        if parts == 1 or usage.share is None:
            return np.full(len(usage.mean), 1 if parts == 1 else np.nan)
        return usage.share[:, -1].astype(np.float32)

    def likely_peaks(self, resource: Resource) -> Numbers:
        """Each tenant's newest peak, or its forecast for the next minutes if that is higher."""
        peaks: Numbers = zeroed(self.recent.usage[resource].peak[:, -1])
        for row in self.expected.forecast_rows[resource]:
            ahead = self.expected.plan.advice[self.recent.tenants[row]].ahead[resource]
            peaks[row] = max(peaks[row], ahead.at(self.now) or 0, ahead.at(self.now + LOOK_AHEAD) or 0)
        return peaks

    def highest(self, tenant: str, resource: Resource) -> float:
        row, usage = self.recent.rows.get(tenant), self.recent.usage.get(resource)
        return 0.0 if row is None or usage is None else float(zeroed(usage.peak[row]).max(initial=0))

    def _describe(self, resource: Resource) -> str:
        level, where = self.traffic[resource].level[-1], ""
        if self.traffic[resource].hot[-1]:
            where = f" on its busiest broker, as if all {self.brokers} were"
        return (
            f"{resource} is{where} at {resource.show(float(level))} (capacity {resource.show(self.capacity(resource))})"
        )

    def _total(self, resource: Resource) -> float:
        return float(zeroed(self.traffic[resource].total)[-1])

    def _baseline(self, resource: Resource) -> Numbers:
        recent = self.recent
        scales = event_scales(self.policy, recent.tenants, recent.names, recent.start, recent.step, recent.steps)
        baseline: Numbers = self.expected.baseline[resource] * scales.max(axis=1)
        return baseline

    def _excess(self, resource: Resource) -> Numbers:
        lasting = zeroed(self.recent.usage[resource].mean[:, -PERSISTS:]).min(axis=1, keepdims=True)
        return excess_over(lasting, self._baseline(resource)[:, None])

    def _is_sizeable(self, resource: Resource) -> bool:
        least = max(0.25 * (self.capacity(resource) or 0), 2 * LEAST_RATE)
        return resource in self.traffic and self._total(resource) >= least

    def _surging(self, resource: Resource) -> Iterator[Offender]:
        traffic, rates = self.traffic[resource], zeroed(self.recent.usage[resource].mean[:, -1])
        skew = traffic.skew if traffic.hot[-1] else np.ones(len(rates))
        rows, _ = blame(self._excess(resource) * skew[:, None], traffic.level[-1:])
        if not len(rows):
            return
        sent, baseline = (rates * skew)[rows], (self._baseline(resource) * skew)[rows]
        left = sent.sum() / 2  # strain does not say by how much, so halve it, and again if that is not enough
        if resource in self.full and (capacity := self.capacity(resource)):
            # The others are starved, so what they get now understates what they need.
            starved = np.delete(zeroed(self.expected.mean[resource] - rates), rows).sum()
            others = max(float(traffic.level[-1]) - sent.sum(), 0) + starved
            left = np.clip(FILL * capacity - others, sent.sum() / 10, 0.8 * sent.sum())
        # The largest surge gives way first, so a service that has merely grown is not capped beside a job.
        surges = sent - baseline
        allowed = baseline + level_up(0 * surges, surges, np.ones(len(rows)), max(left - baseline.sum(), 0))
        least = LEAST_REQUEST_TIME if resource is Resource.REQUEST else LEAST_RATE
        for row, rate, usual in zip(rows, allowed / skew[rows], baseline / skew[rows], strict=True):
            if (cap := max(float(f"{rate:.2g}"), least)) < 0.9 * rates[row]:
                part = float(rates[row]) / self._total(resource)
                yield Offender(self.recent.tenants[row], resource, float(rates[row]), part, cap, float(usual))


class StrainWatch:
    """Finds the signs of strain that have lasted. It remembers earlier readings, which show what is usual."""

    def __init__(self) -> None:
        signals = (Signal.QUEUE_MS, Signal.CANARY_MS, Signal.LOAD)
        self._earlier = {signal: deque[float](maxlen=_REMEMBERED) for signal in signals}

    def read(self, recent: History, policy: Policy, is_capping: bool = False) -> tuple[Strain, ...]:
        """Call it once for each interval."""
        signals, load = dict(recent.signals), recent.signals.get(Signal.LOAD)
        if Signal.QUEUE_MS in signals and load is not None and (Signal.CANARY_MS in signals or not is_capping):
            # Queue time at a low load tells of bursts, or of a flood just before. A capped flood still comes in
            # bursts, so with no canary to tell the two apart it is cut further, and loans return what was too much.
            lately = np.append(self._earlier[Signal.LOAD], load)[-(QUEUE_LINGERS // recent.step) :]
            lingers = (load <= HIGH_LOAD) & (lately > HIGH_LOAD).any()
            signals[Signal.QUEUE_MS] = np.where(lingers, np.float32(np.nan), signals[Signal.QUEUE_MS])
        usual: dict[str, float] = {
            signal: usual_delay(np.append(self._earlier[signal], signals[signal]))
            for signal in (Signal.QUEUE_MS, Signal.CANARY_MS)
            if signal in signals and np.isfinite(signals[signal]).any()
        }
        signs = signs_of_strain(replace(recent, signals=signals), policy, usual, is_capping)
        for signal, seen in self._earlier.items():
            if signal is Signal.LOAD or not is_capping:  # the delay that a cap is to end must not come to seem usual
                seen.extend(recent.signals.get(signal, ())[-1:])
        return tuple(sign for sign, steps in signs.items() if persists(steps))


def persists(flags: Flags) -> bool:
    return len(flags) >= PERSISTS and bool(flags[-PERSISTS:].all())


def capped(tenant: str, live: Quota, caps: dict[Resource, float]) -> Target:
    quota = Quota.build(lambda resource: caps.get(resource, live[resource]))
    return Target(tenant, quota, keep=tuple(resource for resource in RESOURCES if resource not in caps))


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
