"""Steady growth of the daily peak, with an interval.

A cheap test over all series picks those that rise week after week. Only they get a statsmodels fit, so a cluster
on which nothing grows never pays for importing it.
"""

from dataclasses import dataclass
from math import inf, log

import numpy as np

from models.forecast.quantiles import DAY, Floats, mean, median
from models.series import Numbers

LEAST_DAYS = 14  # two of each weekday
LONGEST_DAYS = 56  # older growth says little of today's
CONFIDENCE = 0.9
LEAST_ERRORS = 3.5  # standard errors above no growth: among 10,000 flat tenants, a laxer test finds hundreds


@dataclass(frozen=True, slots=True)
class Growth:
    """A straight line through the peaks of the busiest day of the week."""

    level: float  # where the history ends
    per_day: float
    slowest: float  # `slowest` and `fastest` bound `per_day`
    fastest: float
    days: int  # of history behind it

    def days_until(self, limit: float) -> tuple[float, float, float]:
        """The earliest, expected and latest number of days. Infinity is never.

        A few weeks cannot tell a line from compound growth, so the earliest assumes that it compounds.
        """
        if limit <= self.level:
            return 0, 0, 0
        # The line is surest in the middle of the history, so the slower and faster lines turn about that point.
        half = self.days / 2
        midway = self.level - self.per_day * half
        compounding = self.fastest / max(midway, self.level / 2)
        earliest = max(log(limit / (midway + self.fastest * half)) / compounding, 0)
        latest = (limit - midway) / self.slowest - half if self.slowest > 0 else inf
        return earliest, (limit - self.level) / self.per_day, latest


def growing(peaks: Floats, limits: Numbers, within_days: float) -> dict[int, Growth]:
    """By row of hourly `peaks`: the series that grow steadily and are expected at their limit within this time."""
    daily = _daily_peaks(peaks)
    if not len(daily) or daily.shape[1] < LEAST_DAYS:
        return {}
    daily, pace = _without_outliers(daily)
    gains = daily[:, 7:] - daily[:, :-7]
    pairs = np.isfinite(gains).sum(axis=1)
    rising = (pairs >= 7) & ((gains > 0).sum(axis=1) >= 0.65 * pairs) & (pace > 0)
    near = np.fmax.reduce(daily[:, -14:], axis=1) + 2 * pace * (within_days + 14) >= limits
    fits = {int(row): _fit(daily[row], pace[row]) for row in np.flatnonzero(rising & near)}
    return {row: fit for row, fit in fits.items() if fit and fit.days_until(limits[row])[1] <= within_days}


def growth_of(peaks: Floats) -> Growth | None:
    """Of one series, if it grows steadily."""
    return growing(peaks[None], np.zeros(1), 0).get(0)


def _daily_peaks(peaks: Floats) -> Floats:
    """Whole weeks, counted back from the end. A day that is half unknown may have missed its peak, so it is unknown."""
    days = min(peaks.shape[1] // DAY, LONGEST_DAYS) // 7 * 7
    hours = peaks[:, peaks.shape[1] - DAY * days :].reshape(len(peaks), days, DAY)
    return np.where(np.isnan(hours).sum(axis=2) < DAY / 2, np.fmax.reduce(hours, axis=2), np.nan)


def _without_outliers(daily: Floats) -> tuple[Floats, Floats]:
    """With the days far off a robust line unknown, and that line's gain in a day."""
    pace = median(daily[:, 7:] - daily[:, :-7]) / np.float32(7)
    level = (daily - pace[:, None] * np.arange(daily.shape[1])).astype(np.float32).reshape(len(daily), -1, 7)
    strays = np.abs(level - median(level.transpose(0, 2, 1))[:, None]).reshape(daily.shape)
    far = strays > np.maximum(8 * median(strays), mean(daily) / 4)[:, None]
    return np.where(far, np.nan, daily), pace


def _fit(daily: Floats, pace: float) -> Growth | None:
    from statsmodels.regression.linear_model import OLS

    days = np.flatnonzero(np.isfinite(daily))
    peaks = daily[days].astype(float)
    weekdays = (days[:, None] % 7 == np.unique(days % 7)).astype(float)
    # A quiet weekday gains less than the busiest, in proportion.
    usual = np.maximum((peaks - pace * (days - days.mean())) @ weekdays / weekdays.sum(axis=0), 1e-9)
    share = weekdays @ usual / usual.max()
    fit = OLS(peaks, np.column_stack([(days + 0.5 - len(daily)) * share, weekdays])).fit()
    per_day, level = float(fit.params[0]), float(fit.params[1:].max())
    # Busy days come in runs, so there are fewer independent days than the fit believes.
    carried = np.clip(fit.resid[1:] @ fit.resid[:-1] / max(fit.ssr, 1e-30), 0, 0.8)
    doubt = float(np.sqrt((1 + carried) / (1 - carried)))
    if per_day <= LEAST_ERRORS * doubt * fit.bse[0] or _loss_of_best_step(peaks, weekdays, share) < 0.7 * fit.ssr:
        return None
    margin = doubt * (per_day - float(fit.conf_int(1 - CONFIDENCE)[0, 0]))
    return Growth(level, per_day, per_day - margin, per_day + margin, len(daily))


def _loss_of_best_step(peaks: Numbers, weekdays: Numbers, share: Numbers) -> float:
    """The squared error if the peak moved once and then stayed, which is no growth."""
    columns = np.column_stack([peaks, np.tri(len(peaks), k=-1) * share[:, None]])
    columns -= weekdays @ (weekdays.T @ columns / weekdays.sum(axis=0)[:, None])
    moved, steps = columns[:, 0], columns[:, 1:]
    return float(moved @ moved - ((moved @ steps) ** 2 / np.maximum((steps**2).sum(axis=0), 1e-9)).max())
