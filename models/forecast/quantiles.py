"""Quantiles along the last axis, skipping NaN, and the loss by which they are judged."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

DAY = 24
WEEK = 7 * DAY
LEVELS: Floats = np.array([0.5, 0.9, 0.95, 0.99], np.float32)


def quantiles(values: Floats, levels: Floats = LEVELS) -> Floats:
    """(levels, ...), and NaN where nothing is known. NumPy's nanquantile would loop over the rows in Python."""
    ordered = np.sort(values.reshape(-1, values.shape[-1]))
    size = ordered.shape[1]
    known = np.full(len(ordered), size, np.float32)
    gappy = np.flatnonzero(np.isnan(ordered[:, -1]))
    known[gappy] = np.isnan(ordered[gappy]).argmax(axis=1)
    # A new value falls under the k-th of n with a chance of k / (n + 1).
    rank = np.maximum(np.minimum(levels[:, None] * (known + 1), known) - 1, 0)
    whole = np.floor(rank)
    index = whole.astype(np.intp) + np.arange(0, ordered.size, size)
    below, above = ordered.take(index), ordered.take(index + (rank > whole))
    between: Floats = below + (rank - whole) * (above - below)
    return between.reshape(len(levels), *values.shape[:-1])


def median(values: Floats) -> Floats:
    middle: Floats = quantiles(values, LEVELS[:1])[0]
    return middle


def mean(values: Floats) -> Floats:
    """Zero where nothing is known."""
    known = ~np.isnan(values)
    means: Floats = np.where(known, values, 0).sum(axis=-1) / np.maximum(known.sum(axis=-1, dtype=np.float32), 1)
    return means


def filled(values: Floats, fallback: Floats) -> Floats:
    return np.where(np.isnan(values), fallback, values)


def pinball(forecast: Floats, actual: Floats) -> Floats:
    """The mean loss over the known hours, as (..., levels, series), of (..., levels, series, hours)."""
    known = ~np.isnan(actual)
    weights = known / np.maximum(known.sum(axis=1, keepdims=True, dtype=np.float32), 1)
    error = np.where(known, actual, 0) - forecast
    bias = np.vecdot(error, weights)
    loss: Floats = np.vecdot(np.abs(error, out=error), weights) / 2 + (LEVELS[:, None] - 0.5) * bias
    return np.maximum(loss, 0)
