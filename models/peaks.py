"""Tells a tenant's ordinary peak from its one-offs."""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np

from models.series import Flags, Numbers, Ranked

_STANDS_OUT = 1.5
_FAR_OUT = 2.5


def daily_peaks(hourly: Numbers) -> Numbers:
    """Days are counted back from the end."""
    padded = np.pad(hourly, ((0, 0), (-hourly.shape[1] % 24, 0)), constant_values=np.nan)
    peaks: Numbers = np.fmax.reduce(padded.reshape(len(hourly), -1, 24), axis=2)
    return peaks


def ordinary_peaks(hourly: Numbers, suspect: Flags, may_have_grown: Flags) -> Numbers:
    """The highest day that is not far above what recurs. A quota or a full cluster makes a `suspect`'s look smaller.

    What recurs is the third highest day, which a weekly peak reaches and a runaway with one relapse does not.
    A new level that has held for a whole day is ordinary at once.
    """
    daily = daily_peaks(hourly)
    days = Ranked(daily)
    nth = np.where(days.known >= 21, 3, np.where(days.known >= 3, 2, 1))
    # Days are also cut at noon, so that a runaway across midnight counts once.
    shifted = Ranked(daily_peaks(np.pad(hourly, ((0, 0), (0, 12)), constant_values=np.nan)))
    recurring = np.minimum(days.highest(nth), shifted.highest(nth))
    limit = recurring * np.where(suspect, _STANDS_OUT, _FAR_OUT)
    level, lately = Ranked(hourly).quantile(0.25), Ranked(hourly[:, -24:]).quantile(0.25)
    grown = may_have_grown & (lately > _STANDS_OUT * level)
    limit = np.where(grown, np.maximum(limit, 4 * lately), limit)
    peaks: Numbers = np.max(daily, axis=1, where=daily <= limit[:, None], initial=0).astype(np.float64)
    return peaks


def month_end_peaks(daily: Numbers, dates: Sequence[date]) -> Numbers:
    """The peak that the last two month ends both reached, if it stands out from other days. Otherwise zero."""
    shifted = [day + timedelta(days=4) for day in dates]  # the last four days of a month and the first three
    months = np.array([12 * day.year + day.month if day.day <= 7 else 0 for day in shifted])
    whole = [month for month in np.unique(months[months > 0]) if np.sum(months == month) == 7]
    if len(whole) < 2:
        return np.zeros(len(daily))
    reached = np.min([np.fmax.reduce(daily[:, months == month], axis=1, initial=0) for month in whole[-2:]], axis=0)
    return np.where(reached > _STANDS_OUT * Ranked(daily[:, months == 0]).highest(2), reached, 0)
