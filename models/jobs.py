"""Recognises a job's runs and its schedule from its traffic alone."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from models.series import Flags, Indices, Numbers, stretches, sums, zeroed

DAY_MINUTES = 1440
_FURTHEST_DRIFT = 180  # minutes
_PAUSE = 30  # minutes: a shorter one is part of a run, unless it comes like clockwork


class Rhythm(StrEnum):
    DAILY = "daily"
    WEEKLY = "weekly"
    FORTNIGHTLY = "fortnightly"
    IRREGULAR = "irregular"
    ONE_OFF = "one-off"


@dataclass(frozen=True, eq=False)
class Job:
    """Times are local. A week starts on Monday, which is day 0."""

    rhythm: Rhythm
    starts: Indices  # each run's first step
    ends: Indices
    lasted: Indices  # the steps that each run was seen to take, held back or not
    volumes: Numbers  # of each run, above the level between runs
    speed: float  # above that level too
    clock: Indices  # each run's start, in minutes of the week
    start: int  # the usual one, in minutes of the day
    drifts: Indices  # minutes from `start`, for the runs that kept to the schedule
    days: tuple[int, ...]  # on which it starts
    every: float | None  # minutes between runs, if they come like clockwork several times a day
    repeats_daily: bool  # nearly every run starts when one did the day before

    @property
    def is_scheduled(self) -> bool:
        return self.rhythm in (Rhythm.DAILY, Rhythm.WEEKLY, Rhythm.FORTNIGHTLY)

    @property
    def has_clear_schedule(self) -> bool:
        """Daily or weekly, like clockwork, or at a few fixed times of day."""
        return self.is_scheduled or self.every is not None or self.repeats_daily

    @property
    def volume(self) -> float:
        return float(np.median(self.volumes))

    @property
    def large_volume(self) -> float:
        """What windows and deadlines are planned for."""
        return 1.1 * float(np.quantile(self.volumes, 0.95))


def recognise(
    demand: Numbers, served: Numbers, usual: float, peak: float, local_minutes: Indices, step_seconds: float
) -> Job | None:
    """The runs in which one tenant rises from `usual` towards `peak`. `local_minutes` counts from some Monday."""
    above = zeroed(demand - usual)
    least = 0.1 * max(peak - usual, 0)
    starts, ends = stretches(above > least)
    every = period(local_minutes[starts])
    if every is None:
        starts, ends = stretches(above > least, gap=round(60 * _PAUSE / step_seconds))
    if not len(starts):
        return None
    volumes = sums(above, starts, ends) * step_seconds
    main = volumes >= 0.2 * np.sort(volumes)[-min(3, len(volumes))]  # the rest are blips
    starts, ends, volumes = starts[main], ends[main], volumes[main]
    first = _first_on_schedule(local_minutes[starts])
    starts, ends, volumes = starts[first:], ends[first:], volumes[first:]
    speed = float(min(np.maximum.reduceat(above, starts).max(), max(peak - usual, 0)))

    minutes = local_minutes[starts]
    start = usual_time(minutes)
    drifts = around(minutes - start)
    punctual = is_punctual(minutes)
    dates = np.unique((minutes - drifts)[punctual] // DAY_MINUTES)
    weeks = (len(demand) - (starts[0] if first else 0)) * step_seconds / (7 * 86400)
    rhythm, days = _rhythm(dates, drifts, weeks)
    rests = np.append(np.flatnonzero(~(served - usual > least / 5)), len(served))
    lasted = np.minimum(rests[np.searchsorted(rests, ends)], np.append(starts[1:], len(served))) - starts
    clock = minutes % (7 * DAY_MINUTES)
    return Job(
        rhythm,
        starts,
        ends,
        lasted,
        volumes,
        speed,
        clock,
        start,
        drifts[punctual],
        days,
        every,
        _repeats_daily(minutes),
    )


def period(minutes: Indices) -> float | None:
    """The minutes between these moments, if they come like clockwork, several times a day and for days."""
    if len(minutes) < 6 or minutes[-1] - minutes[0] < 2 * DAY_MINUTES:
        return None
    gaps = np.diff(minutes)
    usual = float(np.sort(gaps)[len(gaps) // 2])
    regular = gaps[np.abs(gaps - usual) <= 0.2 * usual]
    is_clockwork = len(regular) >= 0.75 * len(gaps) and regular.sum() >= gaps.sum() / 2
    return usual if is_clockwork and usual <= DAY_MINUTES / 2 else None


def around(minutes: Indices) -> Indices:
    """A difference between two times of day, the short way round the clock."""
    return (minutes + DAY_MINUTES // 2) % DAY_MINUTES - DAY_MINUTES // 2


def usual_time(minutes: Indices) -> int:
    centre = round(np.angle(np.exp(2j * np.pi * minutes / DAY_MINUTES).sum()) * DAY_MINUTES / (2 * np.pi))
    return int(centre + np.sort(around(minutes - centre))[len(minutes) // 2]) % DAY_MINUTES


def is_punctual(minutes: Indices) -> Flags:
    return np.abs(around(minutes - usual_time(minutes))) <= _FURTHEST_DRIFT


def _repeats_daily(minutes: Indices) -> bool:
    later = minutes[minutes > minutes[0] + DAY_MINUTES - _PAUSE] - DAY_MINUTES
    nearest = minutes[np.minimum(np.searchsorted(minutes, later - _PAUSE), len(minutes) - 1)]
    return len(later) > 2 and bool(np.mean(np.abs(nearest - later) <= _PAUSE) >= 0.9)


def _first_on_schedule(minutes: Indices) -> int:
    """The first run since the job was moved to another time of day, once three have kept to that. Otherwise 0."""
    drifts = np.abs(around(minutes - minutes[-1]))
    first = int(np.max(np.flatnonzero(drifts > 60), initial=-1)) + 1
    if min(first, len(minutes) - first) < 3 or is_punctual(minutes[:first]).mean() < 0.75:
        return 0
    return first if np.median(drifts[:first]) > _FURTHEST_DRIFT else 0


def _rhythm(dates: Indices, drifts: Indices, weeks: float) -> tuple[Rhythm, tuple[int, ...]]:
    every_day, runs = tuple(range(7)), len(drifts)
    if runs == len(dates) >= 2 and (np.diff(dates) == 14).all() and np.ptp(drifts) <= 60:
        return Rhythm.FORTNIGHTLY, (int(dates[0] % 7),)
    by_weekday = np.bincount(dates % 7, minlength=7)
    regular = np.flatnonzero(by_weekday >= max(2, round(weeks / 2)))
    if len(dates) >= 0.75 * runs:
        if 0 < len(regular) < 6 and by_weekday[regular].sum() >= max(0.85 * len(dates), min(3, int(weeks))):
            return Rhythm.WEEKLY, tuple(regular.tolist())
        if len(dates) >= max(3, 2 * weeks) or (len(dates) >= 3 and np.ptp(dates) <= len(dates)):
            return Rhythm.DAILY, every_day
    return (Rhythm.IRREGULAR if runs > 2 else Rhythm.ONE_OFF), every_day
