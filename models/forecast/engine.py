"""The forecast from end to end: align the clocks, set monthly jobs aside, fit, predict, and widen what is thin."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

import numpy as np
from threadpoolctl import threadpool_limits

from models.forecast.calendar import WallClock
from models.forecast.candidates import WINDOW
from models.forecast.monthly import monthly_jobs
from models.forecast.quantiles import DAY, LEVELS, WEEK, Flags, Floats, median
from models.forecast.scoring import Score, score
from models.forecast.training import LEAST_HOURS, Past, fit

# Over the highest hour so far, after one day of history. After six hours it is twice as much.
THIN_MARGIN: Floats = np.array([0.25, 0.5, 1.5], np.float32)


@dataclass(frozen=True, eq=False)
class Forecast:
    quantiles: Floats  # (series, horizon, LEVELS); zero for a series of which nothing is known
    thin: Flags  # (series,): too little history, so the intervals are wide
    score: Score | None  # on the newest week, before it learned from that; None if there is too little to hold out


def forecast(peaks: Floats, start: datetime, zone: tzinfo, horizon: int) -> Forecast:
    """The `horizon` hours that follow `peaks`, which is (series, hours) from `start`, with NaN for unknown."""
    thin = np.isfinite(peaks[:, -WINDOW:]).sum(axis=1) < LEAST_HOURS
    if not peaks.size:
        return Forecast(np.zeros((len(peaks), horizon, len(LEVELS)), np.float32), thin, None)
    clock = WallClock.of(start, zone, peaks.shape[1], horizon)
    grid = clock.to_grid(peaks)
    hours = -(-horizon // WEEK) * WEEK
    monthly = monthly_jobs(grid, clock.start, hours)
    for jobs in monthly:
        jobs.hide(grid)

    past = Past(grid, clock.next_hour)
    active = np.flatnonzero(~thin & (grid[:, -WINDOW:] > 0).any(axis=1))
    made = np.zeros((len(LEVELS), len(peaks), hours), np.float32)
    # The matrices are small. On a busy machine, BLAS threads that wait for each other make this many times slower.
    with threadpool_limits(1, user_api="blas"):
        blend, held_out = fit(past, active)
        made[:, active] = past.predict(blend, active, 0, hours)
    made[:, thin] = _wide(peaks[thin])[..., None]
    for jobs in monthly:
        jobs.add(made)
    return Forecast(clock.from_grid(made).transpose(1, 2, 0), thin, held_out)


def backtest(peaks: Floats, start: datetime, zone: tzinfo, horizon: int, rows: list[int]) -> Score | None:
    """Forecasts the newest `horizon` hours from those before them, and scores these series."""
    past, actual = np.split(peaks, [-horizon], axis=1)
    made = forecast(past, start, zone, horizon).quantiles
    return score(made[rows].transpose(2, 0, 1), past[rows, -WINDOW:], actual[rows])


def _wide(peaks: Floats) -> Floats:
    """(levels, series), the same for every hour: a few hours show no seasons, and may have missed the busy ones."""
    known = np.clip(np.isfinite(peaks).sum(axis=1, dtype=np.float32), 1, LEAST_HOURS)
    upper = np.fmax.reduce(peaks, axis=1) * (1 + THIN_MARGIN[:, None] * np.sqrt(DAY / known))
    return np.nan_to_num(np.vstack([median(peaks), upper]))
