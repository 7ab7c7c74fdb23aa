"""What history shows of each tenant: its ordinary peak, its one-offs, and whether it is a job."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from functools import cached_property

import numpy as np

from advisor.advice.demand import SURGE, Demand, estimate_demand, is_batch
from advisor.advice.events import without_events
from advisor.advice.floors import least_ingress, least_request_time
from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK, floor_time
from advisor.domain.history import STEP, Floats, History, unattributed
from advisor.domain.plan import Standing
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Quota, Resource
from advisor.domain.target import Target
from advisor.policy.schema import Policy
from advisor.policy.tenants import TenantRule
from models.contention import HABIT, Crowd
from models.jobs import DAY_MINUTES, Job, Rhythm, recognise
from models.peaks import daily_peaks, month_end_peaks, ordinary_peaks
from models.series import Flags, Indices, Numbers, row_means, stretches, zeroed
from models.thresholds import LEAST_EXCESS, PRESSING

LEAST_OFFENCE = timedelta(minutes=15)  # in all; less is a blip that clients' buffers absorb

_MOSTLY_JOB = 8  # times its usual level
_QUIET = 1e3  # bytes per second: heartbeats
_ACTIVE = 100 * _QUIET
_FINEST_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class Profile:
    """One resource, with a value for each tenant."""

    demand: Demand
    hourly: Floats  # peaks of demand, as far back as there are any
    mean: Numbers
    peak: Numbers  # the highest ordinary demand
    highest: Numbers  # one-offs included
    has_just_woken: Flags  # it was idle, and has sent in the last day
    known_hours: Flags  # (tenants, hours) of the recent history
    month_end: Flags  # its peak comes at each month's end
    throttled_minutes: Numbers
    held_at: Numbers  # the rate at which it was throttled in the last week, or infinity
    offences: dict[int, list[Crowd]]
    floods: dict[int, int]  # how often each took all that a loan or a live cap left it
    jobs: dict[int, Job]


@dataclass(frozen=True, eq=False)
class Survey:
    """All that planning and replay start from."""

    history: History
    policy: Policy
    standing: Standing
    rules: list[TenantRule]
    minutes: Indices  # of each step on the policy's wall clock, counted from a Monday
    profiles: dict[Resource, Profile]  # none, if the history holds no traffic

    @property
    def step_minutes(self) -> float:
        return self.history.step / MINUTE

    @property
    def days(self) -> float:
        return self.history.steps * self.history.step / DAY

    @cached_property
    def during_events(self) -> Flags:
        during = np.zeros(self.history.steps, bool)
        for event in self.policy.events:
            during[slice(*map(self.history.index, event.during(self.policy.timezone)))] = True
        return during

    @cached_property
    def may_borrow(self) -> Flags:
        names = self.history.names
        return np.array([self.policy.lends_to(tenant, names.get(tenant)) for tenant in self.history.tenants], bool)

    def unattributed(self, resource: Resource) -> Numbers:
        return self.history.signals.get(unattributed(resource), np.zeros(self.history.steps))

    def label(self, row: int) -> str:
        tenant = self.history.tenants[row]
        return self.history.names.get(tenant, tenant)

    def hourly_start(self, resource: Resource) -> datetime:
        profile = self.profiles[resource]
        return floor_time(self.history.start, HOUR) - int(profile.hourly.shape[1] - profile.known_hours.shape[1]) * HOUR

    def present_targets(self) -> list[Target]:
        """What each tenant has today, in the order of the history's rows."""
        return [
            self.standing.targets.get(tenant) or Target(tenant, self.in_force(row))
            for row, tenant in enumerate(self.history.tenants)
        ]

    def in_force(self, row: int) -> Quota:
        """The tenant's quota. A file does not say it, but it shows wherever the tenant is throttled."""
        if self.standing.quotas:
            return self.standing.quotas.get(self.history.tenants[row], NO_QUOTA)
        held = {resource: float(profile.held_at[row]) for resource, profile in self.profiles.items()}
        return Quota.build(lambda resource: rate if (rate := held.get(resource, np.inf)) < np.inf else None)


def survey(
    history: History, policy: Policy, standing: Standing, earlier: dict[Resource, Floats] | None = None
) -> Survey:
    """`earlier` holds the same tenants' hourly peaks, up to the hour in which `history` starts."""
    if not (history.steps and history.tenants and any(direction in history.usage for direction in DIRECTIONS)):
        return Survey(history, policy, standing, [], np.zeros(0, np.intp), {})
    if history.step > HOUR:
        history = history.resampled(HOUR)
    elif history.step < STEP and history.steps * len(history.tenants) > _FINEST_CELLS:
        history = history.resampled(STEP)
    rules = [policy.rule_for(tenant, history.names.get(tenant)) for tenant in history.tenants]
    found = Survey(history, policy, standing, rules, wall_minutes(history, policy.timezone), {})
    for demand in estimate_demand(history, policy, standing):
        found.profiles[demand.resource] = _profile(found, demand, (earlier or {}).get(demand.resource))
    # Peaks and shares have given what they can, and are over half of the memory.
    usage = dict(history.usage)
    usage.update((resource, profile.demand.usage) for resource, profile in found.profiles.items())
    return replace(found, history=replace(history, usage=usage))


def wall_minutes(history: History, zone: tzinfo) -> Indices:
    hours = history.epochs // 3600
    offsets = [
        datetime.fromtimestamp(3600 * hour, zone).utcoffset() or timedelta(0) for hour in range(hours[0], hours[-1] + 1)
    ]
    local = history.epochs // 60 + np.array([offset // MINUTE for offset in offsets])[hours - hours[0]]
    minutes: Indices = local + 3 * DAY_MINUTES  # 1970 began on a Thursday
    return minutes


def has_our_cap(found: Survey, row: int, resource: Resource) -> bool:
    """Whether a cap of ours is in force. It hides the very harm that it was set for, so it must not be forgotten."""
    target = found.standing.targets.get(found.history.tenants[row])
    if target is None or target.tier or resource in target.keep or (rate := target.quota[resource]) is None:
        return False
    throttled = found.history.usage[resource].throttled
    return (
        any(window.quota[resource] != rate for window in target.windows)
        or all(tier[resource] != rate for tier in found.policy.ladder.values())
        or (throttled is not None and bool(throttled[row].any()))
    )


def is_mostly_job(found: Survey, profile: Profile, row: int) -> bool:
    """Otherwise it is mostly a service, and keeps a service's headroom for as long as it hurts nobody."""
    dwarfs_the_rest = profile.peak[row] > _MOSTLY_JOB * profile.demand.usual[row]
    return row in profile.jobs and bool(dwarfs_the_rest or is_batch(found.rules[row]))


def runs_long_on_schedule(found: Survey, profile: Profile, row: int) -> bool:
    """Such a job loses little by the minute that a loan takes to arrive, so nothing is kept ready for it."""
    job = profile.jobs.get(row)
    return bool(job and job.is_scheduled and np.median(job.lasted) > LEAST_OFFENCE / found.history.step)


def _largest_run(found: Survey, row: int) -> float | None:
    """The most bytes that a job's producers can have waiting. None for a service, which never stops sending."""
    profile = found.profiles.get(Resource.INGRESS)
    if profile is None or not is_mostly_job(found, profile, row):
        return None
    between_runs = float(profile.demand.usual[row]) * found.rules[row].delivery_timeout.total_seconds()
    return float(profile.jobs[row].volumes.max()) + between_runs


def safe_quota(found: Survey, row: int, is_capped: bool) -> Quota:
    """The least quotas under which this tenant's producers lose nothing, at the demand that its history shows."""
    profile, requests = found.profiles.get(Resource.INGRESS), found.profiles.get(Resource.REQUEST)
    if profile is None:
        return NO_QUOTA
    run, peak = _largest_run(found, row), float(profile.peak[row])
    least = least_ingress(found.rules[row], run)
    # Nothing waits under a quota that is above the peak. But a run within one step may be far faster than it reads.
    if not (is_capped or (run and np.median(profile.jobs[row].lasted) <= 1)):
        least = min(least, peak)
    return Quota(least, None, least_request_time(float(requests.peak[row]), peak, least) if requests else None)


def _profile(found: Survey, demand: Demand, earlier: Floats | None) -> Profile:
    history, policy, usage = found.history, found.policy, demand.usage
    hourly = demand.hourly if earlier is None else np.hstack([earlier, demand.hourly])
    start = floor_time(history.start, HOUR) - (hourly.shape[1] - demand.hourly.shape[1]) * HOUR
    ordinary = without_events(hourly, start, history.tenants, history.names, policy)
    recent = ordinary[:, -demand.hourly.shape[1] :]

    offences = _offences(demand.crowds, history.step)
    throttled = np.zeros((len(hourly), 0), bool) if usage.throttled is None else usage.throttled
    throttled_minutes = found.step_minutes * throttled.sum(axis=1)
    floods = _floods(demand, throttled, history.step)
    blamed = np.isin(np.arange(len(hourly)), [*offences, *floods])
    peak = ordinary_peaks(recent, suspect=blamed | (throttled_minutes > 0), may_have_grown=~blamed)
    # A tenant that has been idle has no ordinary day lately, so it is sized by what it has shown, then or before.
    highest, is_dormant = np.fmax.reduce(recent, axis=1, initial=0), (peak < _QUIET) & ~blamed
    if is_dormant.any():
        nobody = np.zeros(is_dormant.sum(), bool)
        peak[is_dormant] = np.maximum(highest[is_dormant], ordinary_peaks(ordinary[is_dormant], nobody, nobody))
    daily = daily_peaks(ordinary)
    end = start + hourly.shape[1] * HOUR
    dates = [(end - (ago - 0.5) * DAY).astimezone(policy.timezone).date() for ago in range(daily.shape[1], 0, -1)]
    monthly = month_end_peaks(daily, dates)

    profile = Profile(
        demand=demand,
        hourly=hourly,
        mean=row_means(usage.mean),
        peak=np.maximum(peak, monthly),
        highest=highest,
        has_just_woken=is_dormant & (np.fmax.reduce(recent[:, -24:], axis=1, initial=0) > _ACTIVE),
        known_hours=np.isfinite(demand.hourly),
        month_end=monthly > peak,
        throttled_minutes=throttled_minutes,
        held_at=_held_at(history, usage.mean, throttled),
        offences=offences,
        floods=floods,
        jobs={},
    )
    if demand.resource is not Resource.REQUEST:
        for row in range(len(hourly)):
            if job := _job(found, profile, row):
                profile.jobs[row] = job
                profile.peak[row] = max(profile.peak[row], demand.usual[row] + job.speed)
    return profile


def _offences(crowds: list[Crowd], step: timedelta) -> dict[int, list[Crowd]]:
    """By row. A blip is no offence, and nor is a busy day beside a tenant that fills the cluster by habit."""
    times = Counter(row for crowd in crowds for row in crowd.offenders.tolist())
    offences = defaultdict(list)
    for crowd in crowds:
        worst = times[int(crowd.offenders[crowd.excess.argmax()])] if len(crowd.offenders) else 0
        for row in crowd.offenders.tolist():
            if times[row] >= max(HABIT, worst / 10) or worst < 3 * HABIT:
                offences[row].append(crowd)
    lengths = {row: sum(crowd.end - crowd.start for crowd in own) * step for row, own in offences.items()}
    return {row: own for row, own in offences.items() if lengths[row] >= LEAST_OFFENCE}


def _floods(demand: Demand, throttled: Flags, step: timedelta) -> dict[int, int]:
    """By row. Such a tenant would have filled the cluster, so its surges are no growth, although no episode shows."""
    capacity, level, floods = demand.pressure.capacity, demand.pressure.level, {}
    for row in np.flatnonzero(throttled.any(axis=1)) if capacity else ():
        assert capacity
        surges = demand.usage.mean[row] * demand.pressure.skew[row] - demand.usual[row] >= LEAST_EXCESS * level
        held = throttled[row] & surges & (level >= PRESSING * capacity.rate)
        starts, ends = stretches(held, gap=HOUR // step)
        if times := int(np.sum(ends - starts >= LEAST_OFFENCE / step)):
            floods[int(row)] = times
    return floods


def _held_at(history: History, served: Numbers, throttled: Flags) -> Numbers:
    lately = slice(history.index(history.end - WEEK), None)
    rates = np.full(len(served), np.inf)
    for row in np.flatnonzero(throttled[:, lately].sum(axis=1) * history.step >= LEAST_OFFENCE):
        # A step that was throttled only in part averages less than the quota.
        rates[row] = np.quantile(zeroed(served[row, lately][throttled[row, lately]]), 0.6) or np.inf
    return rates


def _job(found: Survey, profile: Profile, row: int) -> Job | None:
    """A tenant that is busy between its bursts counts as a job only if they are clearly runs, or do harm."""
    demand, rule = profile.demand, found.rules[row]
    usual, peak, highest = float(demand.usual[row]), float(profile.peak[row]), float(profile.highest[row])
    surges = peak > SURGE * usual and peak > _QUIET
    rests = usual < _QUIET and highest > _ACTIVE
    harms = len(profile.offences.get(row, ())) + profile.floods.get(row, 0)
    does_harm = harms > 1 or has_our_cap(found, row, demand.resource)
    towers = highest > _MOSTLY_JOB * max(usual, _QUIET)  # in runs too rare to set its ordinary peak
    if rule.workload == "service" or not (is_batch(rule) or surges or rests or does_harm or towers):
        return None
    top = peak if surges else highest
    seconds = found.history.step.total_seconds()
    job = recognise(demand.ordinary[row], demand.usage.mean[row], usual, top, found.minutes, seconds)
    if job is None or is_batch(rule):
        return job
    if (job.ends - job.starts).max() * found.history.step > DAY and not does_harm:
        return None  # a service that has just started
    recurs = job.rhythm is not Rhythm.ONE_OFF or profile.month_end[row]
    stands_out = peak > _MOSTLY_JOB * usual / (2 if job.is_scheduled else 1)
    stands_out |= towers and job.rhythm is Rhythm.FORTNIGHTLY
    return job if (rests and (recurs or harms or does_harm)) or (recurs and (does_harm or stands_out)) else None
