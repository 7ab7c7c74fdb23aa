"""Demand from censored usage.

A tenant that is held back keeps a backlog, so over the whole stretch, catch-up included, the volume is right and
only its timing is wrong. Each function here keeps that volume and moves it to where it arose.
"""

import numpy as np

from models.series import Flags, Indices, Numbers, Ranked, blocks, steps_of, stretches, sums, zeroed

# Where usage says only "more than this", it is taken to be three quarters of demand.
UNSEEN = 4 / 3

_HARMONICS = np.arange(1, 5)
_LOSSY = 0.9  # a tenant that never makes up this much of its expected volume drops what it cannot send


def unthrottle(served: Numbers, throttled: Flags, steps_per_hour: float) -> Numbers:
    """One service's demand. Each throttled stretch follows its daily shape, from the quota to the level after."""
    starts, ends = stretches(throttled & np.isfinite(served), gap=1)
    is_open = ends >= len(served) - 1
    ends = np.minimum(ends + 1, len(served))  # the last of the backlog leaves in the next step
    steps, stretch = steps_of(starts, ends)
    free = np.isfinite(served)
    free[steps] = False
    if not free.any():
        return served * UNSEEN

    lengths = ends - starts
    means = sums(served, starts, ends) / lengths
    is_long = lengths >= 2 * steps_per_hour
    shape: Numbers = np.zeros(len(served))
    if is_long.any():
        shape = _daily_shape(served, free, starts[~is_open], ends[~is_open], 24 * steps_per_hour)
    off_shape = np.where(free, served - shape, np.nan)
    first = served[starts] - shape[starts]
    nearby = Ranked(np.append(off_shape + served[free].max(), np.full(5, np.nan))[ends[:, None] + np.arange(5)])
    last = np.where(nearby.known > 0, nearby.quantile(0.5) - served[free].max(), 0)
    surplus = means - sums(shape, starts, ends) / lengths - (first + last) / 2
    # A backlog that is still there, or was dropped, is missing from the volume.
    is_short = is_open | (is_long & (shape[ends - 1] + last > _LOSSY * means))
    surplus = np.where(is_short, np.maximum(surplus, 0), surplus)

    along = (steps - starts[stretch] + 0.5) / lengths[stretch]
    demand = served.copy()
    demand[steps] = shape[steps] + _arch(first[stretch], last[stretch], surplus[stretch], along)
    demand[starts] = np.maximum(demand[starts], served[starts])
    return np.where(np.isnan(served), served, np.maximum(demand, 0))


def unstarve(served: Numbers, usual: Numbers, starts: Indices, ends: Indices, steps_per_hour: float) -> Numbers:
    """Demand in the steps of these stretches, each a dip and its catch-up, for several tenants at once.

    A tenant that sent far more than it did on either side was no victim there, and stays as it was.
    """
    steps, stretch = steps_of(starts, ends)
    lengths = ends - starts
    reach = np.arange(max(round(steps_per_hour / 2), 1))
    padded = np.pad(served, ((0, 0), (len(reach), len(reach))), constant_values=np.nan)
    first, last = (_level(padded, edge[:, None] + reach) for edge in (starts, ends + len(reach)))
    first, last = np.where(np.isnan(first), last, first), np.where(np.isnan(last), first, last)
    expected = (first + last) / 2
    seen, offsets = served[:, steps], lengths.cumsum() - lengths
    known = np.add.reduceat(np.isfinite(seen), offsets, axis=1, dtype=np.float32)
    means = np.add.reduceat(zeroed(seen), offsets, axis=1) / np.maximum(known, 1)
    was_held = means <= 1.5 * np.minimum(np.fmax(first, last), usual[:, None])
    caught_up = np.fmax.reduceat(seen, offsets, axis=1) > 1.2 * np.fmax(first, last)
    is_lossy = np.sum(means, axis=1, where=was_held) < _LOSSY * np.sum(expected, axis=1, where=was_held)
    is_lossy &= caught_up.mean(axis=1) < 0.5
    surplus = np.where(is_lossy[:, None], 0, means - expected)
    along = ((steps - starts[stretch] + 0.5) / lengths[stretch]).astype(np.float32)
    demand = np.maximum(_arch(first[:, stretch], last[:, stretch], surplus[:, stretch], along), 0)
    return np.where(was_held[:, stretch] & np.isfinite(seen), demand, seen)


def evened(total: Numbers, period: int) -> Numbers:
    """What to multiply each step by, to take out a dip and a catch-up that repeat every `period` steps."""
    steps = np.arange(len(total))
    firsts = np.clip(steps - period // 2, 0, max(len(total) - period, 0))
    ends = np.minimum(firsts + period, len(total))
    means = sums(total, firsts, ends) / np.maximum(sums(np.sign(total), firsts, ends), 1)
    factors: Numbers = np.divide(means, total, out=np.ones(len(total)), where=total > 0)
    return factors


def hurry(served: Numbers, floor: float, speedup: Numbers) -> Numbers:
    """One job's demand: each run's volume, sent `speedup` times as fast as it was served and so over sooner."""
    above = zeroed(served - floor)
    starts, ends = stretches(above > 0.02 * above.max())
    steps, run = steps_of(starts, ends)
    wanted = np.zeros(len(served))
    wanted[steps] = above[steps] * speedup[steps]
    sent_before = sums(wanted, starts[run], steps)
    demand = served.copy()
    demand[steps] = floor + np.clip(sums(above, starts, ends)[run] - sent_before, 0, wanted[steps])
    return demand


def hourly_peaks(demand: Numbers, served: Numbers, peak: Numbers, edges: Indices) -> Numbers:
    """The peak within each hour, which starts at one of `edges`.

    An estimate is smooth where traffic is not, so it is raised by as much as the tenant's peaks exceed its means.
    """
    hourly = np.fmax.reduceat(peak, edges, axis=1)
    if demand is served:
        return hourly
    for rows in blocks(len(demand)):
        estimated = np.abs(demand[rows] - served[rows]) > 0
        hours = np.logical_or.reduceat(estimated, edges, axis=1)
        means = np.add.reduceat(served[rows], edges, axis=1) / np.diff(edges, append=served.shape[1])
        spikes = np.divide(hourly[rows], means, out=np.full_like(means, np.nan), where=~hours & (means > 0))
        spikiness = np.clip(Ranked(spikes).quantile(0.75), 1, 1.5)[:, None]
        hourly[rows] = np.fmax.reduceat(np.where(estimated, demand[rows] * spikiness, peak[rows]), edges, axis=1)
    return hourly


def _arch(first: Numbers, last: Numbers, surplus: Numbers, along: Numbers) -> Numbers:
    """The parabola from `first` to `last` whose mean is `surplus` above the straight line."""
    return first + (last - first) * along + surplus * 6 * along * (1 - along)


def _level(values: Numbers, steps: Indices) -> Numbers:
    """Each row's median over each group of steps, or NaN."""
    ranked = Ranked(values[:, steps].reshape(-1, steps.shape[1]))
    return np.where(ranked.known > 0, ranked.quantile(0.5), np.nan).reshape(len(values), -1)


def _daily_shape(served: Numbers, free: Flags, starts: Indices, ends: Indices, steps_per_day: float) -> Numbers:
    """The smoothest daily curve that fits both the free steps and the volume of each throttled stretch."""
    angles = np.outer(_HARMONICS, 2 * np.pi / steps_per_day * np.arange(len(served))).astype(np.float32)
    waves = np.vstack([np.ones(len(served)), np.cos(angles), np.sin(angles)])
    weight = np.sqrt(ends - starts)
    terms = np.hstack([waves[:, free], sums(waves, starts, ends) / weight])
    seen = np.concatenate([served[free], sums(served, starts, ends) / weight])
    roughness = np.concatenate([[0], _HARMONICS**4, _HARMONICS**4]) * 2e-4 * len(served)
    shape: Numbers = np.linalg.solve(terms @ terms.T + np.diag(roughness), terms @ seen) @ waves
    return shape
