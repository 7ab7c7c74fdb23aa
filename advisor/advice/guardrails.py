"""What is worth proposing, what needs a person, and what has to wait. Each refusal is a sentence that says why."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import inf

from advisor.domain.proposal import Origin, Proposal
from advisor.domain.quota import Quota
from advisor.domain.target import Target
from advisor.domain.tenant import Entity, is_shared
from advisor.domain.units import format_duration
from advisor.domain.window import DAYS, MINUTES_IN_DAY, Window
from advisor.policy.guardrails import Guardrails
from advisor.policy.schema import Policy
from advisor.policy.tenants import Priority, TenantRule

A_FIFTH = 0.2


def moved(old: float, new: float, by: float = A_FIFTH) -> bool:
    if inf in (old, new):
        return old != new
    return abs(new - old) >= max(by, 1e-4) * old * (1 - 1e-9)


def differs(old: Target, new: Target, by: float = A_FIFTH) -> bool:
    """Whether the tier is another, or at some time of the week a rate that `new` sets has moved by this much."""
    if old.tier and new.tier and old.tier != new.tier:
        return True
    return any(
        moved(before.limit(resource), after.limit(resource), by)
        for before, after in _through_the_week(old, new)
        for resource in new.sets
    )


def is_cut(target: Target, current: Quota, windows: tuple[Window, ...] = ()) -> bool:
    """Whether it is below the current quota and windows at any time of the week."""
    moments = _through_the_week(Target(target.tenant, current, windows=windows), target)
    return any(after.keeping(target.keep, before).is_below(before) for before, after in moments)


def needs_person(tenant: str, rule: TenantRule, cuts: bool, is_first: bool) -> str | None:
    if Entity.of(tenant).is_default:
        return "The default quota always needs a person."
    if rule.priority is Priority.CRITICAL and (cuts or is_first):
        return f"{'A first quota' if is_first else 'A cut'} for a critical tenant always needs a person."
    if cuts and (rule.shared or is_shared(tenant)):
        return "A cut for a principal that many applications share always needs a person."
    return None


def approvals_needed(guardrails: Guardrails, rule: TenantRule, cuts: bool) -> int:
    wanted = guardrails.two_approvers
    return 2 if (cuts and "cuts" in wanted) or (rule.priority is Priority.CRITICAL and "critical" in wanted) else 1


@dataclass(frozen=True)
class Conditions:
    """The state of things, as far as it bears on starting a change."""

    now: datetime
    paused: bool = False
    recovering: bool = False
    fresh: bool = False  # the newest usage is recent and whole


def auto_hold(
    proposal: Proposal, policy: Policy, conditions: Conditions, last_changed: datetime | None, used: int
) -> str | None:
    """Why auto mode may not approve this now. `used` is how many of its kind auto mode approved in the last hour."""
    limits, now = policy.guardrails, conditions.now
    if proposal.needs_person:
        return proposal.needs_person
    if proposal.approvals_needed > 1:
        return "The policy asks for two approvers."
    if proposal.is_cut and limits.raise_only:
        return "Auto mode only raises (raise_only), so this cut needs a person."
    if proposal.snoozed_until and proposal.snoozed_until > now:
        return "It is snoozed."
    if hold := start_hold(proposal, policy, conditions, automatic=True):
        return hold
    if is_relief(proposal):
        return None
    if proposal.origin is Origin.PLAN and last_changed and abs(now - last_changed) < limits.cooldown:
        return f"This tenant was changed less than {format_duration(limits.cooldown)} ago (cooldown)."
    if used >= limits.max_changes_per_hour:
        return f"This hour's {limits.max_changes_per_hour} automatic changes are spent (max_changes_per_hour)."
    return None


def start_hold(proposal: Proposal, policy: Policy, conditions: Conditions, automatic: bool) -> str | None:
    """Why an approved proposal may not start now."""
    if proposal.origin is Origin.OVERRIDE:
        return None
    if automatic and conditions.paused:
        return "The daemon is paused."
    if proposal.is_cut and conditions.recovering:
        return "The cluster is recovering, and recovery is never throttled."
    if automatic and proposal.is_cut and not conditions.fresh:
        return "The newest usage is missing, stale or partial, which supports no cut."
    if not is_relief(proposal):
        for freeze in policy.guardrails.freeze:
            if freeze.span.covers(conditions.now, policy.timezone):
                return f"Changes are frozen {freeze.span}."
    return None


def is_relief(proposal: Proposal) -> bool:
    """A throttled service's raise, which no freeze, cooldown or budget holds back."""
    return proposal.origin is Origin.THROTTLING


def _through_the_week(old: Target, new: Target) -> Sequence[tuple[Quota, Quota]]:
    """The two targets' quotas, at every minute of the week at which either changes."""
    edges = {edge for target in (old, new) for window in target.windows for span in _minutes(window) for edge in span}
    return [(_at_minute(old, minute), _at_minute(new, minute)) for minute in edges or {0}]


def _minutes(window: Window) -> list[tuple[int, int]]:
    starts = (DAYS.index(day) * MINUTES_IN_DAY + window.span.start for day in window.span.days or DAYS)
    return [(start, start + window.span.minutes) for start in starts]


def _at_minute(target: Target, minute: int) -> Quota:
    for window in target.windows:
        if any((minute - start) % (7 * MINUTES_IN_DAY) < end - start for start, end in _minutes(window)):
            return window.quota
    return target.quota
