"""Steady growth of the daily peak, with an interval.

A cheap test over all series picks those that rise week after week. Only they get a statsmodels fit, so a cluster
on which nothing grows never pays for importing it.
"""

from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import NDArray

LEAST_DAYS = 14  # two of each weekday
LONGEST_DAYS = 56  # older growth says little of today's
CONFIDENCE = 0.9


@dataclass(frozen=True, slots=True)
class Growth:
    """A straight line through the peaks of the busiest day of the week."""

    level: float  # where the history ends
    per_day: float
    slowest: float  # `slowest` and `fastest` bound `per_day`
    fastest: float

    def days_until(self, limit: float) -> tuple[float, float, float]:
        """The earliest, expected and latest number of days. Infinity is never."""
        room = max(limit - self.level, 0)
        earliest, expected, latest = (room / r if r > 0 else inf for r in (self.fastest, self.per_day, self.slowest))
        return earliest, expected, latest


def growing(peaks: NDArray[np.float32], limits: NDArray[np.floating], within_days: float) -> dict[int, Growth]:
    """By row of hourly `peaks`: the series that grow steadily and are expected at their limit within this time."""
    daily = _daily_peaks(peaks)
    if daily.shape[1] < LEAST_DAYS:
        return {}
    gains = daily[:, 7:] - daily[:, :-7]
    pairs = np.isfinite(gains).sum(axis=1)
    rising = (pairs >= 7) & ((gains > 0).sum(axis=1) >= 0.7 * pairs)
    pace = np.nansum(gains, axis=1) / np.maximum(pairs, 1) / 7
    near = np.fmax.reduce(daily[:, -7:], axis=1) + 2 * pace * within_days >= limits
    fits = {int(row): _fit(daily[row]) for row in np.flatnonzero(rising & near)}
    return {row: fit for row, fit in fits.items() if fit and fit.days_until(limits[row])[1] <= within_days}


def _daily_peaks(peaks: NDArray[np.float32]) -> NDArray[np.float32]:
    """Days are counted back from the end. One that is half unknown may have missed its peak, so it is unknown."""
    days = min(peaks.shape[1] // 24, LONGEST_DAYS)
    hours = peaks[:, peaks.shape[1] - 24 * days :].reshape(len(peaks), days, 24)
    return np.where(np.isnan(hours).sum(axis=2) < 12, np.fmax.reduce(hours, axis=2), np.nan)


def _fit(daily: NDArray[np.float32]) -> Growth | None:
    from statsmodels.regression.linear_model import OLS

    known = np.flatnonzero(np.isfinite(daily))
    weekdays = known[:, None] % 7 == np.unique(known % 7)
    fit = OLS(daily[known].astype(float), np.column_stack([known - len(daily), weekdays])).fit()
    slowest, fastest = fit.conf_int(1 - CONFIDENCE)[0]
    return Growth(float(fit.params[1:].max()), float(fit.params[0]), slowest, fastest) if slowest > 0 else None
