"""Jobs that run at the turn of the month. Two runs at the same hour make a habit."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from models.forecast.quantiles import DAY, Flags, Floats, Indices, quantiles

STANDS_OUT = 1.5  # times the peak of a busy ordinary day
MARGIN: Floats = np.array([1, 1.1, 1.15, 1.3], np.float32)  # two or three runs show little of their spread


@dataclass(frozen=True, eq=False)
class MonthlyJobs:
    """The series that run on one kind of day, such as the last of the month."""

    rows: Indices
    ran: Indices  # (runs, DAY): the hours of those days in the history
    due: Indices  # (runs, DAY): the same, counted from the end of the history
    running: Flags  # (rows, DAY)
    peaks: Floats  # (levels, rows, DAY)

    def hide(self, history: Floats) -> None:
        """So that a run is not taken for a weekly habit or a new level."""
        rows, hours = np.nonzero(self.running)
        history[self.rows[rows], self.ran[:, hours]] = np.nan

    def add(self, made: Floats) -> None:
        for day in self.due:
            rows, hours = np.nonzero(self.running & (day >= 0) & (day < made.shape[-1]))
            cells = np.s_[:, self.rows[rows], day[hours]]
            made[cells] = np.fmax(made[cells], self.peaks[:, rows, hours])


def monthly_jobs(peaks: Floats, start: datetime, horizon: int) -> list[MonthlyJobs]:
    """In (series, hours) from `start`, which is read as a wall clock."""
    hours = peaks.shape[1]
    midnights = np.arange(-start.hour % DAY, hours + horizon, DAY)
    whole = int((midnights + DAY <= hours).sum())
    if whole <= 28:
        return []
    days = peaks[:, midnights[0] :][:, : whole * DAY].reshape(len(peaks), whole, DAY)
    daily = np.fmax.reduce(days, axis=2)
    busy = quantiles(daily, np.array([0.8], np.float32))[0]
    found = []
    for chosen in _turns_of_month(np.datetime64(start.date()) + (midnights + start.hour) // DAY):
        ran, due = chosen[chosen < whole][-3:], chosen[chosen >= whole]
        if len(ran) < 2:
            continue
        # A weekly job can fall on two month ends in a row, so a run must also stand out from its own weekday.
        ordinary = np.fmax(busy[:, None], daily[:, np.where(ran >= 7, ran - 7, ran + 7)])
        high = days[:, ran] > STANDS_OUT * ordinary[..., None]
        rows = np.flatnonzero(high.all(axis=1).any(axis=1))
        if len(rows):
            runs = quantiles(days[rows][:, ran].transpose(0, 2, 1)) * MARGIN[:, None, None]
            past, coming = (midnights[index, None] + np.arange(DAY) for index in (ran, due))
            found.append(MonthlyJobs(rows, past, coming - hours, high[rows].any(axis=1), runs))
    return found


def _turns_of_month(dates: NDArray[np.datetime64]) -> list[Indices]:
    """Which dates are the first, second or third from either end of a month, or its first or last working day."""
    first = dates.astype("datetime64[M]").astype(dates.dtype)
    last = (dates.astype("datetime64[M]") + 1).astype(dates.dtype) - 1
    kinds = [first + days for days in range(3)] + [last - days for days in range(3)]
    kinds += [np.busday_offset(first, 0, roll="forward"), np.busday_offset(last, 0, roll="backward")]
    return [np.flatnonzero(dates == kind) for kind in kinds]
