"""The forecast as the policy shapes it: seasons in its time zone, and its events left out behind and scaled ahead."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

import numpy as np

from advisor.advice.events import event_scales, without_events
from advisor.domain.clock import HOUR, WEEK
from advisor.domain.history import Flags, Floats
from advisor.domain.plan import Accuracy, Band
from advisor.policy.schema import Policy
from models.forecast import Score, forecast

LONGEST_HISTORY = 13 * WEEK  # three month ends
P50, P90, P95, P99 = range(4)


@dataclass(frozen=True, eq=False)
class Outlook:
    start: datetime  # the first hour after the history
    quantiles: Floats  # (tenants, hours, P50 to P99), with events
    surge: Floats  # (tenants, hours): the scale that events gave each hour, or 1
    thin: Flags  # (tenants,): too little history
    accuracy: Accuracy | None

    def band(self, row: int) -> Band:
        return Band(self.start, *(tuple(self.quantiles[row, :, level].tolist()) for level in (P50, P99)))


def outlook(
    hourly_peaks: Floats,
    start: datetime,
    tenants: Sequence[str],
    names: Mapping[str, str],
    policy: Policy | None,
    horizon: int,
) -> Outlook:
    """The `horizon` hours that follow `hourly_peaks`, which is (tenants, hours) from `start`."""
    end = start + hourly_peaks.shape[1] * HOUR
    ordinary = without_events(hourly_peaks, start, tenants, names, policy)
    if ordinary is not hourly_peaks:  # for a tenant that began during an event, those hours are better than none
        ordinary = np.where(np.isnan(ordinary).all(axis=1, keepdims=True), hourly_peaks, ordinary)
    made = forecast(ordinary, start, zone_of(policy), horizon)
    surge = event_scales(policy, tenants, names, end, HOUR, horizon)
    return Outlook(end, made.quantiles * surge[:, :, None], surge, made.thin, _accuracy(made.score))


def zone_of(policy: Policy | None) -> tzinfo:
    return policy.timezone if policy else UTC


def _accuracy(score: Score | None) -> Accuracy | None:
    return Accuracy(score.loss_against_naive, score.coverage[P95]) if score else None
