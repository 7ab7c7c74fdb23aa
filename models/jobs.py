"""Recognises a job's runs and its schedule from its traffic alone."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from models.series import Indices, Numbers, stretches, sums, zeroed

DAY_MINUTES = 1440
_FURTHEST_DRIFT = 180  # minutes


class Rhythm(StrEnum):
    DAILY = "daily"
    WEEKLY = "weekly"
    IRREGULAR = "irregular"
    ONE_OFF = "one-off"


@dataclass(frozen=True, eq=False)
class Job:
    """Times are local. A week starts on Monday, which is day 0."""

    rhythm: Rhythm
    starts: Indices  # each run's first step
    ends: Indices
    volumes: Numbers  # of each run, above the level between runs
    speed: float  # above that level too
    clock: Indices  # each run's start, in minutes of the week
    start: int  # the usual one, in minutes of the day
    drifts: Indices  # minutes from `start`, for the runs that kept to the schedule
    days: tuple[int, ...]  # on which it starts

    @property
    def is_scheduled(self) -> bool:
        return self.rhythm in (Rhythm.DAILY, Rhythm.WEEKLY)

    @property
    def volume(self) -> float:
        return float(np.median(self.volumes))


def recognise(demand: Numbers, usual: float, peak: float, local_minutes: Indices, step_seconds: float) -> Job | None:
    """The runs in which one tenant rises from `usual` towards `peak`. `local_minutes` counts from some Monday."""
    above = zeroed(demand - usual)
    starts, ends = stretches(above > 0.1 * max(peak - usual, 0), gap=round(1800 / step_seconds))
    if not len(starts):
        return None
    volumes = sums(above, starts, ends) * step_seconds
    main = volumes >= 0.2 * np.sort(volumes)[-min(3, len(volumes))]  # the rest are blips
    starts, ends, volumes = starts[main], ends[main], volumes[main]
    speed = float(min(np.maximum.reduceat(above, starts).max(), max(peak - usual, 0)))

    minutes = local_minutes[starts]
    start = usual_time(minutes)
    drifts = around(minutes - start)
    punctual = np.abs(drifts) <= _FURTHEST_DRIFT
    dates = np.unique((minutes - drifts)[punctual] // DAY_MINUTES)
    weeks = len(demand) * step_seconds / (7 * 86400)
    rhythm, days = _rhythm(dates, len(starts), weeks)
    return Job(rhythm, starts, ends, volumes, speed, minutes % (7 * DAY_MINUTES), start, drifts[punctual], days)


def around(minutes: Indices) -> Indices:
    """A difference between two times of day, the short way round the clock."""
    return (minutes + DAY_MINUTES // 2) % DAY_MINUTES - DAY_MINUTES // 2


def usual_time(minutes: Indices) -> int:
    centre = round(np.angle(np.exp(2j * np.pi * minutes / DAY_MINUTES).sum()) * DAY_MINUTES / (2 * np.pi))
    return int(centre + np.sort(around(minutes - centre))[len(minutes) // 2]) % DAY_MINUTES


def _rhythm(dates: Indices, runs: int, weeks: float) -> tuple[Rhythm, tuple[int, ...]]:
    every_day = tuple(range(7))
    by_weekday = np.bincount(dates % 7, minlength=7)
    regular = np.flatnonzero(by_weekday >= max(2, round(weeks / 2)))
    if len(dates) >= 0.75 * runs:
        if 0 < len(regular) < 6 and by_weekday[regular].sum() >= max(0.85 * len(dates), min(3, int(weeks))):
            return Rhythm.WEEKLY, tuple(regular.tolist())
        if len(dates) >= max(3, 2 * weeks) or (len(dates) >= 3 and np.ptp(dates) <= len(dates)):
            return Rhythm.DAILY, every_day
    return (Rhythm.IRREGULAR if runs > 2 else Rhythm.ONE_OFF), every_day
