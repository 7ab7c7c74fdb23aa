"""One series as a sum that people can read: a trend, the shape of a day, the shape of a week, and the rest."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

import numpy as np

from models.forecast.breaks import spike_threshold
from models.forecast.calendar import WallClock
from models.forecast.candidates import WINDOW
from models.forecast.quantiles import DAY, WEEK, Floats, filled, mean, median

LEAST_HOURS = 2 * WEEK + DAY  # more than two cycles of the longer season


@dataclass(frozen=True, eq=False)
class Decomposition:
    trend: Floats  # for each of the newest hours
    daily: Floats  # (24,), from midnight on the wall clock: what each hour adds to the trend
    weekly: Floats  # (7,), from Monday: what each day adds to it
    unexplained: float  # the part of the variation that is none of these, 0 to 1


def decompose(peaks: Floats, start: datetime, zone: tzinfo) -> Decomposition | None:
    """Of the last four weeks of (hours,) peaks. None if too little is known, or nothing varies."""
    if np.isfinite(peaks[-WINDOW:]).sum() < LEAST_HOURS:
        return None
    clock = WallClock.of(start, zone, len(peaks), 0)
    hours = clock.to_grid(peaks[None])[0, -WINDOW:]
    whole = _complete(hours)
    if whole.min() == whole.max():
        return None
    from statsmodels.tsa.seasonal import MSTL

    # Windows far longer than the history, with no slope, keep each season the same from one cycle to the next.
    settings = {"seasonal_deg": 0, "low_pass_jump": 6, "trend_jump": 6}
    parts = MSTL(whole.astype(float), periods=(DAY, WEEK), windows=(101, 101), stl_kwargs=settings).fit()
    daily, weekly = np.roll(parts.seasonal[-WEEK:], clock.next_hour, axis=0).T.reshape(2, 7, DAY).astype(np.float32)
    return Decomposition(
        parts.trend.astype(np.float32),
        mean(daily.T),
        mean(weekly),
        float(min(parts.resid[np.isfinite(hours)].var() / whole.var(), 1)),
    )


def _complete(hours: Floats) -> Floats:
    """MSTL takes no gaps, so each gets the usual for its hour of the week. So does a one-off spike."""
    padded = np.pad(hours, (WINDOW - len(hours), 0), constant_values=np.nan)
    weeks = np.where(padded > spike_threshold(padded[None])[0], np.nan, padded).reshape(-1, WEEK)
    return filled(filled(weeks, median(weeks.T)), median(hours)).ravel()[-len(hours) :]
