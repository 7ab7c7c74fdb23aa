"""Caps for the tenants that could fill the cluster: what the services leave free, in windows where that helps."""

from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass
from math import ceil, floor, log10

import numpy as np

from advisor.advice.profiles import (
    LEAST_OFFENCE,
    Profile,
    Survey,
    has_our_cap,
    is_mostly_job,
    runs_long_on_schedule,
    safe_quota,
)
from advisor.advice.wording import noun
from advisor.domain.clock import WEEK
from advisor.domain.quota import LEAST_RATE, LEAST_REQUEST_TIME, Quota, Resource
from advisor.domain.target import Target
from advisor.domain.window import DAYS, Span, Window
from models.fairshare import DAY_SLOTS, SLOT_MINUTES, WEEK_SLOTS, WORTH_A_WINDOW, Claim, Share, share_out
from models.jobs import DAY_MINUTES
from models.replay import Workload, replay
from models.series import Numbers, blocks, zeroed
from models.thresholds import FILL

JOB_ROOM = 1.25  # over a job's own top speed

_LARGE = 0.05  # of capacity: a job with a smaller peak fits in what FILL leaves, and gets a tier like a service
_BUSY = (0.85, 0.98)  # the quantiles of the others' demand that must fit in FILL, and in all of capacity
_LEAST_FREE = 0.03  # of capacity: jobs get this much even where the services leave nothing
_MANY = 4  # jobs: fewer are planned as if they always met
_OVERBOOKINGS = (1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
_RARELY = 0.002  # of steps


@dataclass(frozen=True, eq=False)
class Cap:
    base: float
    rates: Numbers  # for each half hour of the week
    room: Numbers  # what the job could have in each, beyond its usual level
    reach: Numbers  # what it can expect in each: its windows, or its cap with a loan
    reasons: tuple[str, ...]
    is_at_max_tier: bool
    is_at_floor: bool  # at some hour less is free than its producers need


def plan_caps(found: Survey, profile: Profile, growth: Numbers) -> dict[int, Cap]:
    """By row. `growth` is the services' demand in each half hour of the coming week, over that in the history."""
    demand, capacity = profile.demand, profile.demand.pressure.capacity
    if capacity is None or not (rows := _contenders(found, profile, capacity.rate)):
        return {}
    resource, skew = demand.resource, demand.pressure.skew
    load = _services_load(found, profile, rows) * growth[found.minutes // SLOT_MINUTES % WEEK_SLOTS]
    services, at_most = _by_slot(found, profile, load)
    reserved = float(demand.usual[rows] @ skew[rows])
    free = np.minimum(FILL * capacity.rate - services, capacity.rate - at_most) - reserved
    least = _LEAST_FREE * capacity.rate
    left = (
        f"Other tenants need {_range(resource, services)} of {noun(resource)}, by the hour. Up to {FILL:.0%} of a "
        f"capacity of {resource.show(capacity.rate)}, that leaves {_range(resource, zeroed(free))}"
        + (f", which {len(rows)} tenants share." if len(rows) > 1 else ".")
    )
    if free.min() < least:
        left += f" Jobs always get {resource.show(least)}, so at the busiest hours the cluster may still be full."
    free = np.maximum(free, least)
    if resource is Resource.REQUEST:
        each = float(free.min()) / len(rows)
        return {row: _cap(found, profile, row, each, np.full(WEEK_SLOTS, each), free, left) for row in rows}
    claims = [_claim(found, profile, row) for row in rows]
    shares = share_out(free, claims)
    if len(rows) >= _MANY and (times := _overbooking(found, profile, rows, load, shares, claims, free)) > 1:
        shares = [share.scaled(times, claim, free) for share, claim in zip(shares, claims, strict=True)]
        left += f" They seldom run together, so each gets up to {times:g} times its share."
    return {
        row: _cap(found, profile, row, share.base, share.rates, share.room, left)
        for row, share in zip(rows, shares, strict=True)
    }


def windows_of(base: Quota, caps: dict[Resource, Cap]) -> tuple[Window, ...]:
    """The stretches of the week in which any cap is above its base, with those that repeat joined into one."""
    if not caps:
        return ()
    rates = np.array([cap.rates for cap in caps.values()])
    changes = np.flatnonzero((rates != np.roll(rates, 1, axis=1)).any(axis=0)).tolist()
    # From the first rise, so that a night's windows read in order even across midnight.
    at_base = (rates == rates.min(axis=1, keepdims=True)).all(axis=0)
    first = next((place for place, slot in enumerate(changes) if at_base[slot - 1]), 0)
    changes = changes[first:] + changes[:first]
    days = defaultdict(list)
    for start, end in zip(changes, changes[1:] + changes[:1], strict=True):
        raised = Quota.build({resource: float(cap.rates[start]) for resource, cap in caps.items()}.get).over(base)
        if raised != base:
            days[start % DAY_SLOTS * SLOT_MINUTES, end % DAY_SLOTS * SLOT_MINUTES, raised].append(start // DAY_SLOTS)
    return tuple(
        Window(Span(start, end, () if len(on) == len(DAYS) else tuple(DAYS[day] for day in sorted(on))), quota)
        for (start, end, quota), on in days.items()
    )


def rates_by_slot(target: Target, resource: Resource) -> Numbers:
    rates = np.full(WEEK_SLOTS, target.quota.limit(resource))
    for window in reversed(target.windows):
        span = window.span
        for day in span.days or DAYS:
            first = DAYS.index(day) * DAY_SLOTS + span.start // SLOT_MINUTES
            rates[(first + np.arange(span.minutes // SLOT_MINUTES)) % WEEK_SLOTS] = window.quota.limit(resource)
    return rates


def readable(rate: float) -> float:
    """Rounded down to two significant figures, or a half where that would lose much: 67, 145, 320."""
    unit = 10.0 ** (floor(log10(rate)) - 1)
    unit /= 2 if rate < 20 * unit else 1
    return floor(rate / unit + 1e-9) * unit


def _contenders(found: Survey, profile: Profile, capacity: float) -> list[int]:
    resource = profile.demand.resource
    if resource is Resource.REQUEST:
        rows = [row for row in range(len(found.rules)) if row in profile.offences or has_our_cap(found, row, resource)]
    else:
        large = profile.peak * profile.demand.pressure.skew >= _LARGE * capacity
        rows = [
            row
            for row in profile.jobs
            if (large[row] and is_mostly_job(found, profile, row))
            or row in profile.offences
            or row in profile.floods
            or has_our_cap(found, row, resource)
        ]
    return _not_fitting(found, profile, [row for row in rows if found.rules[row].managed], capacity)


def _not_fitting(found: Survey, profile: Profile, rows: list[int], capacity: float) -> list[int]:
    """Leaves out the borrowers whose bursts fit beside the services, the smallest first.

    A short burst is over before a loan arrives, and the loans of larger jobs give way to it, so it gets a tier.
    """
    demand, fitting = profile.demand, set()
    if profile.demand.resource is Resource.REQUEST or not found.may_borrow[rows].any():
        return rows
    load = _services_load(found, profile, rows)
    allowed = np.sum(load > FILL * capacity) + LEAST_OFFENCE / found.history.step
    bursty = (row for row in rows if found.may_borrow[row] and not runs_long_on_schedule(found, profile, row))
    for row in sorted(bursty, key=profile.peak.__getitem__):
        together = load + np.minimum(zeroed(demand.rates[row]), profile.peak[row]) * demand.pressure.skew[row]
        if row not in profile.floods and np.sum(together > FILL * capacity) < allowed:
            load = together
            fitting.add(row)
    return [row for row in rows if row not in fitting]


def _overbooking(
    found: Survey,
    profile: Profile,
    rows: list[int],
    load: Numbers,
    shares: list[Share],
    claims: list[Claim],
    free: Numbers,
) -> float:
    """How many times their shares the jobs can have, with past demand under those caps still fitting beside `load`."""
    demand, capacity = profile.demand, profile.demand.pressure.capacity
    assert capacity is not None
    skews, slots = demand.pressure.skew[rows], found.minutes // SLOT_MINUTES % WEEK_SLOTS
    jobs = zeroed(demand.rates[rows]) * skews[:, None].astype(np.float32)
    workload = Workload(jobs, found.history.step.total_seconds(), dict(enumerate(jobs.max(axis=1))), background=load)

    def crowding(times: float) -> tuple[float, float]:
        """The part of the steps in which the cluster would be full, and nearly so."""
        rates = (share.scaled(times, claim, free).rates for share, claim in zip(shares, claims, strict=True))
        caps = np.maximum(np.array(list(rates)) + demand.usual[rows, None], LEAST_RATE) * skews[:, None]
        total = replay(workload, caps[:, 0], dict(enumerate(caps.astype(np.float32)[:, slots]))).total
        return float(np.mean(total > capacity.rate)), float(np.mean(total > FILL * capacity.rate))

    def is_too_much(times: float) -> bool:
        full, nearly = crowding(times)
        return full > unavoidable[0] or nearly > unavoidable[1] + _RARELY

    unavoidable = crowding(1)
    return (1, *_OVERBOOKINGS)[bisect(_OVERBOOKINGS, False, key=is_too_much)]


def _services_load(found: Survey, profile: Profile, capped: list[int]) -> Numbers:
    """What everyone else demands in each step, without one-offs."""
    demand = profile.demand
    most = profile.peak.astype(np.float32)
    most[capped] = 0
    load = np.zeros(found.history.steps)
    for rows in blocks(len(most)):
        load += np.minimum(zeroed(demand.rates[rows]), most[rows, None]).sum(axis=0)
    return load + zeroed(found.unattributed(demand.resource))


def _by_slot(found: Survey, profile: Profile, load: Numbers) -> Numbers:
    """That load in each half hour of the week: when busy, and at most."""
    known = np.isfinite(profile.demand.pressure.total) & ~found.during_events
    if not known.any():
        return np.full((2, WEEK_SLOTS), load.max())

    # A step longer than a slot stands for each slot that it covers.
    covered = np.arange(0, max(found.step_minutes, 1), SLOT_MINUTES).astype(int)
    slots = ((found.minutes[known, None] + covered) // SLOT_MINUTES % WEEK_SLOTS).ravel()
    load = np.repeat(load[known], len(covered))
    time, is_weekend = slots % DAY_SLOTS, slots >= 5 * DAY_SLOTS
    levels = np.full((2, 2, DAY_SLOTS), load.max())
    for slot in np.unique(time):
        for weekend in (0, 1):
            alike = np.sort(load[(time == slot) & ((is_weekend == weekend) | np.all(is_weekend != weekend))])
            if len(alike):
                levels[weekend, :, slot] = alike[[ceil(level * len(alike)) - 1 for level in _BUSY]]
    return np.hstack([np.tile(levels[0], 5), np.tile(levels[1], 2)])


def _may_have_windows(found: Survey, row: int) -> bool:
    return found.policy.cluster.allows_windows and not found.may_borrow[row]


def _claim(found: Survey, profile: Profile, row: int) -> Claim:
    job, rule, policy, demand = profile.jobs[row], found.rules[row], found.policy, profile.demand
    wanted = JOB_ROOM * job.speed
    if demand.usage.throttled is not None and demand.usage.throttled[row, job.starts[-1] : job.ends[-1]].mean() > 0.5:
        wanted = np.inf  # how fast it can go has not been seen
    if rule.max_tier:
        wanted = min(wanted, policy.ladder[rule.max_tier].limit(demand.resource))
    # A job that keeps to UTC moves by an hour on the wall clock when the clocks change.
    offsets = {(found.history.end + weeks * WEEK).astimezone(policy.timezone).utcoffset() for weeks in (0, 1)}
    return Claim(
        job,
        wanted,
        priority=rule.priority.weight,
        skew=float(demand.pressure.skew[row]),
        windows=_may_have_windows(found, row) and job.has_clear_schedule,
        due=None if rule.finish_by is None or not job.is_scheduled else (rule.finish_by - job.start) % DAY_MINUTES,
        margin=SLOT_MINUTES + 60 * (len(offsets) - 1),
    )


def _cap(found: Survey, profile: Profile, row: int, base: float, rates: Numbers, room: Numbers, left: str) -> Cap:
    """The share on top of the tenant's usual level, in round figures, within its rule, and steady from plan to plan."""
    resource, rule, ladder = profile.demand.resource, found.rules[row], found.policy.ladder
    usual, skew = float(profile.demand.usual[row]), float(profile.demand.pressure.skew[row])
    least = LEAST_REQUEST_TIME if resource is Resource.REQUEST else LEAST_RATE
    least = max(least, ladder[rule.min_tier][resource] or 0 if rule.min_tier else 0)
    most = max(least, ladder[rule.max_tier].limit(resource) if rule.max_tier else np.inf)
    safe = min(safe_quota(found, row, is_capped=True).ingress or 0, most) if resource is Resource.INGRESS else 0
    least, least_by_rule = max(least, safe), least
    levels, level_of = np.unique(np.append(rates, base), return_inverse=True)
    rounded = np.array([readable(usual + level) for level in levels])
    bounded = np.clip(rounded, least, most)[level_of]
    bounded[bounded < WORTH_A_WINDOW * bounded[-1]] = bounded[-1]

    reasons = [left]
    if usual >= 0.01 * base:
        reasons.append(f"Its share comes on top of {resource.show(usual)} for what it does the rest of the time.")
    if skew > 1:
        reasons.append(f"Its busiest broker carries {skew:.1f} times an even part, so its share is that much smaller.")
    if is_at_floor := bool(safe > least_by_rule and rounded.min() < safe):
        reasons.append(f"Under {resource.show(safe)} its producers could lose messages, so it never gets less.")
    elif rule.min_tier and rounded.min() < least:
        reasons.append(f"min_tier {rule.min_tier} lifts it to {resource.show(least)}, which may not fit at every hour.")
    if is_at_max_tier := bool(most < np.inf and rounded.max() >= readable(most)):
        reasons.append(f"max_tier {rule.max_tier} holds it to {resource.show(most)}.")

    ours = found.standing.targets.get(found.history.tenants[row])
    if ours and has_our_cap(found, row, resource) and (_may_have_windows(found, row) or not ours.windows):
        held = np.append(rates_by_slot(ours, resource), ours.quota.limit(resource))
        if least <= held.min() and held.max() <= most and _will_do(held, bounded, np.append(room, base) + usual):
            reasons.append("The cap in force is close to that, so it stays.")
            bounded = held
    if bounded.max() > bounded[-1]:
        reasons.append(
            f"{resource.show(float(bounded[-1]))} is its base. Windows raise that to "
            f"{resource.show(float(bounded.max()))} at most, from before it starts until its longest run would end."
        )
    reach = bounded[:-1]
    if found.may_borrow[row]:
        reach = np.clip(room + usual, reach, most)
        reasons.append(f"It borrows what is free whenever it runs, which is forecast to be {_range(resource, reach)}.")
    return Cap(float(bounded[-1]), bounded[:-1], room, reach, tuple(reasons), is_at_max_tier, is_at_floor)


def _will_do(held: Numbers, planned: Numbers, safe: Numbers) -> bool:
    """Whether the cap in force is still safe at every hour, and lets nearly as much through when the job runs."""
    runs = planned > planned[-1] if planned.max() > planned[-1] else np.ones(len(planned), bool)
    return bool((held <= np.maximum(safe, planned) / FILL).all() and held[runs].sum() >= 0.8 * planned[runs].sum())


def _range(resource: Resource, amounts: Numbers) -> str:
    low, high = resource.show(float(amounts.min())), resource.show(float(amounts.max()))
    return low if low == high else f"{low} to {high}"
