"""The learner: a network with one small hidden layer, which weighs the candidates for each hour and level.

It starts as the plain rule "trust what did well lately on this series" and is pulled back towards that, the harder
the fewer series it has to learn from. It is written out in NumPy because no scikit-learn model mixes its inputs
under a pinball loss, and boosted trees take seconds for each million hours that they predict.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from models.forecast.evidence import TRUST, Evidence, softmax
from models.forecast.quantiles import LEVELS, Floats

HIDDEN = 24
RATE = 0.012
PULL = 30.0  # towards the prior, for one series
NUDGE = 0.1  # keeps steps in the nudges as small in effect as steps in the weights
STEEPEST = 100.0  # no single hour outweighs the rest of its batch
# Calibration may aim a level this much of its way to 1, so p99 at most at 0.993. More buys coverage of the few
# series that change abruptly with width on all the rest.
MOST_AIM: Floats = np.array([0, 0.05, 0.05, 0.3], np.float32)

Weights = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Batch:
    """Hours of the past to learn from, laid out as one series."""

    evidence: Evidence
    actual: Floats  # in the evidence's unit
    importance: Floats


class Blend:
    def __init__(self, example: Evidence, series: int, random: np.random.Generator) -> None:
        choices, levels = example.candidates.shape[:2]
        features, nudges = len(example.features), len(example.nudges)
        outputs = (choices + nudges) * levels
        bias = np.zeros((choices + nudges, levels))
        bias[choices] = (0, 0.3, 0.6, 1.5)  # an average of quantiles is too narrow, most of all in the tail
        bias[choices + 2] = 2.5  # a quarter of the latest surprise lasts into the next hours
        start = {
            "hidden": random.normal(0, features**-0.5, (HIDDEN, features)),
            "hidden bias": np.zeros((HIDDEN, 1)),
            "output": np.zeros((outputs, HIDDEN)),
            "output bias": bias.reshape(outputs, 1),
            "all levels": np.zeros((choices, HIDDEN)),
            "trust": np.tile(TRUST[:, None], levels),
        }
        self._prior: Weights = {name: values.astype(np.float32) for name, values in start.items()}
        self._weights = {name: values.copy() for name, values in self._prior.items()}
        self._pull = PULL / series
        self._aim = LEVELS

    def predict(self, evidence: Evidence) -> Floats:
        """(levels, series, hours), in the series' own units and in order."""
        logs = self._forward(evidence)[0]
        logs[1:] += evidence.doubt * np.maximum(evidence.cautious - logs, 0)[1:]
        ordered: Floats = np.maximum.accumulate(np.maximum(np.expm1(logs), 0)) * evidence.unit
        return ordered

    def learn(self, batches: Sequence[Batch], steps: int) -> None:
        """Adam, at a rate that falls to nothing."""
        momentum = {name: np.zeros_like(values) for name, values in self._weights.items()}
        energy = {name: np.zeros_like(values) for name, values in self._weights.items()}
        for step in range(steps if batches else 0):
            gradients, coverage = self._gradients(batches[step % len(batches)])
            self._aim = np.clip(self._aim + 0.05 * (LEVELS - coverage), LEVELS, LEVELS + MOST_AIM * (1 - LEVELS))
            warm_up = (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
            for name, values in self._weights.items():
                momentum[name] += 0.1 * (gradients[name] - momentum[name])
                energy[name] += 0.01 * (gradients[name] ** 2 - energy[name])
                move = warm_up * momentum[name] / (np.sqrt(energy[name]) + 1e-6)
                rate = RATE * (1 - step / steps) * (3 if name in ("trust", "output bias") else 1)
                values -= rate * (move + self._pull * (values - self._prior[name]))

    def _forward(self, evidence: Evidence) -> tuple[Floats, Floats, Floats, Floats]:
        """The forecast as logarithms, then the hidden layer, each candidate's share, and their mix."""
        weights = self._weights
        choices, *shape = evidence.candidates.shape
        features = evidence.features.reshape(len(evidence.features), -1)
        hidden = np.maximum(weights["hidden"] @ features + weights["hidden bias"], 0)
        output = (weights["output"] @ hidden + weights["output bias"]).reshape(-1, *shape)
        logits, pushes = output[:choices], output[choices:]
        logits += (weights["all levels"] @ hidden).reshape(choices, 1, *shape[1:])
        logits -= np.einsum("tl,tclsh->clsh", weights["trust"], evidence.regret)
        shares = softmax(logits)
        mix = np.einsum("clsh,clsh->lsh", shares, evidence.candidates)
        return mix + NUDGE * np.einsum("nlsh,nsh->lsh", pushes, evidence.nudges), hidden, shares, mix

    def _gradients(self, batch: Batch) -> tuple[Weights, Floats]:
        """Of the pinball loss, and the part of the batch that each level covered."""
        evidence = batch.evidence
        logs, hidden, shares, mix = self._forward(evidence)
        hours = logs.shape[-1]
        covered = np.log1p(batch.actual) <= logs + 1e-6
        slope = np.minimum(np.exp(logs) * batch.importance, STEEPEST)
        by_log = (covered - self._aim[:, None, None]) * slope / hours
        by_logit = shares * (evidence.candidates - mix) * by_log
        by_choice = by_logit.sum(axis=(1, 2))
        by_output = np.concatenate([by_logit, NUDGE * evidence.nudges[:, None] * by_log]).reshape(-1, hours)
        by_hidden = (self._weights["output"].T @ by_output + self._weights["all levels"].T @ by_choice) * (hidden > 0)
        gradients = {
            "hidden": by_hidden @ evidence.features[:, 0].T,
            "hidden bias": by_hidden.sum(axis=1, keepdims=True),
            "output": by_output @ hidden.T,
            "output bias": by_output.sum(axis=1, keepdims=True),
            "all levels": by_choice @ hidden.T,
            "trust": -np.vecdot(evidence.regret, by_logit).sum(axis=(1, 3)),
        }
        return gradients, covered.mean(axis=(1, 2), dtype=np.float32)
