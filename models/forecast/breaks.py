"""What in the past is no guide to the future: a level that has been left behind, and one-off spikes.

Both functions take (series, whole weeks) of peaks.
"""

import numpy as np

from models.forecast.candidates import by_kind_of_day
from models.forecast.quantiles import DAY, LEVELS, WEEK, Flags, Floats, Indices, mean, median

LEAST_SHIFT, MOST_SHIFT = 1.25, 10  # times; more is a start or a stop, with a shape of its own
HOURS_OF_RISE, HOURS_OF_FALL = 36, 4 * DAY  # before it is believed; a fall may be a holiday or an outage
SPIKE = 2  # times


def at_present_level(peaks: Floats, weekend: Flags) -> Floats:
    """With the hours before a plain, lasting step scaled to the level after it, or unknown before a start."""
    series, hours = peaks.shape
    logs = np.log(peaks + mean(peaks)[:, None] / 100 + 1e-9, dtype=np.float32)
    weeks = logs.reshape(series, -1, WEEK)
    shape = (weeks - median(weeks)[..., None]).reshape(series, hours)
    usual = np.tile(by_kind_of_day(shape, weekend, LEVELS[:1])[0], hours // WEEK)
    step, behind, ahead = _likeliest_step(logs - usual)
    old = np.arange(hours) < step[:, None]

    old_days, new_days = old[:, DAY - 1 :: DAY], ~old[:, ::DAY]
    levels, tops = median((logs - usual).reshape(series, -1, DAY)), _daily_peaks(logs) - _daily_peaks(usual)
    before, after, top_before, top_after = (
        median(np.where(side, daily, np.nan)) for daily in (levels, tops) for side in (old_days, new_days)
    )
    shift = after - before
    size = np.abs(shift)
    strays = np.abs(levels - np.where(old_days, before[:, None], after[:, None]))
    plain = (
        (size > np.log(LEAST_SHIFT))
        & (shift > -np.log(MOST_SHIFT))
        & (behind >= WEEK)
        & (ahead >= np.where(shift > 0, HOURS_OF_RISE, HOURS_OF_FALL))
        & (mean(np.where(old_days, strays, np.nan)) < size / 8)
        & (np.fmax.reduce(np.where(new_days, strays, 0), axis=1) < size / 3)
        & (np.abs(top_after - top_before - shift) < size / 3)  # a job's runs do not scale with its idle level
    )
    scale = np.where(shift < np.log(MOST_SHIFT), np.exp(shift), np.nan)
    return np.where(old & plain[:, None], peaks * scale[:, None], peaks)


def spike_threshold(peaks: Floats) -> Floats:
    """(series, 1): well above anything that comes back as often as once a week, or infinite."""
    daily = -np.sort(-_daily_peaks(peaks), axis=1)
    weeks = np.clip(np.isfinite(daily).sum(axis=1, keepdims=True) // 7, 1, 3)
    threshold = SPIKE * np.take_along_axis(daily, weeks - 1, axis=1)
    brief = (peaks > threshold).sum(axis=1, keepdims=True) < DAY
    return np.where(brief & (threshold > 0), threshold, np.inf)


def _likeliest_step(levels: Floats) -> tuple[Indices, Floats, Floats]:
    """The first hour after the step that explains most, and the number of known hours on either side of it."""
    known = np.isfinite(levels)
    strayed = np.where(known, levels - mean(levels)[:, None], 0).cumsum(axis=1)
    behind = known.cumsum(axis=1, dtype=np.float32)
    ahead = behind[:, -1:] - behind
    last = (strayed**2 / np.maximum(behind * ahead, 1)).argmax(axis=1)
    rows = np.arange(len(levels))
    return last + 1, behind[rows, last], ahead[rows, last]


def _daily_peaks(hourly: Floats) -> Floats:
    peaks: Floats = np.fmax.reduceat(hourly, np.arange(0, hourly.shape[1], DAY), axis=1)
    return peaks
