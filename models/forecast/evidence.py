"""What the blend decides from: the candidates, how each did lately on this very series, and scale-free features."""

from dataclasses import dataclass

import numpy as np

from models.forecast.breaks import at_present_level, spike_threshold
from models.forecast.candidates import WINDOW, candidates
from models.forecast.quantiles import DAY, WEEK, Flags, Floats, Indices, filled, mean, pinball

LOOKBACK = WINDOW + WEEK  # a full window behind the oldest trial
UNIT = 0.1  # of a series' mean. Logarithms are of one plus the value in this unit, so that zero stays finite
LEAST_LOSS = 1e-3  # in that unit
# How much each trial counts before any learning. At 2.5, a candidate with 10% more loss gets 21% less weight.
TRUST: Floats = np.array([2.5, 1, 1, 0], np.float32)  # last week, last two days, fit to last day, fit to last week


@dataclass(frozen=True, eq=False)
class Evidence:
    """Every array ends in (series, hours), or in (series, 1) if it holds for all hours."""

    candidates: Floats  # (candidates, levels, ...)
    regret: Floats  # (trials, candidates, levels, ...): the logarithm of loss over the best candidate's
    features: Floats  # (features, ...)
    nudges: Floats  # (nudges, ...): the directions in which the blend may move off its candidates
    prior: Floats  # (levels, ...): the blend before any learning
    unit: Floats

    def at(self, series: Indices, hours: Indices) -> "Evidence":
        """These hours alone, as one series."""

        def pick(values: Floats) -> Floats:
            index = series if values.shape[-1] == 1 else series * values.shape[-1] + hours
            return values.reshape(*values.shape[:-2], 1, -1).take(index, axis=-1)

        return Evidence(**{name: pick(values) for name, values in vars(self).items()})


def gather(past: Floats, weekend: Flags, hours: int) -> Evidence:
    """For whole weeks of `hours` after (series, LOOKBACK) peaks."""
    past = at_present_level(past, weekend)
    threshold = spike_threshold(past[:, -WINDOW:])
    capped = np.where(past > threshold, threshold, past)
    size = mean(capped[:, -WINDOW:])[:, None]
    unit: Floats = np.where(size > 0, UNIT * size, 1)
    logs = np.log1p(np.where(past > threshold, np.nan, past) / unit, dtype=np.float32)
    made = candidates(logs[:, -WINDOW:], weekend, hours)
    losses = _trials(np.divide(capped, unit, dtype=np.float32), logs, weekend, made)
    best = losses.min(axis=1, keepdims=True)
    regret = np.minimum(losses - best, 3)[..., None]
    prior = (softmax(-np.tensordot(TRUST, regret, 1)) * made).sum(axis=0)

    lead = np.arange(hours, dtype=np.float32)
    width = np.maximum(prior[2] - prior[0], 0)
    usual_width = width.mean(axis=1, keepdims=True) + 0.003
    surprise = np.log1p(past[:, -DAY:] / unit) - prior[0, :, WEEK - DAY : WEEK]
    latest = mean(surprise[:, -2:])[:, None]
    week, two_days, day_fit, week_fit = best.mean(axis=(1, 2))[..., None]
    gaps = _stacked(
        *(made[:, 0] - prior[0]),
        *(made[:, 2] - prior[2]),
        prior[0] - prior[0].mean(axis=1, keepdims=True),
        width - usual_width,
        prior[3] - prior[2],
        latest,
        latest * np.exp(-lead / 8) * 3,
        mean(surprise)[:, None],
    )
    features = _stacked(
        *np.arcsinh(gaps / usual_width),
        (prior[0] - np.float32(np.log1p(1 / UNIT))) / 2,
        (np.log(usual_width) + 1) / 2,
        np.exp(-lead / 12),
        np.minimum(2 * lead / WEEK - 1, 1),
        np.tile(weekend, hours // WEEK) - np.float32(2 / 7),
        week - two_days,
        day_fit - week_fit,
        week - week_fit,
    )
    nudges = _stacked(width, usual_width, latest * np.exp(-lead / 3), latest * np.exp(-lead / DAY))
    return Evidence(made, regret, features, nudges, prior, unit)


def softmax(logits: Floats) -> Floats:
    """Over the first axis, in place."""
    logits -= logits.max(axis=0)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=0)
    return logits


def _trials(scaled: Floats, logs: Floats, weekend: Flags, made: Floats) -> Floats:
    """The logarithm of each candidate's loss, as (trials, candidates, levels, series), in the order of TRUST."""
    fitted = np.expm1(made[..., :WEEK])
    last_week = scaled[:, -WEEK:]
    for weeks in range(2, WINDOW // WEEK + 1):
        last_week = filled(last_week, scaled[:, -weeks * WEEK :][:, :WEEK])
    losses = [pinball(fitted, last_week), pinball(fitted[..., -DAY:], last_week[:, -DAY:])]
    for hours in (2 * DAY, WEEK):
        before, actual = logs[:, -hours - WINDOW : -hours], scaled[:, -hours:]
        loss = pinball(np.expm1(candidates(before, np.roll(weekend, hours, axis=1), hours)), actual)
        # Where a gap or a short history leaves no fair trial, the fit to the last known week stands in.
        fair = (np.isfinite(before).sum(axis=1) >= hours) & (np.isfinite(actual).sum(axis=1) >= hours / 4)
        losses.append(np.where(fair, loss, losses[0]))
    stacked = np.stack(losses[::-1])
    # A week holds too few misses to judge a high level by itself.
    steadied: Floats = np.log(0.8 * stacked.mean(axis=2, keepdims=True) + 0.2 * stacked + LEAST_LOSS)
    return steadied


def _stacked(*arrays: Floats) -> Floats:
    return np.stack(np.broadcast_arrays(*arrays))
