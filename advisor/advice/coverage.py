"""Whether there is enough data to cut a tenant's quota. Missing, stale or partial data never is."""

from datetime import datetime, timedelta

import numpy as np

from advisor.advice.capacity import flagged
from advisor.advice.profiles import Profile, Survey
from advisor.domain.clock import DAY, HOUR
from advisor.domain.history import History, Signal
from advisor.domain.quota import Resource
from advisor.domain.units import format_duration
from models.series import Flags

STALE = timedelta(hours=6)
INFERRED = "its usage is inferred from topics, not measured"

_LEAST_COVERAGE = 0.8
_MOST_PARTIAL = 0.05


def cluster_doubt(history: History, now: datetime) -> str | None:
    """Why the history supports no cut for anyone."""
    partial = flagged(history, Signal.PARTIAL)
    if now - history.end > STALE:
        return f"the history ended {format_duration(now - history.end)} ago"
    if max(history.step, history.coarsest) > HOUR:
        return f"steps of {format_duration(max(history.step, history.coarsest))} hide peaks"
    if partial.mean() > _MOST_PARTIAL or partial[history.index(history.end - DAY) :].any():
        return "some brokers did not report, so usage is only a lower bound"
    if flagged(history, Signal.RECOVERING)[-1]:
        return "the cluster is recovering"
    return None


def tenant_doubts(found: Survey, profile: Profile) -> dict[int, str]:
    """By row: why a tenant's own history of this resource supports no cut."""
    known: Flags = profile.known_hours
    hours, least = known.sum(axis=1), found.policy.guardrails.min_history
    long_hours = np.isfinite(profile.hourly).sum(axis=1)
    coverage = hours / (known.shape[1] - known.argmax(axis=1))
    silence = known[:, ::-1].argmax(axis=1)
    requests = found.profiles.get(Resource.REQUEST)
    doubts = {}
    for row in np.flatnonzero(hours).tolist():
        if (length := int(long_hours[row]) * HOUR) < least:
            doubts[row] = f"it has {format_duration(length)} of history, and a cut needs {format_duration(least)}"
        elif (quiet := int(silence[row]) * HOUR) > STALE:
            doubts[row] = f"nothing has been heard of it for {format_duration(quiet)}"
        elif coverage[row] < _LEAST_COVERAGE:
            doubts[row] = f"{1 - coverage[row]:.0%} of its hours are missing"
        elif requests and requests is not profile and np.isfinite(requests.held_at[row]):
            doubts[row] = "its quota of request time holds it back, so its bytes understate its demand"
    return doubts
