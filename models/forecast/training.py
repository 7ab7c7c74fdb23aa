"""Fits the blend by forecasting from many moments in the user's own past. The work is bounded, whatever the size."""

from dataclasses import dataclass

import numpy as np

from models.forecast.blend import Batch, Blend
from models.forecast.calendar import weekends
from models.forecast.evidence import LEAST_LOSS, LOOKBACK, Evidence, gather
from models.forecast.quantiles import DAY, LEVELS, WEEK, Floats, Indices, pinball
from models.forecast.scoring import Score, score

LEAST_HOURS = 3 * DAY  # known, for a forecast that rests on more than a guess
BLOCK = 64  # series at a time, so that the arrays stay in the processor's cache
ORIGINS_PER_SERIES = 8
FEWEST_ORIGINS, MOST_ORIGINS = 256, 1024
NEWEST_ORIGIN, OLDEST_ORIGIN = 2 * DAY, 18 * DAY
FRESH, HALF_LIFE = 5 * DAY, 8 * DAY  # of an hour's chance to be learned from
MOST_SCORED = 256
BATCH_HOURS = 512


@dataclass(frozen=True, eq=False)
class Past:
    peaks: Floats  # (series, hours)
    next_hour: int  # of the week, counted from Monday midnight

    def cut(self, series: Indices, ago: Indices, first: int, last: int) -> Floats:
        """For each series, the hours from `first` to `last`, counted from its origin `ago` hours before the end."""
        columns = (self.peaks.shape[1] - ago)[:, None] + np.arange(first, last)
        inside = np.clip(columns, 0, self.peaks.shape[1] - 1)
        return np.where(columns == inside, self.peaks[series[:, None], inside], np.nan)

    def evidence(self, series: Indices, ago: Indices, hours: int = WEEK) -> Evidence:
        return gather(self.cut(series, ago, -LOOKBACK, 0), weekends(self.next_hour - ago), hours)

    def predict(self, blend: Blend, series: Indices, ago: int, hours: int) -> Floats:
        """(levels, series, hours), for whole weeks of `hours`."""
        made = np.empty((len(LEVELS), len(series), hours), np.float32)
        for first in range(0, len(series), BLOCK):
            block = series[first : first + BLOCK]
            made[:, first : first + BLOCK] = blend.predict(self.evidence(block, np.full(len(block), ago), hours))
        for week in range(1, hours // WEEK):  # the blend has learned only how wide the first week is
            later = made[..., week * WEEK : (week + 1) * WEEK]
            later += (later - later[0]) * ((week + 1) ** 0.25 - 1)
        return made


def fit(past: Past, series: Indices) -> tuple[Blend, Score | None]:
    """Learns from these series: first without their newest hours, on which it is scored, and then with them."""
    random = np.random.default_rng(0)
    blend = Blend(past.evidence(np.zeros(1, np.intp), np.zeros(1, np.intp)), max(len(series), 1), random)
    hours = past.peaks.shape[1]
    held_out = min(WEEK, hours // 3)
    if not len(series) or hours - held_out < LEAST_HOURS:
        return blend, None

    series = random.permutation(series)
    origins = min(max(ORIGINS_PER_SERIES * len(series), FEWEST_ORIGINS), MOST_ORIGINS)
    older, everything = _batches(past, np.resize(series, origins), held_out, random)
    steps = 50 + origins // 5

    blend.learn(older, steps // 3)
    scored = series[:MOST_SCORED]
    before, actual = np.split(past.peaks[scored], [-held_out], axis=1)
    result = score(past.predict(blend, scored, held_out, WEEK)[..., :held_out], before[:, -LOOKBACK:], actual)
    blend.learn(everything, steps)
    return blend, result


def _batches(
    past: Past, series: Indices, held_out: int, random: np.random.Generator
) -> tuple[list[Batch], list[Batch]]:
    """From one origin for each of `series`: batches that leave out the newest `held_out` hours, and batches of all."""
    older: list[Batch] = []
    everything: list[Batch] = []
    # A forecast from under a week of history is too unlike today's to learn from.
    oldest = min(past.peaks.shape[1] - WEEK, OLDEST_ORIGIN)
    if oldest <= NEWEST_ORIGIN:
        return older, everything
    ago = random.integers(NEWEST_ORIGIN, oldest, len(series))
    for block in np.array_split(np.arange(len(series)), -(-len(series) // (2 * BLOCK))):
        rows, origins = series[block], ago[block]
        evidence = past.evidence(rows, origins)
        actual = past.cut(rows, origins, 0, WEEK) / evidence.unit
        before = past.cut(rows, origins, -LOOKBACK, 0)
        actual[(np.isfinite(before).sum(axis=1) < LEAST_HOURS) | ~(before > 0).any(axis=1)] = np.nan
        age = origins[:, None] - np.arange(WEEK)
        older += _draw(evidence, np.where(age > held_out, actual, np.nan), 10, random)
        kept = random.random(age.shape) < 0.5 ** ((age - FRESH) / HALF_LIFE)
        everything += _draw(evidence, np.where(kept, actual, np.nan), 30, random)
    for batches in (older, everything):
        batches[:] = [batches[index] for index in random.permutation(len(batches))]
    return older, everything


def _draw(evidence: Evidence, actual: Floats, batches: int, random: np.random.Generator) -> list[Batch]:
    # Each forecast counts by its relative loss, so that a calm series matters as much as a wild one.
    importance = 1 / (pinball(np.expm1(evidence.prior), actual).mean(axis=0) + LEAST_LOSS)
    known = random.permutation(np.argwhere(np.isfinite(actual)))
    drawn = []
    for first in range(0, min(len(known) // BATCH_HOURS, batches) * BATCH_HOURS, BATCH_HOURS):
        rows, hours = known[first : first + BATCH_HOURS].T
        drawn.append(Batch(evidence.at(rows, hours), actual[rows, hours], importance[rows]))
    return drawn
