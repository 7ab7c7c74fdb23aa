"""Runs demand through quotas and a cluster of fixed capacity. What is not served waits.

A full cluster serves tenants in proportion to what they offer, as brokers do, since Kafka has no fair queue.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from models.fairshare import level_up
from models.series import Flags, Numbers, row_means, zeroed

CATCH_UP = 2.0  # a service with a backlog offers this many times its demand
_BEHIND_SECONDS = 60


@dataclass(frozen=True, eq=False)
class Workload:
    demand: Numbers  # (tenants, steps)
    step_seconds: float
    job_speeds: Mapping[int, float] = field(default_factory=dict)  # by row; the rest are services
    skews: Mapping[int, float] = field(default_factory=dict)  # by row: how much capacity each byte takes, if not 1
    background: Numbers | None = None  # (steps,): traffic that no quota binds


@dataclass(frozen=True, eq=False)
class Lending:
    ceilings: Numbers  # (tenants,): the most that a loan may give each; zero for those that cannot borrow
    fill: float  # the total up to which there is room to lend


@dataclass(frozen=True, eq=False)
class Outcome:
    total: Numbers  # (steps,): served
    starved: Numbers  # (tenants,): steps spent behind, or in a strained cluster, while within quota
    held: Numbers  # (tenants,): steps spent behind at the quota
    worst_day: Numbers  # (tenants,): the most steps in one day in which the quota bound
    waiting: Mapping[int, Flags]  # for each job: the steps that ended with a backlog


def replay(
    workload: Workload,
    quotas: Numbers,
    schedules: Mapping[int, Numbers],
    capacity: float = np.inf,
    strain: float = np.inf,
    lending: Lending | None = None,
) -> Outcome:
    """`schedules` gives a quota for each step to the rows that have windows. Above `strain`, latency hurts everyone."""
    tenants, steps = workload.demand.shape
    jobs = list(workload.job_speeds)
    means = row_means(workload.demand).astype(np.float32)
    gain, least_speed, skew = np.full(tenants, CATCH_UP, np.float32), means.copy(), np.ones(tenants, np.float32)
    gain[jobs], least_speed[jobs] = 1, list(workload.job_speeds.values())
    skew[list(workload.skews)] = list(workload.skews.values())
    background = np.zeros(steps) if workload.background is None else zeroed(workload.background)
    room = np.maximum(capacity - background, 0)

    total, waiting = np.zeros(steps), np.zeros((len(jobs), steps), bool)
    starved, held, worst_day = np.zeros((3, tenants))
    backlog = np.zeros(tenants, np.float32)
    day_steps = max(round(86400 / workload.step_seconds), 1)
    for first in range(0, steps, day_steps):
        day = slice(first, first + day_steps)
        demand = np.ascontiguousarray(zeroed(workload.demand[:, day]).T)
        limits = np.tile(quotas.astype(np.float32), (len(demand), 1))
        for row, schedule in schedules.items():
            limits[:, row] = schedule[day]
        speeds = np.maximum(gain * demand, least_speed)
        loans = None
        if lending:
            loans = np.minimum(speeds, np.maximum(limits, lending.ceilings)), lending.fill - background[day]
        served, backlogs = _serve(demand, np.minimum(speeds, limits), skew, room[day], backlog, loans)
        backlog = backlogs[-1]

        at_quota = np.minimum(backlogs + served, speeds) > 1.001 * (np.maximum(limits, served) if lending else limits)
        behind = backlogs > np.maximum(demand, means) * np.float32(_BEHIND_SECONDS / workload.step_seconds)
        strained = (served @ skew + background[day] > strain)[:, None] & (demand > 0)
        total[day], waiting[:, day] = served.sum(axis=1) + background[day], (backlogs[:, jobs] > 0).T
        starved += ((behind | strained) & ~at_quota).sum(axis=0)
        held += (behind & at_quota).sum(axis=0)
        worst_day = np.maximum(worst_day, at_quota.sum(axis=0))
    return Outcome(total, starved, held, worst_day, dict(zip(jobs, waiting, strict=True)))


def _serve(
    demand: Numbers,
    most: Numbers,
    skew: Numbers,
    room: Numbers,
    backlog: Numbers,
    loans: tuple[Numbers, Numbers] | None,
) -> tuple[Numbers, Numbers]:
    """What is served in each step and what then waits, as (steps, tenants). Steps in which nothing binds are free.

    `loans` has the most that each tenant would take with a loan, and the total up to which there is room for that.
    """
    served, backlogs = demand.copy(), np.zeros_like(demand)
    binds = ((demand > most).any(axis=1) | (demand @ skew > room)).tolist()
    is_clear = not backlog.any()
    for step, free in enumerate(room.tolist()):
        if is_clear and not binds[step]:
            continue
        pending = backlog + demand[step]
        offered = np.minimum(pending, most[step], out=served[step])
        if (load := float(offered @ skew)) > free:
            offered *= free / load
        elif loans and (spare := min(float(loans[1][step]), free) - load) > 0:
            offered += _lent(np.minimum(pending, loans[0][step]) - offered, offered, skew, spare)
        backlog = np.subtract(pending, offered, out=backlogs[step])
        is_clear = not np.count_nonzero(backlog)
    return served, backlogs


def _lent(unmet: Numbers, served: Numbers, skew: Numbers, spare: float) -> Numbers:
    if float(unmet @ skew) > spare:
        rows = np.flatnonzero(unmet > 0)
        have, more = (served * skew)[rows], (unmet * skew)[rows]
        unmet[rows] = np.clip(level_up(have, have + more, np.ones(len(rows)), spare) - have, 0, more) / skew[rows]
    return unmet
