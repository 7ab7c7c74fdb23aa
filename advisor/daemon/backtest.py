"""Runs the real cycle over past demand, on a simulated cluster with a database that is thrown away."""

from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from advisor.advice.profiles import Survey, is_mostly_job, survey
from advisor.clusters.simulated import SimulatedCluster
from advisor.clusters.workloads import Timeline, Workload
from advisor.daemon.cycle import Cycle
from advisor.domain.clock import DAY, HOUR, MINUTE, ManualClock, floor_time
from advisor.domain.errors import AdvisorError, InputError
from advisor.domain.history import STEP, History, Usage
from advisor.domain.journal import Happening
from advisor.domain.progress import Progress
from advisor.domain.proposal import State
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Quota, Resource
from advisor.domain.target import Target
from advisor.domain.units import format_duration
from advisor.planning.subject import RECENT, Subject
from advisor.policy.cluster import CapacitySection
from advisor.policy.history import HistorySection
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode, TenantRule
from advisor.reports.backtest import Backtest, Outcome, Run
from advisor.store.database import Store
from models.fairshare import SLOT_MINUTES
from models.series import zeroed
from models.thresholds import FILL, LOOK_AHEAD, PRESSING

_WARM_UP = HOUR  # of simulated traffic, which the first cycle reads
_MOST_CELLS = 20_000_000  # tenants times steps; past it, cycles are five minutes apart
_UNATTRIBUTED = "(unattributed)"
_NOTES = (
    "Demand and capacity are estimated from the whole history. The simulation has one broker and no request time.",
    "Auto mode starts from the present quotas without their windows, reads with no lag, and plans once a day.",
)


@dataclass(frozen=True)
class _Scene:
    """What all three simulations share."""

    found: Survey
    timeline: Timeline
    workloads: list[Workload]
    capacity: Quota
    runs: list[Run]  # each ends when its demand does
    start: datetime
    end: datetime

    def cluster(self) -> tuple[SimulatedCluster, ManualClock]:
        clock = ManualClock(self.timeline.start)
        cluster = SimulatedCluster(self.timeline, self.workloads, self.capacity, clock)
        cluster.shows_load, cluster.measures, cluster.reach = False, tuple(self.found.profiles), _WARM_UP
        return cluster, clock

    def outcome(self, cluster: SimulatedCluster) -> Outcome:
        jobs = {run.principal for run in self.runs}
        throttled = cluster.throttled_minutes(self.start, self.end)
        return Outcome(
            None if self.capacity == NO_QUOTA else cluster.overloaded_minutes(self.start, self.end),
            {tenant: minutes for tenant, minutes in throttled.items() if minutes and tenant not in jobs},
            tuple(replace(run, end=cluster.caught_up(run.principal, run.end or self.end)) for run in self.runs),
        )


def backtest(subject: Subject, policy: Policy, length: timedelta, progress: Progress) -> Backtest:
    progress("Estimating demand", 0.0)
    history = subject.history(RECENT + length)
    end = floor_time(history.end, STEP)
    start = floor_time(end - length, STEP)
    if length < HOUR or start - history.start < DAY:
        raise InputError(
            f"A backtest takes at least an hour, and needs a day of history before it. "
            f"There is {format_duration(history.end - history.start)} in all; --last sets its length."
        )
    scene = _scene(survey(history, policy, subject.standing(policy)), start, end)
    auto, waiting = _in_auto_mode(scene, history.between(history.start, scene.timeline.start), progress)
    notes = list(_NOTES)
    if start - history.start < (needed := policy.guardrails.min_history):
        notes.append(f"A cut needs {format_duration(needed)} of history, so at first auto mode had only live caps.")
    if not scene.found.standing.quotas:
        notes.append(
            "The history does not say what quotas are set, so the present ones are those that throttling shows."
        )
    fixed = _with_fixed_quotas(scene, []), _with_fixed_quotas(scene, scene.found.present_targets())
    return Backtest(start, end, len(history.tenants), scene.capacity, *fixed, auto, waiting, tuple(notes))


def _scene(found: Survey, start: datetime, end: datetime) -> _Scene:
    history, policy = found.history, found.policy
    profiles = {direction: found.profiles[direction] for direction in DIRECTIONS if direction in found.profiles}
    if not profiles:
        raise InputError("The history holds no tenant's traffic.")
    step = min(max(policy.history.interval, MINUTE) if policy.history else MINUTE, STEP)
    step = STEP if STEP % step or len(history.tenants) * ((end - start) // step) > _MOST_CELLS else step
    timeline = Timeline(start - _WARM_UP, end - start + _WARM_UP, step)
    steps = (
        (timeline.start - history.start) / history.step + np.arange(timeline.steps) * (step / history.step) + 1e-6
    ).astype(int)

    def demand(direction: Resource, row: int) -> np.ndarray:
        return zeroed(profiles[direction].demand.rates[row, steps]) if direction in profiles else np.zeros(len(steps))

    runs = {
        row: [
            Run(history.tenants[row], history.time(first), history.time(last))
            for first, last in zip(job.starts, job.ends, strict=True)
        ]
        for profile in reversed(profiles.values())
        for row, job in profile.jobs.items()
        if job.is_scheduled and (is_mostly_job(found, profile, row) or row in profile.offences)
    }
    workloads = [
        Workload(tenant, demand(Resource.INGRESS, row), demand(Resource.EGRESS, row), is_job=row in runs)
        for row, tenant in enumerate(history.tenants)
    ]
    stray = [zeroed(found.unattributed(direction)[steps]).astype(np.float64) for direction in DIRECTIONS]
    if np.any(stray):
        workloads.append(Workload(_UNATTRIBUTED, stray[0], stray[1], keeps_backlog=False))
    capacities = {d: capacity.rate for d, profile in profiles.items() if (capacity := profile.demand.pressure.capacity)}
    during = [run for own in runs.values() for run in own if start <= run.start < end]
    return _Scene(found, timeline, workloads, Quota.build(capacities.get), during, start, end)


def _with_fixed_quotas(scene: _Scene, targets: list[Target]) -> Outcome:
    cluster, clock = scene.cluster()
    cluster.write({target.tenant: target.quota for target in targets})
    windowed, writes = [target for target in targets if target.windows], 0
    while windowed and clock.now() < scene.end:
        live, zone = cluster.quotas(), scene.found.policy.timezone
        due = {t.tenant: quota for t in windowed if (quota := t.at(clock.now(), zone)) != live.get(t.tenant)}
        cluster.write(due)
        writes += len(due)
        clock.time = floor_time(clock.now(), SLOT_MINUTES * MINUTE) + SLOT_MINUTES * MINUTE
    clock.time = scene.end
    return replace(scene.outcome(cluster), writes=writes)


def _in_auto_mode(scene: _Scene, past: History, progress: Progress) -> tuple[Outcome, int]:
    """Also gives the number of proposals that were left for a person."""
    policy, (cluster, clock) = _auto_policy(scene), scene.cluster()
    cluster.write({target.tenant: target.quota for target in scene.found.present_targets()})
    with TemporaryDirectory() as folder, closing(Store.open(Path(folder, "backtest.db"), create=True)) as store:
        store.connection.execute("PRAGMA synchronous = OFF")
        with store.transaction():
            store.history.write(_bytes_alone(past).resampled(max(past.step, STEP)))
        _run_cycles(Cycle.simulating(store, cluster, cluster, clock), cluster, scene, policy, progress)
        clock.time = scene.end
        writes = store.journal.counts().get(Happening.WRITTEN, 0)
        loans = sum(proposal.is_loan for proposal in store.proposals.find())
        waiting = len(store.proposals.open([State.PENDING]))
    return replace(scene.outcome(cluster), writes=writes, loans=loans), waiting


def _run_cycles(cycle: Cycle, cluster: SimulatedCluster, scene: _Scene, policy: Policy, progress: Progress) -> None:
    """While no tenant is near its quota and the cluster has room, a cycle would only collect, so most are left out."""
    step, busy_until = scene.timeline.step, scene.start
    for now in (scene.start + index * step for index in range((scene.end - scene.start) // step)):
        cycle.wait(policy, now)
        if cluster.came_near(PRESSING, FILL):
            busy_until = now + LOOK_AHEAD
        if now <= busy_until or now == floor_time(now, STEP):
            progress("Running the cycle", (now - scene.start) / (scene.end - scene.start))
            if troubles := cycle.run(policy).troubles:
                raise AdvisorError("\n".join(troubles))


def _bytes_alone(history: History) -> History:
    """The simulation has one broker and measures nothing but bytes, so the past before it must match."""
    usage = {d: Usage(one.mean, one.peak, one.throttled) for d in DIRECTIONS if (one := history.usage.get(d))}
    return replace(history, usage=dict(usage.items()), signals={})


def _auto_policy(scene: _Scene) -> Policy:
    """The user's policy in auto mode, with the capacity that the history showed, and with nothing to connect to."""
    policy, capacity = scene.found.policy, scene.capacity
    stated = CapacitySection.model_construct(ingress=capacity.ingress, egress=capacity.egress)
    changes: dict[str, Any] = {
        "mode": Mode.AUTO,
        "cluster": policy.cluster.model_copy(update={"writer": "advisor", "capacity": stated}),
        "history": HistorySection.model_construct(interval=scene.timeline.step),
        "tenants": (TenantRule(match=_UNATTRIBUTED, managed=False), *policy.tenants),
    }
    return Policy.model_construct(**dict(policy) | changes)
