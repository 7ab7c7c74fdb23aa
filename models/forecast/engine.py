"""The forecast: quantiles of the same hour on recent days."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

import numpy as np
from numpy.typing import NDArray

LEVELS = np.array([0.5, 0.9, 0.95, 0.99], np.float32)


@dataclass(frozen=True)
class Score:
    """How a forecast did on hours that it had not seen."""

    loss_against_naive: float
    coverage: tuple[float, ...]  # the part of the hours at or under each quantile


@dataclass(frozen=True, eq=False)
class Forecast:
    quantiles: NDArray[np.float32]  # (series, horizon, LEVELS); zero for a series of which nothing is known
    thin: NDArray[np.bool_]  # (series,): too little history
    score: Score | None  # None with too little history to hold any out


def forecast(peaks: NDArray[np.float32], start: datetime, zone: tzinfo, horizon: int) -> Forecast:
    """The `horizon` hours that follow `peaks`, which is (series, hours) from `start`, with NaN for unknown."""
    days = np.pad(peaks[:, -672:], ((0, 0), (max(672 - peaks.shape[1], 0), 0)), constant_values=np.nan)
    ordered = np.sort(days.reshape(len(peaks), 28, 24).transpose(0, 2, 1), axis=2)
    known = np.isfinite(ordered).sum(axis=2, keepdims=True)
    daily = np.take_along_axis(ordered, (LEVELS * known).astype(np.intp), axis=2)
    highest = np.fmax.reduce(days, axis=1, initial=0)[:, None, None]
    daily = np.where(known > 0, daily, highest)
    return Forecast(daily[:, np.arange(horizon) % 24], known.sum(axis=(1, 2)) < 72, None)
