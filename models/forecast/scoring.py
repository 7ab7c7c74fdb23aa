"""How a forecast did, against seasonal naive: "the same as last week", spread by how wrong that has been."""

from dataclasses import dataclass

import numpy as np

from models.forecast.quantiles import DAY, LEVELS, WEEK, Floats, filled, median, pinball, quantiles


@dataclass(frozen=True)
class Score:
    loss_against_naive: float  # the geometric mean, over series, of the ratio of pinball losses
    coverage: tuple[float, ...]  # the part of the hours at or under each level
    series: int  # that could be judged
    better: int  # of those, with less loss than naive


def score(forecast: Floats, past: Floats, actual: Floats) -> Score | None:
    """Of (levels, series, hours). A series that never varies says nothing; None if all are like that."""
    whole = np.concatenate([past, actual], axis=1)
    varies = np.fmax.reduce(whole, axis=1) > np.fmin.reduce(whole, axis=1)
    judged = varies & np.isfinite(past).any(axis=1) & np.isfinite(actual).any(axis=1)
    if not judged.any():
        return None
    forecast, past, actual = forecast[:, judged], past[judged], actual[judged]
    ours, naive = (pinball(made, actual).mean(axis=0) for made in (forecast, seasonal_naive(past, actual.shape[1])))
    slack = 1e-5 * np.nanmax(whole[judged], axis=1)  # rounding is no miss
    ratios = np.clip((ours + slack) / (naive + slack), 0.01, 100)
    coverage = (actual <= forecast + slack[:, None]).sum(axis=(1, 2)) / np.isfinite(actual).sum()
    return Score(float(np.exp(np.log(ratios).mean())), tuple(coverage.tolist()), len(ratios), int((ratios < 1).sum()))


def seasonal_naive(past: Floats, hours: int) -> Floats:
    """(levels, series, hours). A series with no two weeks to compare repeats its last day."""
    padded = np.pad(past, ((0, 0), (max(2 * WEEK - past.shape[1], 0), 0)), constant_values=np.nan)
    made = np.broadcast_to(quantiles(past)[..., None], (len(LEVELS), len(past), hours))
    for period in (DAY, WEEK):
        errors = padded[:, period:] - padded[:, :-period]
        spread = quantiles(errors) - median(errors)
        made = filled(padded[:, np.arange(hours) % period - period] + spread[..., None], made)
    return made
