"""Whether there is enough data to cut a tenant's quota. Missing, stale or partial data never is."""

from datetime import datetime, timedelta

import numpy as np

from advisor.advice.profiles import Profile, Survey
from advisor.advice.saturation import flagged
from advisor.domain.clock import DAY, HOUR
from advisor.domain.history import History, Signal
from advisor.domain.quota import Resource
from advisor.domain.units import format_duration
from models.contention import HABIT
from models.series import Flags, Numbers, stretches

STALE = timedelta(hours=6)
INFERRED = "its usage is inferred from topics, not measured"
BETWEEN_RUNS = "it has no rows between its runs"

_LEAST_COVERAGE = 0.8
_MOST_PARTIAL = 0.05


def cluster_doubt(history: History, now: datetime, min_history: timedelta) -> str | None:
    """Why the history supports no cut for anyone.

    A cut needs only `min_history` to be whole. Before it, a broker may have been unscraped, or not yet added.
    """
    partial = flagged(history, Signal.PARTIAL)
    needed, last_day = (partial[history.index(history.end - length) :] for length in (max(min_history, DAY), DAY))
    if now - history.end > STALE:
        return f"the history ended {format_duration(now - history.end)} ago"
    if max(history.step, history.coarsest) > HOUR:
        return f"steps of {format_duration(max(history.step, history.coarsest))} hide peaks"
    if needed.mean() > _MOST_PARTIAL or last_day.any():
        return "some brokers did not report, so usage is only a lower bound"
    if flagged(history, Signal.RECOVERING)[-1]:
        return "the cluster is recovering"
    return None


def tenant_doubts(found: Survey, profile: Profile) -> dict[int, str]:
    """By row: why a tenant's own history of this resource supports no cut."""
    known: Flags = profile.known_hours
    hours, least = known.sum(axis=1), found.policy.guardrails.min_history
    long_hours = np.isfinite(profile.hourly).sum(axis=1)
    coverage = _coverage(known)
    silence = known[:, ::-1].argmax(axis=1)
    requests = found.profiles.get(Resource.REQUEST)
    doubts = {}
    for row in np.flatnonzero(hours).tolist():
        length, quiet = int(long_hours[row]) * HOUR, int(silence[row]) * HOUR
        if requests and requests is not profile and np.isfinite(requests.held_at[row]):
            doubts[row] = "its quota of request time holds it back, so its bytes understate its demand"
        elif quiet > STALE:
            doubts[row] = f"nothing has been heard of it for {format_duration(quiet)}"
        elif coverage[row] < _LEAST_COVERAGE:
            doubts[row] = f"{min(1 - coverage[row], 0.99):.0%} of its hours are missing"
        elif profile.has_just_woken[row] and row not in profile.jobs:
            doubts[row] = "it has only just begun to send again, so its level is not known yet"
        elif length < least:
            doubts[row] = f"it has {format_duration(length)} of history, and a cut needs {format_duration(least)}"
    return doubts


def is_patchy(profile: Profile) -> Flags:
    """For each tenant: whether its rows are often missing, or have stopped."""
    known: Flags = profile.known_hours
    patchy: Flags = (_coverage(known) < _LEAST_COVERAGE) | ~known[:, -(STALE // HOUR) - 1 :].any(axis=1)
    return patchy


def was_caught(found: Survey, profile: Profile, row: int) -> bool:
    """Whether a scheduled job has rows only around its runs, has filled the cluster for long enough, and still runs.

    A broker drops an idle client's metrics, so exports look like this.
    """
    job, history = profile.jobs.get(row), found.history
    if job is None or not job.is_scheduled or len(profile.offences.get(row, ())) < HABIT:
        return False
    watched, since = (history.end - history.time(job.starts[run]) for run in (0, -1))
    is_overdue = since > int(np.diff(job.starts).max()) * history.step + STALE
    firsts, lasts = stretches(profile.known_hours[row])
    comes_and_goes = len(firsts) >= HABIT and int(np.max(lasts - firsts)) * HOUR < DAY
    return comes_and_goes and watched >= found.policy.guardrails.min_history and not is_overdue


def _coverage(known: Flags) -> Numbers:
    """The part of the hours that are known, from the first that is."""
    part: Numbers = known.sum(axis=-1) / (known.shape[-1] - known.argmax(axis=-1))
    return part
