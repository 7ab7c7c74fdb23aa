"""Past demand, run again under the quotas of today and under others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from advisor.advice.profiles import Profile, Survey
from advisor.advice.wording import length
from advisor.domain.plan import Replay
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.target import Target
from advisor.domain.window import format_time_of_day
from models.jobs import DAY_MINUTES, Job, around
from models.replay import Outcome, Workload, replay
from models.series import Numbers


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
        today = [
            found.standing.targets.get(tenant) or Target(tenant, found.in_force(row))
            for row, tenant in enumerate(found.history.tenants)
        ]
        self.before: dict[Resource, Outcome] = {}
        self.after: dict[Resource, Outcome] = {}
        for resource, profile in found.profiles.items():
            proposed = [new if (new := targets.get(old.tenant)) and resource not in new.keep else old for old in today]
            self.before[resource] = _run(found, profile, today, None)
            self.after[resource] = _run(found, profile, proposed, capacity[resource])
        before, after = self._starved_minutes(self.before), self._starved_minutes(self.after)
        self._starved = float(before.sum()), float(after.sum())
        self.starved = {
            found.history.tenants[row]: (float(before[row]), float(after[row]))
            for row in np.flatnonzero(before + after)
        }

    @property
    def whole(self) -> Replay:
        return Replay(self._found.days, *self._starved, summary=f"{self._effect}.")

    def of(self, row: int) -> Replay:
        found = self._found
        throttled = found.step_minutes * max(float(outcome.worst_day[row]) for outcome in self.after.values())
        after = self.runs(row)
        if after is None:
            held = f"is throttled for {length(throttled)} on its worst day" if throttled else "is never throttled"
            return self._replay(throttled, f"it {held}")
        before = self._runs(self.before, after.resource, row)
        if after.finish is None or before.finish is None:
            outcome, was = f"a run takes {length(after.usual)}", length(before.usual)
        else:
            outcome, was = f"the job ends at {format_time_of_day(after.finish)}", format_time_of_day(before.finish)
        outcome += ", as now" if outcome.endswith(f" {was}") else f", not {was}"
        if (due := found.rules[row].finish_by) is not None:
            outcome += f" (due {format_time_of_day(due)})"
        return replace(
            self._replay(throttled, outcome),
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

    def _replay(self, throttled: float, outcome: str) -> Replay:
        summary = f"{self._effect}, and {outcome}."
        return Replay(self._found.days, *self._starved, throttled, summary=summary, outcome=outcome)

    @cached_property
    def _effect(self) -> str:
        before, after = (f"{minutes:,.0f}" for minutes in self._starved)
        change = f"stay at {after}" if before == after else f"go from {before} to {after}"
        return f"Replayed on the last {length(self._found.days * DAY_MINUTES)}, starved minutes {change}"

    def _runs(self, outcomes: dict[Resource, Outcome], resource: Resource, row: int) -> Runs:
        job, waiting = self._found.profiles[resource].jobs[row], outcomes[resource].waiting[row]
        clear = np.append(np.flatnonzero(~waiting), len(waiting) - 1)
        ends = clear[np.searchsorted(clear, job.ends - 1)] + 1
        return Runs(
            job, resource, (ends - job.starts) * self._found.step_minutes, int(np.sum(ends[:-1] > job.starts[1:]))
        )

    def _starved_minutes(self, outcomes: dict[Resource, Outcome]) -> Numbers:
        """Each service's minutes behind. To hold back a runaway is a quota's purpose, so that is not counted."""
        steps = np.zeros(len(self._found.rules))
        for resource, outcome in outcomes.items():
            profile = self._found.profiles[resource]
            own = outcome.starved + np.where(profile.highest > profile.peak, 0, outcome.held)
            own[[*profile.jobs, *profile.offences]] = 0
            steps = np.maximum(steps, own)
        return steps * self._found.step_minutes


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
    if pressure.capacity is None:
        return replay(workload, quotas, schedules, capacity or np.inf)
    # Where the total passes capacity, the harm is latency and nothing is held back until the most that was carried.
    rate = pressure.capacity.rate
    carried = float(np.nanquantile(pressure.level[pressure.full], 0.95)) if pressure.full.any() else 0.0
    limit = capacity or rate
    if carried > 1.1 * rate:
        return replay(workload, quotas, schedules, limit * carried / rate, strain=limit)
    return replay(workload, quotas, schedules, limit)


def _schedule(found: Survey, target: Target, resource: Resource) -> Numbers:
    history = found.history
    limits = np.full(history.steps, target.quota.limit(resource), np.float32)
    for window in reversed(target.windows):
        for opens, closes in window.span.occurrences(history.start, history.end, found.policy.timezone):
            limits[history.index(opens) : history.index(closes)] = window.quota.limit(resource)
    return limits
