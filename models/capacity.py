"""Estimates of what a cluster can carry, for when nobody has said."""

from typing import NamedTuple

import numpy as np

from models.series import Flags, Numbers, stretches, zeroed
from models.thresholds import FULL, HIGH_LOAD

_LEAST_SPREAD = 0.2  # of the mean total


class Estimate(NamedTuple):
    rate: float
    low: float
    high: float


class Onset(NamedTuple):
    """Strain begins somewhere between two totals."""

    calm: float
    strained: float
    explains: int  # strained steps at or above `strained`, less the calm ones


def from_load(total: Numbers, load: Numbers) -> Estimate | None:
    """The total at which load reaches 80%, by a robust line through the busier steps.

    Steps with the gauge at its end are left out. The line need not start at zero, since brokers have other work too.
    """
    usable = (total > 0) & (load > 0.1) & (load < 0.98)
    if usable.sum() < 12:
        return None
    from sklearn.linear_model import HuberRegressor  # slow to import, and most files have no load

    busier = usable & (total >= np.median(total[usable]))
    scale = float(total[busier].mean())
    totals, loads = total[busier] / scale, load[busier]
    # Totals that hardly vary show no slope, so the line is then taken to start at zero.
    has_spread = np.ptp(np.quantile(totals, (0.05, 0.95))) > _LEAST_SPREAD
    line = HuberRegressor(fit_intercept=bool(has_spread), alpha=0).fit(totals[:, None], loads)
    if (slope := float(line.coef_[0])) <= 0:
        return None
    low, rate, high = scale * np.quantile(totals + (HIGH_LOAD - loads) / slope, (0.05, 0.5, 0.95))
    carried = total[usable & (load < HIGH_LOAD)]
    proven = float(np.quantile(carried, 0.995)) if len(carried) else 0.0
    return Estimate(max(float(rate), proven), max(float(low), 0), max(float(high), proven)) if rate > 0 else None


def onset(total: Numbers, strained: Flags) -> Onset:
    """The total that best parts strained steps from calm ones."""
    known = np.flatnonzero(total > 0)
    order = known[np.argsort(-total[known], kind="stable")]
    if not len(order):
        return Onset(0, 0, 0)
    gain = np.cumsum(np.where(strained[order], 1, -1))
    gain[:-1][np.diff(total[order]) == 0] = 0  # equal totals cannot be parted
    best = int(gain.argmax())
    return Onset(float(total[order[min(best + 1, len(order) - 1)]]), float(total[order[best]]), int(gain[best]))


def from_ceiling(
    total: Numbers, served: Numbers, steps_per_hour: float, set_by_caps: Flags, stated: float | None = None
) -> Estimate | None:
    """A level at which the total piles up while tenants give way to each other.

    A job that runs at its own top speed makes a plateau too, but takes nothing from anyone.
    To overrule a `stated` capacity, the level must be too low to count as full, and tenants must have dipped there
    repeatedly.
    """
    least = max(round(steps_per_hour), 4)
    known = np.sort(total[total > 0])
    if len(known) < 10 * least:
        return None
    top = known[-(least // 2)]
    at_top = total > 0.93 * top
    level = float(np.median(total[at_top]))
    just_below = np.sum((total > 0.86 * top) & ~at_top)
    if at_top.sum() < least or at_top.mean() > 0.5 or known[-1] > 1.1 * level or just_below > at_top.sum():
        return None
    if stated and (level >= FULL * stated or len(stretches(at_top, gap=least)[0]) < 3):
        return None
    # Loans hold the total still on purpose, which says nothing of the cluster.
    is_held_still = not stated and _tenants_trade_places(served, at_top & ~set_by_caps)
    if not (is_held_still or _others_dip(served, at_top, steps_per_hour)):
        return None
    low, high = np.quantile(total[at_top], (0.05, 0.95))
    return Estimate(level, float(low), float(high))


def _others_dip(served: Numbers, at_top: Flags, steps_per_hour: float) -> bool:
    """Whether most tenants send less at the top than just before it."""
    starts, ends = stretches(at_top, gap=2)
    reach = max(round(steps_per_hour / 2), 1)
    starts = starts[(starts > reach) & (ends - starts >= 2)]
    before = zeroed(served[:, (starts[:, None] - 2 - np.arange(reach)).ravel()]).sum(axis=1) / reach
    during = zeroed(served[:, (starts[:, None] + np.arange(2)).ravel()]).sum(axis=1) / 2
    others = (before > 0) & (during < 1.5 * before)
    return bool(
        others.any() and np.mean(during[others] < 0.9 * before[others]) > 0.6 and during.sum() > 1.1 * before.sum()
    )


def _tenants_trade_places(served: Numbers, at_top: Flags) -> bool:
    """Whether the total holds much stiller than its parts, which independent tenants cannot bring about."""
    if len(stretches(at_top, gap=2)[0]) < 3:
        return False
    parts = zeroed(served[:, at_top])
    return bool(parts.sum(axis=0).var() < 0.1 * parts.var(axis=1).sum())
