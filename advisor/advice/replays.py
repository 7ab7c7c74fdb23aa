"""Past demand, run again under the quotas of today and under others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from advisor.advice.profiles import Profile, Survey
from advisor.advice.wording import length
from advisor.domain.plan import Replay
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.target import Target
from advisor.domain.window import format_time_of_day
from models.jobs import DAY_MINUTES, Job, around
from models.replay import Lending, Outcome, Workload, replay
from models.series import Numbers
from models.thresholds import FILL, FIRST_CALL


@dataclass(frozen=True, eq=False)
class Runs:
    """How a job's runs fared."""

    job: Job
    resource: Resource
    minutes: Numbers  # that each took
    overruns: int  # runs that were still going when the next began

    @property
    def usual(self) -> float:
        return float(np.quantile(self.minutes, 0.5, method="higher"))

    @property
    def finish(self) -> int | None:
        is_told_by_clock = (self.job.is_scheduled or len(self.minutes) == 1) and self.usual < DAY_MINUTES
        return round(self.job.start + self.usual) % DAY_MINUTES if is_told_by_clock else None

    def late(self, due: int) -> int:
        """How many runs end after this time of day."""
        allowed = (due - self.job.start) % DAY_MINUTES - around(self.job.clock - self.job.start)
        return int(np.sum(self.minutes > (allowed if self.job.is_scheduled else (due - self.job.clock) % DAY_MINUTES)))


class Comparison:
    """One replay of the whole cluster before, and one after. Each tenant's figures are read from those."""

    def __init__(self, found: Survey, targets: Mapping[str, Target], capacity: Quota = NO_QUOTA) -> None:
        self._found = found
        today = found.present_targets()
        self.before: dict[Resource, Outcome] = {}
        self.after: dict[Resource, Outcome] = {}
        self._is_one_change = len(targets) == 1
        self._curbed: dict[Resource, set[int]] = {}  # the offenders whose quota changes
        for resource, profile in found.profiles.items():
            proposed = [new if (new := targets.get(old.tenant)) and resource not in new.keep else old for old in today]
            self.before[resource] = _run(found, profile, today, None)
            self.after[resource] = _run(found, profile, proposed, capacity[resource])
            self._curbed[resource] = {row for row in profile.offences if _differ(today[row], proposed[row], resource)}
        rows = np.arange(len(today))
        self._is_service = {r: ~np.isin(rows, [*p.jobs, *p.offences]) for r, p in found.profiles.items()}
        # To hold back a runaway is a quota's purpose, so only a steady service counts as starved at its own.
        self._is_steady = {r: self._is_service[r] & (p.highest <= p.peak) for r, p in found.profiles.items()}
        before, after = self._starved_minutes(self.before), self._starved_minutes(self.after)
        self._starved = float(before.sum()), float(after.sum())
        self.starved = {
            found.history.tenants[row]: (float(before[row]), float(after[row]))
            for row in np.flatnonzero(before + after)
        }

    @property
    def whole(self) -> Replay:
        summary = f"{self._period}, starved minutes {_change(*self._starved)}."
        return Replay(self._found.days, *self._starved, summary=summary)

    def of(self, row: int) -> Replay:
        found = self._found
        throttled = found.step_minutes * max(float(outcome.worst_day[row]) for outcome in self.after.values())
        after = self.runs(row)
        if after is None:
            held = f"is throttled for {length(throttled)} on its worst day" if throttled else "is never throttled"
            return self._replay(row, throttled, f"it {held}")
        before = self._runs(self.before, after.resource, row)
        if not (found.profiles[after.resource].throttled_minutes[row] or self.before[after.resource].worst_day[row]):
            # No quota held it back, so the runs as they were seen are truer than their replay.
            seen = replace(before, minutes=before.job.lasted * found.step_minutes)
            before, after = seen, seen if after.usual == before.usual else after
        if after.finish is None or before.finish is None:
            outcome, was = f"a run takes {length(after.usual)}", length(before.usual)
        else:
            outcome, was = f"the job ends at {format_time_of_day(after.finish)}", format_time_of_day(before.finish)
        outcome += ", as now" if outcome.endswith(f" {was}") else f", not {was}"
        if after.overruns > len(after.minutes) / 2:
            outcome = "the job cannot keep up with its schedule"
        if (due := found.rules[row].finish_by) is not None:
            outcome += f" (due {format_time_of_day(due)})"
        return replace(
            self._replay(row, throttled, outcome),
            finish_before=before.finish,
            finish_after=after.finish,
            run_minutes_before=before.usual,
            run_minutes_after=after.usual,
        )

    def runs(self, row: int) -> Runs | None:
        """A job's runs afterwards, in the direction that matters most."""
        each = [self._runs(self.after, r, row) for r, profile in self._found.profiles.items() if row in profile.jobs]
        largest = max((runs.job.volume for runs in each), default=0)
        return max((runs for runs in each if runs.job.volume >= largest / 20), key=lambda r: r.usual, default=None)

    def _replay(self, row: int, throttled: float, outcome: str) -> Replay:
        """A change takes credit only for the minutes that it bears on: an offender's victims', or the tenant's own."""
        found = self._found
        curbed = [resource for resource, rows in self._curbed.items() if row in rows]
        if self._is_one_change:
            whose, (before, after) = "starved", self._starved
        elif curbed:
            whose, (before, after) = "starved", (self._crowded_minutes(o, curbed) for o in (self.before, self.after))
        else:
            whose, (before, after) = "its own starved", (self._held_minutes(o, row) for o in (self.before, self.after))
        effect = f"{whose} minutes {_change(before, after)}, and " if before or after else ""
        shared = (r for r, profile in found.profiles.items() if r in curbed or row in profile.jobs)
        company = " with the other changes" if any(self._curbed[resource] - {row} for resource in shared) else ""
        summary = f"{self._period}{company}, {effect}{outcome}."
        return Replay(found.days, before, after, throttled, summary=summary, outcome=outcome)

    @property
    def _period(self) -> str:
        loans = " with loans" if self._found.may_borrow.any() else ""
        return f"Replayed{loans} on the last {length(self._found.days * DAY_MINUTES)}"

    def _crowded_minutes(self, outcomes: dict[Resource, Outcome], resources: list[Resource]) -> float:
        steps = [outcomes[resource].starved * self._is_service[resource] for resource in resources]
        return float(np.max(steps, axis=0).sum()) * self._found.step_minutes

    def _held_minutes(self, outcomes: dict[Resource, Outcome], row: int) -> float:
        steps = max(outcome.held[row] * self._is_steady[resource][row] for resource, outcome in outcomes.items())
        return float(steps) * self._found.step_minutes

    def _runs(self, outcomes: dict[Resource, Outcome], resource: Resource, row: int) -> Runs:
        job, waiting = self._found.profiles[resource].jobs[row], outcomes[resource].waiting[row]
        clear = np.append(np.flatnonzero(~waiting), len(waiting) - 1)
        ends = clear[np.searchsorted(clear, job.ends - 1)] + 1
        return Runs(
            job, resource, (ends - job.starts) * self._found.step_minutes, int(np.sum(ends[:-1] > job.starts[1:]))
        )

    def _starved_minutes(self, outcomes: dict[Resource, Outcome]) -> Numbers:
        """Each service's minutes behind, in a full cluster or at its own quota."""
        steps = [one.starved * self._is_service[r] + one.held * self._is_steady[r] for r, one in outcomes.items()]
        minutes: Numbers = np.max(steps, axis=0) * self._found.step_minutes
        return minutes


def _differ(old: Target, new: Target, resource: Resource) -> bool:
    rates = [(one.quota[resource], [(w.span, w.quota[resource]) for w in one.windows]) for one in (old, new)]
    return rates[0] != rates[1]


def _change(before: float, after: float) -> str:
    was, becomes = f"{before:,.0f}", f"{after:,.0f}"
    return f"stay at {becomes}" if was == becomes else f"go from {was} to {becomes}"


def _run(found: Survey, profile: Profile, targets: list[Target], capacity: float | None) -> Outcome:
    demand, history = profile.demand, found.history
    resource, pressure = demand.resource, demand.pressure
    workload = Workload(
        demand.rates,
        history.step.total_seconds(),
        job_speeds={row: float(np.nanmax(demand.rates[row])) for row in profile.jobs},
        skews={row: float(pressure.skew[row]) for row in (*profile.jobs, *profile.offences) if pressure.hot.any()},
        background=found.unattributed(resource),
    )
    quotas = np.array([target.quota.limit(resource) for target in targets])
    schedules = {row: _schedule(found, target, resource) for row, target in enumerate(targets) if target.windows}
    lending = _lending(found, resource, quotas, capacity or (pressure.capacity.rate if pressure.capacity else None))
    if pressure.capacity is None:
        return replay(workload, quotas, schedules, capacity or np.inf, lending=lending)
    # Where the total passes capacity, the harm is latency and nothing is held back until the most that was carried.
    rate = pressure.capacity.rate
    carried = float(np.nanquantile(pressure.level[pressure.full], 0.95)) if pressure.full.any() else 0.0
    limit = capacity or rate
    if carried > 1.1 * rate:
        return replay(workload, quotas, schedules, limit * carried / rate, strain=limit, lending=lending)
    return replay(workload, quotas, schedules, limit, lending=lending)


def _lending(found: Survey, resource: Resource, quotas: Numbers, capacity: float | None) -> Lending | None:
    if not found.may_borrow.any():
        return None
    ladder = found.policy.ladder
    ceilings = np.array([ladder[rule.max_tier].limit(resource) if rule.max_tier else np.inf for rule in found.rules])
    if capacity is None:
        ceilings = np.minimum(ceilings, FIRST_CALL * quotas)
    return Lending(np.where(found.may_borrow, ceilings, 0).astype(np.float32), FILL * (capacity or np.inf))


def _schedule(found: Survey, target: Target, resource: Resource) -> Numbers:
    history = found.history
    limits = np.full(history.steps, target.quota.limit(resource), np.float32)
    for window in reversed(target.windows):
        for opens, closes in window.span.occurrences(history.start, history.end, found.policy.timezone):
            limits[history.index(opens) : history.index(closes)] = window.quota.limit(resource)
    return limits
