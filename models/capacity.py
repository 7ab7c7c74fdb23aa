"""Estimates of what a cluster can carry, for when nobody has said."""

from typing import NamedTuple

import numpy as np

from models.series import Flags, Numbers, stretches, zeroed

HIGH_LOAD = 0.8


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
    """The total at which load reaches 80%, in proportion to the busiest steps in which the gauge was not at its end."""
    usable = (total > 0) & (load > 0.1) & (load < 0.98)
    if usable.sum() < 12:
        return None
    busiest = usable & (total >= np.quantile(total[usable], 0.9))
    low, rate, high = np.quantile(HIGH_LOAD * total[busiest] / load[busiest], (0.05, 0.5, 0.95))
    carried = total[usable & (load < HIGH_LOAD)]
    proven = float(np.quantile(carried, 0.995)) if len(carried) else 0.0
    return Estimate(max(float(rate), proven), float(low), max(float(high), proven))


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
    total: Numbers, served: Numbers, steps_per_hour: float, stated: float | None = None
) -> Estimate | None:
    """A level at which the total piles up while tenants give way to each other.

    A job that runs at its own top speed makes a plateau too, but takes nothing from anyone.
    To overrule a `stated` capacity, the level must be well below it, and tenants must have dipped there repeatedly.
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
    if stated and (level > 0.85 * stated or len(stretches(at_top, gap=least)[0]) < 3):
        return None
    if not (_others_dip(served, at_top, steps_per_hour) or (not stated and _tenants_trade_places(served, at_top))):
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
