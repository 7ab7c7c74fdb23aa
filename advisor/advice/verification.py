"""Holds what happened after a change against what its replay predicted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from advisor.advice.saturation import flagged
from advisor.advice.wording import some_of, total_length
from advisor.domain.clock import DAY, MINUTE
from advisor.domain.history import Flags, History, Signal
from advisor.domain.plan import Plan
from advisor.domain.proposal import Proposal
from advisor.domain.quota import DIRECTIONS, Quota, Resource
from advisor.domain.units import format_duration

TRIAL = DAY  # long enough to see a daily peak
LONGEST_TRIAL = 8 * DAY  # and a weekly job

# A replay is an estimate, and a five-minute step counts whole however briefly it was throttled.
_TOLERANCE = 1.5
_GRACE_MINUTES = 15
_LITTLE_BETTER = 0.8
# A broker lets a burst through, and a reading is a sample. This far above a quota, and for this long, is neither.
_WELL_ABOVE = 1.5
_STEPS_ABOVE = 3


@dataclass(frozen=True)
class Verdict:
    kind: Literal["harmed", "worked", "helped nobody", "unproven", "throttles"]
    why: str


def judge(proposal: Proposal, since: History, lent: Flags, plan: Plan | None, now: datetime) -> Verdict | None:
    """`since` starts once the change has settled. None means that it is too early to say.

    In the steps that are `lent`, the tenant's limit was a loan, so throttling is not held against the change.
    """
    row, target = since.rows[proposal.tenant], proposal.target
    measured = [since.usage[resource] for resource in target.sets if resource in since.usage]
    throttled = np.zeros(since.steps, bool)
    for resource in target.sets:
        usage = since.usage.get(resource)
        if usage and usage.throttled is not None and target.quota.limit(resource) < proposal.current.limit(resource):
            throttled |= usage.throttled[row]
    throttled &= ~flagged(since, Signal.RECOVERING)  # catching up after a lost broker says nothing of the quota
    minutes = (throttled & ~lent)[-(DAY // since.step) :].sum() * (since.step / MINUTE)
    predicted = proposal.replay.throttled_minutes if proposal.replay else 0.0
    apart = " apart from its loans" if lent.any() else ""
    against = f"throttled for {minutes:.0f} minutes in a day{apart}, where the replay predicted {predicted:.0f}"
    # A person who asked for a tier with no replay to go by has made no prediction to hold it to.
    if proposal.replay and minutes > _TOLERANCE * predicted + _GRACE_MINUTES:
        return Verdict("harmed", f"The tenant was {against}.")

    watched = max((np.isfinite(usage.mean[row]).sum() for usage in measured), default=0) * since.step
    has_run = not predicted or throttled.any()
    if now - since.start < TRIAL or (now - since.start < LONGEST_TRIAL and not (watched >= TRIAL / 2 and has_run)):
        return None
    if watched < TRIAL / 2:
        return Verdict("unproven", f"Only {format_duration(watched)} of usage came in, too little to judge it by.")
    if not proposal.replay and minutes > _GRACE_MINUTES:
        return Verdict("throttles", f"The tenant was throttled for {minutes:.0f} minutes in a day.")
    if proposal.victims and plan:
        if plan.end - since.start < TRIAL and now - since.start < LONGEST_TRIAL:
            return None
        before, after = _starved_per_day(plan, plan.start, since.start), _starved_per_day(plan, since.start, plan.end)
        change = f"Starved minutes a day went from {before:,.0f} to {after:,.0f}. The tenant was {against}."
        return Verdict("helped nobody" if after > _LITTLE_BETTER * before else "worked", change)
    return Verdict("worked", f"The tenant was {against if minutes or predicted else f'not throttled{apart}'}.")


def judge_default(since: History | None, heirs: Mapping[Resource, Sequence[str]]) -> Verdict:
    """A default is judged by the tenants that inherit it. It is never rolled back: it may be containing a runaway."""
    if since is None:
        return Verdict("worked", "No tenant inherits it yet.")
    throttled, watched = np.zeros((len(since.tenants), since.steps), bool), np.zeros(since.steps, bool)
    for resource, tenants in heirs.items():
        if usage := since.usage.get(resource):
            rows = [since.rows[tenant] for tenant in tenants]
            watched |= np.isfinite(usage.mean[rows]).any(axis=0)
            if usage.throttled is not None:
                throttled[rows] |= usage.throttled[rows]
    minutes = (throttled & ~flagged(since, Signal.RECOVERING)).sum(axis=1) * (since.step / MINUTE)
    if held := [since.tenants[row] for row in np.argsort(-minutes, kind="stable") if minutes[row] > _GRACE_MINUTES]:
        harm = f"It throttled {some_of(held)} for up to {total_length(minutes.max())}."
        return Verdict("throttles", f"{harm} A tenant that needs more should get a quota of its own.")
    if (length := int(watched.sum()) * since.step) < TRIAL / 2:
        return Verdict("unproven", f"Only {format_duration(length)} of usage came in, too little to judge it by.")
    return Verdict("worked", "It throttled no tenant that inherits it for long.")


def runs_above(history: History, raw: Mapping[str, Quota], brokers: int | None) -> dict[str, list[Resource]]:
    """Who ran well above these quotas with no throttling, and in what. With no `brokers`, quotas are cluster-wide."""
    tenants = [tenant for tenant in raw if tenant in history.rows and tenant not in history.inferred]
    rows = [history.rows[tenant] for tenant in tenants]
    found: dict[str, list[Resource]] = {}
    for direction in DIRECTIONS if tenants and history.steps >= _STEPS_ABOVE else ():
        if (usage := history.usage.get(direction)) is None:
            continue
        rates = usage.mean[rows]
        if brokers:  # with no share measured, the busiest broker has an even part at least
            rates = rates * (1 / brokers if usage.share is None else np.fmax(usage.share[rows], 1 / brokers))
        above = rates > _WELL_ABOVE * np.array([[raw[tenant].limit(direction)] for tenant in tenants])
        if usage.throttled is not None:
            above &= ~usage.throttled[rows]
        lasting = np.all(sliding_window_view(above, _STEPS_ABOVE, axis=1), axis=2)
        for row in np.flatnonzero(np.any(lasting, axis=1)):
            found.setdefault(tenants[row], []).append(direction)
    return found


def _starved_per_day(plan: Plan, start: datetime, end: datetime) -> float:
    minutes = sum(episode.starved_minutes for episode in plan.episodes if start <= episode.start < end)
    return minutes / max((end - start) / DAY, 1)
