"""The wall clock. People and most jobs keep to it when daylight saving starts or ends; some jobs keep to UTC."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from models.forecast.quantiles import DAY, WEEK, Flags, Floats, Indices, mean

HOUR = timedelta(hours=1)


def weekends(first_hours: Indices) -> Flags:
    """(series, WEEK), for weeks that start at these hours after Monday midnight."""
    resting: Flags = (first_hours[:, None] + np.arange(WEEK)) % WEEK >= 5 * DAY
    return resting


@dataclass(frozen=True, eq=False)
class WallClock:
    """Moves hours to and from a grid on which every day has 24 of them."""

    start: datetime  # of the grid, as a wall clock shows it
    behind: Indices  # for each hour of history, how far the wall clock was ahead of the grid
    ahead: Indices  # the same, for each hour of the forecast

    @classmethod
    def of(cls, start: datetime, zone: tzinfo, hours: int, horizon: int) -> "WallClock":
        utc = start.astimezone(UTC)
        offsets = [(utc + hour * HOUR).astimezone(zone).utcoffset() or timedelta() for hour in range(hours + horizon)]
        # It takes a day to see which clock a series keeps to. Until then, a change counts as still to come.
        settled = offsets[max(hours - DAY, 0)]
        shifts = np.array([round((offset - settled) / HOUR) for offset in offsets])
        return cls(utc + settled, shifts[:hours], shifts[hours:])

    @property
    def next_hour(self) -> int:
        """The hour of the week at which the forecast starts."""
        return (self.start.weekday() * DAY + self.start.hour + len(self.behind)) % WEEK

    def to_grid(self, peaks: Floats) -> Floats:
        """A copy, in which each series stands by the clock that it keeps to."""
        if not self.behind.any():
            return peaks.copy()
        slots = np.arange(len(self.behind)) + self.behind
        inside = (slots >= 0) & (slots < len(slots))
        local = np.full_like(peaks, np.nan)
        local[:, slots[inside]] = peaks[:, inside]
        if len(changed := np.flatnonzero(self.behind[:-DAY])):
            change = int(changed[-1]) + 1
            keeps_utc = _break_in_habit(peaks, change) < 0.8 * _break_in_habit(local, change)
            local[keeps_utc] = peaks[keeps_utc]
        return local

    def from_grid(self, made: Floats) -> Floats:
        """The forecast's hours, from (levels, series, whole weeks).

        Nobody knows which clock a job will keep to after a coming change, so the upper levels cover both.
        """
        by_utc = made[..., : len(self.ahead)]
        if not self.ahead.any():
            return by_utc
        local = made.take(np.arange(len(self.ahead)) + self.ahead, axis=-1, mode="wrap")
        np.maximum(local[1:], by_utc[1:], out=local[1:], where=by_utc[0] > 1.5 * local[1])
        return local


def _break_in_habit(peaks: Floats, change: int) -> Floats:
    """How much the shape of the day differs between the weeks on either side of this hour."""
    width = min(change, peaks.shape[1] - change, WEEK) // DAY * DAY
    sides = np.sqrt(peaks[:, change - width : change + width]).reshape(len(peaks), 2, width // DAY, DAY)
    before, after = mean(sides.transpose(1, 0, 3, 2))
    difference: Floats = (after - before).std(axis=1)
    return difference
