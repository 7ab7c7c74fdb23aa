"""What the blend decides from: the candidates, how each did lately on this very series, and scale-free features."""

from dataclasses import dataclass

import numpy as np

from models.forecast.breaks import at_present_level, spike_threshold
from models.forecast.candidates import WINDOW, candidates, cautious
from models.forecast.quantiles import DAY, WEEK, Flags, Floats, Indices, filled, mean, pinball

LOOKBACK = WINDOW + WEEK  # a full window behind the oldest trial
UNIT = 0.1  # of a series' mean. Logarithms are of one plus the value in this unit, so that zero stays finite
LEAST_LOSS = 1e-3  # in that unit
SURE_AFTER = 2 * WEEK  # of known hours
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
    cautious: Floats  # (levels, ...)
    doubt: Floats  # 0 to 1: how far to widen the forecast towards `cautious`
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
    # No candidate sees a spike. The trials see it capped, or its size would hide all that tells them apart.
    capped = np.where(past > threshold, threshold, past)
    size = mean(capped[:, -WINDOW:])[:, None]
    unit: Floats = np.where(size > 0, UNIT * size, 1)
    logs = np.log1p(np.where(past > threshold, np.nan, past) / unit, dtype=np.float32)
    made = candidates(logs[:, -WINDOW:], weekend, hours)
    losses = _trials(np.divide(capped, unit, dtype=np.float32), logs, weekend, made)
    best = losses.min(axis=1, keepdims=True)
    regret = np.minimum(losses - best, 3)[..., None]
    prior = (softmax(-np.tensordot(TRUST, regret, 1)) * made).sum(axis=0)

    surprise = np.log1p(past[:, -DAY:] / unit) - prior[0, :, WEEK - DAY : WEEK]
    features, nudges = _describe(made, prior, surprise, best.mean(axis=(1, 2)), weekend)
    known = np.isfinite(past[:, -WINDOW:]).sum(axis=1, keepdims=True, dtype=np.float32)
    doubt = np.clip((SURE_AFTER - known) / WEEK, 0, 1)
    wide = np.tile(cautious(logs[:, -WINDOW:]), hours // DAY)
    return Evidence(made, regret, features, nudges, prior, wide, doubt, unit)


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
    stand_in = losses[0]
    for hours in (2 * DAY, WEEK):
        before, actual = logs[:, -hours - WINDOW : -hours], scaled[:, -hours:]
        loss = pinball(np.expm1(candidates(before, np.roll(weekend, hours, axis=1), hours)), actual)
        # Where a gap or a short history leaves no fair trial, the shorter one stands in, or else the fit.
        fair = (np.isfinite(before).sum(axis=1) >= 0.6 * hours) & (np.isfinite(actual).sum(axis=1) >= hours / 4)
        stand_in = np.where(fair, loss, stand_in)
        losses.append(stand_in)
    stacked = np.stack(losses[::-1])
    # A week holds too few misses to judge a high level by itself.
    steadied: Floats = np.log(0.8 * stacked.mean(axis=2, keepdims=True) + 0.2 * stacked + LEAST_LOSS)
    return steadied


def _describe(made: Floats, prior: Floats, surprise: Floats, best: Floats, weekend: Flags) -> tuple[Floats, Floats]:
    """The features, each of a size near 1, and the nudges.

    `surprise` is how far the last day's hours were off the prior, and `best` is the least loss in each trial.
    """
    hours = prior.shape[-1]
    lead = np.arange(hours, dtype=np.float32)
    width = np.maximum(prior[2] - prior[0], 0)
    usual_width = width.mean(axis=1, keepdims=True) + 0.003
    latest = mean(surprise[:, -2:])[:, None]
    week, two_days, day_fit, week_fit = best[..., None]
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
    return features, nudges


def _stacked(*arrays: Floats) -> Floats:
    return np.stack(np.broadcast_arrays(*arrays))
