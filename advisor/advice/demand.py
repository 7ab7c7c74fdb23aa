"""Demand: what would have been served with no quota and no contention."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from advisor.advice.capacity import Pressure, justified_request_time, pressures
from advisor.advice.events import as_on_other_days, event_scales
from advisor.advice.saturation import flagged
from advisor.domain.clock import HOUR
from advisor.domain.history import Floats, History, Signal, Usage
from advisor.domain.plan import Standing
from advisor.domain.quota import Resource
from advisor.policy.schema import Policy
from advisor.policy.tenants import TenantRule
from models.contention import Crowd, find_crowds, usual_levels
from models.demand import UNSEEN, evened, hourly_peaks, hurry, unstarve, unthrottle
from models.jobs import period
from models.replay import CATCH_UP
from models.series import Flags, Numbers, blocks, steps_of, stretches, zeroed
from models.thresholds import BASELINE_MARGIN

SURGE = 2.4  # times a tenant's usual level: a run or a runaway, and no longer its daily peak

_RESTLESS = 180  # minutes between runs


@dataclass(frozen=True, eq=False)
class Demand:
    """Of one resource. The steps in which the cluster was recovering are unknown."""

    resource: Resource
    usage: Usage  # means and throttling alone
    pressure: Pressure
    usual: Numbers  # the most that each tenant sends in the ordinary way; for a job, between runs
    crowds: list[Crowd]
    rates: Numbers  # (tenants, steps)
    ordinary: Numbers  # the same, with the scale of events taken out
    hourly: Floats  # (tenants, hours): peaks


def hourly_demand(history: History, policy: Policy | None) -> dict[Resource, Floats]:
    """Each hour's peak demand, on the grid of `history.resampled(HOUR)`."""
    if history.step > HOUR:
        history = history.resampled(HOUR)
    return {demand.resource: demand.hourly for demand in estimate_demand(history, policy, Standing())}


def estimate_demand(history: History, policy: Policy | None, standing: Standing) -> Iterator[Demand]:
    """For each resource that was measured, in steps of at most an hour."""
    steps_per_hour = HOUR / history.step
    edges = np.flatnonzero(np.diff(history.epochs // 3600, prepend=-1))
    recovering = flagged(history, Signal.RECOVERING)
    batch = np.zeros(len(history.tenants), bool)
    if policy:
        batch[:] = [is_batch(policy.rule_for(tenant, history.names.get(tenant))) for tenant in history.tenants]

    scales = event_scales(policy, history.tenants, history.names, history.start, history.step, history.steps)

    for resource, pressure in pressures(history, policy, standing).items():
        usage = history.usage[resource]
        usual = usual_levels(
            as_on_other_days(usage.mean, scales), usage.throttled, pressure.full, np.isfinite(pressure.total), batch
        )
        if resource is Resource.REQUEST:
            usual = np.minimum(usual, justified_request_time(history))
        crowds = find_crowds(
            usage.mean, pressure.level, pressure.full, usual, scales, pressure.hot, pressure.skew, steps_per_hour
        )
        rates = usage.mean
        if crowds or recovering.any() or (usage.throttled is not None and usage.throttled.any()):
            rates = usage.mean.copy()
            rates[:, recovering] = np.nan
            _undo_quotas(rates, usage, usual, steps_per_hour)
            _undo_shortage(rates, pressure, crowds, steps_per_hour)
            _undo_starvation(rates, usual, crowds, steps_per_hour)
            _undo_squeeze(rates, usage, usual, pressure, crowds)
        hourly = hourly_peaks(rates, usage.mean, usage.peak, edges).astype(np.float32, copy=False)
        hourly[:, np.logical_or.reduceat(recovering, edges)] = np.nan
        yield Demand(
            resource,
            Usage.of(usage.mean, usage.throttled),
            pressure,
            usual,
            crowds,
            rates,
            as_on_other_days(rates, scales),
            hourly,
        )


def is_batch(rule: TenantRule) -> bool:
    return rule.workload == "batch" or rule.finish_by is not None


def _undo_quotas(rates: Numbers, usage: Usage, usual: Numbers, steps_per_hour: float) -> None:
    if usage.throttled is None:
        return
    for row in np.flatnonzero(usage.throttled.any(axis=1)):
        served = rates[row]
        throttled = usage.throttled[row] & (served > 0)
        if not throttled.any():
            continue
        quota = float(np.median(served[throttled]))
        if quota <= SURGE * usual[row]:
            rates[row] = unthrottle(served, throttled, steps_per_hour)
            continue
        free_speed = float(np.max(served, where=~throttled & (served > 0), initial=0))
        speed = free_speed if free_speed > 1.05 * quota else UNSEEN * quota
        rates[row] = _at_speed(served, usual[row], speed, throttled)


def _undo_shortage(rates: Numbers, pressure: Pressure, crowds: list[Crowd], steps_per_hour: float) -> None:
    """Where nobody surged, all were held back alike, so the total is repaired and each keeps its part of it."""
    short = np.zeros(rates.shape[1], bool)
    for crowd in crowds:
        short[crowd.start : crowd.end] = crowd.is_shortage
    short &= pressure.total > 0
    if short.any() and _is_at_ceiling(pressure, short):
        wanted = unthrottle(pressure.total, short, steps_per_hour)
        rates *= np.divide(wanted, pressure.total, out=np.ones_like(wanted), where=pressure.total > 0)


def _undo_starvation(rates: Numbers, usual: Numbers, crowds: list[Crowd], steps_per_hour: float) -> None:
    """Victims get back their dip and lose their catch-up."""
    surges = [crowd for crowd in crowds if len(crowd.offenders)]
    if not surges:
        return
    disturbed = np.zeros(rates.shape[1], bool)
    for crowd in surges:
        disturbed[max(crowd.start - 1, 0) : crowd.settled] = True  # the step before may be full in part
    starts, ends = stretches(disturbed)
    offenders = np.unique(np.concatenate([crowd.offenders for crowd in surges]))
    untouched = rates[offenders]
    # A job that returns before its victims have settled leaves no calm level to draw a curve between.
    every = period(np.array([round(crowd.start * 60 / steps_per_hour) for crowd in surges]))
    if every and every <= _RESTLESS and np.sum(ends - starts) > len(disturbed) / 2:
        others = sum(zeroed(rates[rows]).sum(axis=0) for rows in blocks(len(rates))) - zeroed(untouched).sum(axis=0)
        rates *= np.where(disturbed, evened(zeroed(others), round(every * steps_per_hour / 60)), 1).astype(np.float32)
    else:
        steps, _ = steps_of(starts, ends)
        for rows in blocks(len(rates)):
            rates[rows, steps] = unstarve(rates[rows], usual[rows], starts, ends, steps_per_hour)
    rates[offenders] = untouched


def _undo_squeeze(rates: Numbers, usage: Usage, usual: Numbers, pressure: Pressure, crowds: list[Crowd]) -> None:
    """Offenders were slowed as much as their victims, and get back their speed."""
    surges = [crowd for crowd in crowds if len(crowd.offenders)]
    offenders = list({row for crowd in surges for row in crowd.offenders})
    speeds: dict[int, list[float]] = defaultdict(list)
    squeezed: dict[int, Flags] = defaultdict(lambda: np.zeros(rates.shape[1], bool))
    for crowd in surges:
        during = slice(crowd.start, crowd.end)
        wanted, served = (zeroed(np.delete(values[:, during], offenders, 0)).sum() for values in (rates, usage.mean))
        dipped = 0 < served < 0.97 * wanted
        if dipped or _is_at_ceiling(pressure, during):
            speedup = min(CATCH_UP * wanted / served, 10) if dipped else UNSEEN
            for row in crowd.offenders:
                speeds[row].append(float(speedup * np.median(zeroed(usage.mean[row, during]))))
                squeezed[row][during] = True
    for row, held in squeezed.items():
        speed = max(float(np.median(speeds[row])), float(np.nanmax(usage.mean[row, held])))
        rates[row] = _at_speed(rates[row], usual[row], speed, held)


def _at_speed(served: Numbers, usual: float, speed: float, held: Flags) -> Numbers:
    floor = usual / BASELINE_MARGIN
    return hurry(served, floor, np.where(held, np.maximum((speed - floor) / np.fmax(served - floor, 1e-6), 1), 1))


def _is_at_ceiling(pressure: Pressure, steps: Flags | slice) -> bool:
    """A total that passes capacity with ease was not held back."""
    highest = np.quantile(zeroed(pressure.total[steps]), 0.9)
    return pressure.capacity is not None and bool(0.98 < highest / pressure.capacity.rate < 1.1)
