"""Small tools for series on a regular grid. A matrix is (tenants, steps), and NaN is unknown."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Numbers = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

_BLOCK = 256


def blocks(rows: int) -> Iterator[slice]:
    """Rows a few at a time, so that no temporary is as large as the matrix."""
    return (slice(first, first + _BLOCK) for first in range(0, rows, _BLOCK))


def stretches(flags: Flags, gap: int = 0) -> tuple[Indices, Indices]:
    """Where each stretch of flagged steps starts, and the step after it. Gaps of up to `gap` steps are bridged."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    joined = np.flatnonzero(starts[1:] - ends[:-1] <= gap)
    return np.delete(starts, joined + 1), np.delete(ends, joined)


def steps_of(starts: Indices, ends: Indices) -> tuple[Indices, Indices]:
    """Every step of these stretches, and the number of the stretch that each belongs to."""
    lengths = ends - starts
    stretch = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(lengths.sum()) + (ends - lengths.cumsum())[stretch], stretch


def sums(values: Numbers, starts: Indices, ends: Indices) -> Numbers:
    """The sum over each stretch, along the last axis."""
    running = np.insert(np.nancumsum(values, axis=-1, dtype=np.float64), 0, 0, axis=-1)
    total: Numbers = running[..., ends] - running[..., starts]
    return total


def zeroed(values: Numbers) -> Numbers:
    """With the unknown as zero. Rates are never negative, and this is much quicker than `nan_to_num`."""
    result: Numbers = np.fmax(values, 0)
    return result


def row_means(values: Numbers) -> Numbers:
    """Of what is known; zero where nothing is."""
    means = np.zeros(len(values))
    for rows in blocks(len(values)):
        means[rows] = zeroed(values[rows]).sum(axis=1) / np.maximum(np.isfinite(values[rows]).sum(axis=1), 1)
    return means


class Ranked:
    """Each row in order, from which any quantile of what is known can be read. An empty row gives zero."""

    def __init__(self, values: Numbers) -> None:
        self._sorted = np.sort(values, axis=1) if values.shape[1] else np.full((len(values), 1), np.nan)
        self.known: Indices = np.isfinite(self._sorted).sum(axis=1)

    def quantile(self, level: ArrayLike) -> Numbers:
        return self._at(np.rint(np.asarray(level) * (self.known - 1)))

    def highest(self, nth: ArrayLike) -> Numbers:
        return self._at(self.known - np.asarray(nth))

    def _at(self, rank: NDArray[Any]) -> Numbers:
        return zeroed(self._sorted[np.arange(len(rank)), np.maximum(rank, 0).astype(np.intp)])
