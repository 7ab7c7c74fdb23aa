"""Holds what happened after a change against what its replay predicted."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np

from advisor.advice.capacity import flagged
from advisor.domain.clock import DAY, MINUTE
from advisor.domain.history import History, Signal
from advisor.domain.plan import Plan
from advisor.domain.proposal import Proposal
from advisor.domain.units import format_duration

TRIAL = DAY  # long enough to see a daily peak
LONGEST_TRIAL = 8 * DAY  # and a weekly job

# A replay is an estimate, and a five-minute step counts whole however briefly it was throttled.
_TOLERANCE = 1.5
_GRACE_MINUTES = 15
_LITTLE_BETTER = 0.8


@dataclass(frozen=True)
class Verdict:
    kind: Literal["harmed", "worked", "helped nobody"]
    why: str


def judge(proposal: Proposal, since: History, plan: Plan | None, now: datetime) -> Verdict | None:
    """`since` starts once the change has settled. None means that it is too early to say."""
    row, target = since.rows[proposal.tenant], proposal.target
    measured = [since.usage[resource] for resource in target.sets if resource in since.usage]
    throttled = np.zeros(since.steps, bool)
    for resource in target.sets:
        usage = since.usage.get(resource)
        if usage and usage.throttled is not None and target.quota.limit(resource) < proposal.current.limit(resource):
            throttled |= usage.throttled[row]
    throttled &= ~flagged(since, Signal.RECOVERING)  # catching up after a lost broker says nothing of the quota
    minutes = throttled[-(DAY // since.step) :].sum() * (since.step / MINUTE)
    predicted = proposal.replay.throttled_minutes if proposal.replay else 0.0
    against = f"throttled for {minutes:.0f} minutes in a day, where the replay predicted {predicted:.0f}"
    # A person who asked for a tier with no replay to go by has made no prediction to hold it to.
    if proposal.replay and minutes > _TOLERANCE * predicted + _GRACE_MINUTES:
        return Verdict("harmed", f"The tenant was {against}.")

    watched = max((np.isfinite(usage.mean[row]).sum() for usage in measured), default=0) * since.step
    has_run = not predicted or throttled.any()
    if now - since.start < TRIAL or (now - since.start < LONGEST_TRIAL and not (watched >= TRIAL / 2 and has_run)):
        return None
    if watched < TRIAL / 2:
        return Verdict("worked", f"No harm was seen, but only {format_duration(watched)} of usage came in.")
    if proposal.victims and plan:
        if plan.end - since.start < TRIAL and now - since.start < LONGEST_TRIAL:
            return None
        before, after = _starved_per_day(plan, plan.start, since.start), _starved_per_day(plan, since.start, plan.end)
        change = f"Starved minutes a day went from {before:,.0f} to {after:,.0f}. The tenant was {against}."
        return Verdict("helped nobody" if after > _LITTLE_BETTER * before else "worked", change)
    return Verdict("worked", f"The tenant was {against}." if minutes or predicted else "The tenant was not throttled.")


def _starved_per_day(plan: Plan, start: datetime, end: datetime) -> float:
    minutes = sum(episode.starved_minutes for episode in plan.episodes if start <= episode.start < end)
    return minutes / max((end - start) / DAY, 1)
