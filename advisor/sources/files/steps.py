"""Finds the step of readings, and the step that each belongs to, despite gaps, jitter and offsets."""

import numpy as np

from advisor.sources.files.measures import Counting
from advisor.sources.files.readings import Millis, Sheet

SECOND = 1000

_FEW_GAPS = 30
_SAMPLED_SERIES = 32
_SAMPLED_READINGS = 200_000
_USUAL_STEPS = SECOND * np.array([10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 21600, 43200, 86400])


def infer_step(sheet: Sheet) -> int | None:
    """In whole seconds' worth of milliseconds. Each series may have its own offset, so gaps are taken within series."""
    gaps = _sampled_gaps(sheet)
    if not len(gaps):
        gaps = np.diff(np.unique(sheet.times)).astype(np.int64)
    if not len(gaps):
        return None
    short = np.quantile(gaps, 0.1, method="lower")  # below it are stray readings
    single = gaps[(gaps >= short / 1.5) & (gaps < short * 1.5)]
    step = float(single.mean())
    usual = int(_USUAL_STEPS[np.abs(_USUAL_STEPS / step - 1).argmin()])
    if single.min() < single.max() and abs(usual / step - 1) < 0.05:
        step = usual
    common = int(np.gcd.reduce(gaps))
    if common >= step / 6 and np.mean(np.abs(gaps / step - np.round(gaps / step)) < 0.15) < 0.8:
        step = common  # so sparse that hardly any two readings are neighbours
    shared = int(np.gcd.reduce(sheet.times - sheet.times[0]))
    if len(gaps) < _FEW_GAPS and shared % (60 * SECOND) == 0 and step <= 12 * shared:
        step = step if sheet.counting is Counting.COUNTER else shared  # too few to tell an offset from a gap
    return max(round(step / SECOND), 1) * SECOND


def offsets(sheet: Sheet, step: int) -> Millis:
    """For each series, how long after the start of a step, counted from the epoch, it is usually read."""
    turns = np.exp(2j * np.pi * (sheet.times % step) / step)  # averaged on a circle, as 59 s is next to 1 s
    sums = np.zeros(len(sheet.series), complex)
    for block in sheet.blocks:
        np.add.at(sums, block.series, turns[block.moments])
    early = step // 20  # a reading that is a little early still belongs to the coming step
    return (np.round(np.angle(sums) / (2 * np.pi) * step).astype(np.int64) + early) % step - early


def _sampled_gaps(sheet: Sheet) -> Millis:
    readings = sum(len(block.values) for block in sheet.blocks)
    stride = max(1, min(len(sheet.series) // _SAMPLED_SERIES, readings // _SAMPLED_READINGS))
    sampled = np.arange(len(sheet.series)) % stride == 0
    series, times = [], []
    for block in sheet.blocks:
        rows = np.flatnonzero(sampled.take(block.series))
        series.append(block.series[rows])
        times.append(sheet.times[block.moments[rows]])
    owners, moments = np.concatenate(series), np.concatenate(times)
    order = np.lexsort((moments, owners))
    gaps: Millis = np.diff(moments[order])[np.diff(owners[order]) == 0]
    return gaps[gaps > 0]
