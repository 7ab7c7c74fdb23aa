"""Simple forecasts, each right for some kind of traffic. They work on logarithms, with NaN for unknown.

The past is always `WINDOW` hours long, so its first column and the forecast's are the same hour of the week.
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from models.forecast.quantiles import DAY, LEVELS, WEEK, Flags, Floats, filled, mean, median, quantiles

Kind = TypeVar("Kind", bound=np.generic)

WINDOW = 4 * WEEK
MOST_WEEKLY_RISE = 0.5  # above the highest hour so far, as a logarithm: about 65%


def candidates(past: Floats, weekend: Flags, hours: int) -> Floats:
    """(candidates, levels, series, hours), from (series, WINDOW) and the (series, WEEK) hours that are weekend.

    `hours` is whole days. A candidate that lacks the history it needs gives the usual for that kind of day.
    """
    usual = filled(by_kind_of_day(past, weekend), np.nan_to_num(_overall(past)))
    made = [
        usual,
        *_levels(past),
        *_seasons(past),
        *_profiles(past, usual[0]),
        *_trends(past, weekend, hours),
        *_repeats(past, hours),
        *_drifts(past, hours),
    ]
    stacked = np.empty((len(made), len(LEVELS), len(past), hours), np.float32)
    for slot, candidate in zip(stacked, made, strict=True):
        slot[:] = candidate if candidate.shape[-1] == 1 else _repeated(candidate, hours)
    np.copyto(stacked, stacked[0].copy(), where=np.isnan(stacked))
    highest = np.fmax.reduce(past, axis=1, initial=0)[:, None]
    np.minimum(stacked, highest + MOST_WEEKLY_RISE * max(hours / WEEK, 1), out=stacked)
    return np.maximum(stacked, 0, out=stacked)


def by_kind_of_day(past: Floats, weekend: Flags, levels: Floats = LEVELS) -> Floats:
    """Quantiles for each hour of the week, with working days pooled and weekend days pooled."""
    resting = _repeated(weekend, past.shape[1])
    work, rest = (quantiles(_folded(np.where(other, np.nan, past), DAY), levels) for other in (resting, ~resting))
    return np.where(weekend, _repeated(filled(rest, work), WEEK), _repeated(filled(work, rest), WEEK))


def cautious(past: Floats) -> Floats:
    """(levels, series, DAY), for a history too short to show how weeks differ: about the same hour on any day."""
    return np.nan_to_num(_with_tail(quantiles(_with_neighbours(_folded(past, DAY))), 3 * 7))


def _levels(past: Floats) -> Iterator[Floats]:
    """For traffic with no seasons."""
    for hours in (WINDOW, 3 * DAY, DAY):
        yield _overall(past[:, -hours:])


def _seasons(past: Floats) -> Iterator[Floats]:
    """For jobs: the same hour on other days or weeks, and with its neighbours for a job that starts late."""
    days = _folded(past, DAY)
    for samples in (days[..., -7:], _with_neighbours(days[..., -14:]), _with_neighbours(_folded(past, WEEK))):
        yield _with_tail(quantiles(samples), samples.shape[-1])
    highest = np.fmax.reduce(past.reshape(len(past), -1, WEEK), axis=1)
    yield _with_tail(np.stack([_median_week(past), highest, highest, highest]), WINDOW // WEEK)


def _profiles(past: Floats, usual: Floats) -> Iterator[Floats]:
    """For services: a typical day or week, moved and spread by how the latest hours differed from it."""
    yield _around(median(_folded(past[:, -2 * WEEK :], DAY)), past[:, -WEEK:])
    yield usual + _overall(past[:, -DAY:] - usual[:, -DAY:])
    yield _around(_blurred((usual + filled(_median_week(past), usual)) / 2), past)


def _trends(past: Floats, weekend: Flags, hours: int) -> Iterator[Floats]:
    """For steady growth: a typical week, on a slope that the gains from week to week give."""
    slope = np.nan_to_num(median(past[:, WEEK:] - past[:, :-WEEK]))[:, None] / WEEK
    level = np.subtract(past, slope * np.arange(-WINDOW, 0, dtype=np.float32), dtype=np.float32)
    rise = np.multiply(slope, np.arange(hours), dtype=np.float32)
    yield _repeated(_around(by_kind_of_day(level, weekend, LEVELS[:1])[0], level[:, -2 * WEEK :]), hours) + rise
    week = _median_week(level)
    # Four weeks lie closer to their own median than a fifth will.
    yield _repeated(week, hours) + rise + np.float32(1.3) * _spread(level - _repeated(week, WINDOW))


def _repeats(past: Floats, hours: int) -> Iterator[Floats]:
    """For a week with a shape all its own: last week again, as it was and at the level of the last two days."""
    gains = past[:, WEEK:] - past[:, :-WEEK]
    again = past[:, -WEEK:] + _spread(gains[:, -2 * WEEK :])
    yield again
    # Only the part of the latest gain that came in earlier weeks too is expected in every week to come.
    latest, lasting = median(gains[:, -2 * DAY :])[:, None], median(gains)[:, None]
    yield _repeated(again + latest, hours) + lasting * (np.arange(hours, dtype=np.float32) // WEEK)


def _drifts(past: Floats, hours: int) -> Iterator[Floats]:
    """For very smooth traffic: the latest days again, changing as they did in the last week."""
    gains = past[:, -WEEK:] - past[:, -WEEK - DAY : -DAY]
    days_ahead = np.arange(hours, dtype=np.float32) // DAY + 1
    drift, spread = mean(gains)[:, None], _spread(gains)
    yield _repeated(past[:, -DAY:], hours) + drift * days_ahead + spread * days_ahead**0.4
    drift = (drift + _blurred(mean(_folded(gains, DAY)))) / 2
    third, second, last = (past[:, WINDOW - age * DAY :][:, :DAY] + (age - 1) * drift for age in (3, 2, 1))
    day = (third + 2 * second + 4 * last) / 7
    yield _repeated(day, hours) + _repeated(drift, hours) * days_ahead + 0.8 * spread * days_ahead**0.3


def _median_week(past: Floats) -> Floats:
    """The median of up to four values is their mean without the extremes, which is far quicker than sorting."""
    weeks = past.reshape(len(past), -1, WEEK)
    known = ~np.isnan(weeks)
    count = known.sum(axis=1, dtype=np.float32)
    extremes = np.fmax.reduce(weeks, axis=1) + np.fmin.reduce(weeks, axis=1)
    inner = (np.where(known, weeks, 0).sum(axis=1) - extremes) / np.maximum(count - 2, 1)
    middle: Floats = np.where(count > 2, inner, extremes / 2)
    return middle


def _with_tail(found: Floats, samples: int) -> Floats:
    """The highest of seven days is no p99, so the levels that few samples cannot reach are extrapolated."""
    beyond = np.maximum(-np.log((1 - LEVELS) * (samples + 1)), 0) / np.float32(np.log(samples + 1))
    width = found[-1] - found[0]
    extended: Floats = found + beyond[:, None, None] * np.minimum(width, mean(width)[:, None])
    return extended


def _around(profile: Floats, recent: Floats) -> Floats:
    return profile + _overall(recent - _repeated(profile, recent.shape[1]))


def _overall(values: Floats) -> Floats:
    return quantiles(values)[..., None]


def _spread(errors: Floats) -> Floats:
    found = _overall(errors)
    spread: Floats = found - found[0]
    return spread


def _folded(values: Floats, period: int) -> Floats:
    """(series, hour of the period, periods)."""
    return values.reshape(len(values), -1, period).transpose(0, 2, 1)


def _with_neighbours(folded: Floats) -> Floats:
    return np.concatenate([np.roll(folded, shift, axis=1) for shift in (-1, 0, 1)], axis=2)


def _blurred(profile: Floats) -> Floats:
    return np.divide(np.roll(profile, 1, axis=1) + 2 * profile + np.roll(profile, -1, axis=1), 4, dtype=np.float32)


def _repeated(period: NDArray[Kind], hours: int) -> NDArray[Kind]:
    return (period if period.shape[-1] >= hours else np.tile(period, -(-hours // period.shape[-1])))[..., :hours]
