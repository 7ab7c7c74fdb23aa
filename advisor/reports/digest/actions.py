"""The things worth doing: first those that end this week's harm, by the minutes of it, then those that prevent some."""

from collections.abc import Iterator
from datetime import datetime
from math import inf

from advisor.advice.growth import describe_weeks_left
from advisor.advice.wording import noun, some_of, times
from advisor.domain.clock import DAY, WEEK
from advisor.domain.journal import Happening
from advisor.domain.plan import Episode, Finding, FindingKind
from advisor.domain.proposal import BINDING, Origin, Proposal, State
from advisor.domain.quota import Resource
from advisor.domain.target import Target
from advisor.domain.units import count, format_duration
from advisor.reports.digest.week import Week
from advisor.reports.phrases import format_hours, minutes_full

_MOST_RAISES = 2
_SOON = 2 * WEEK  # for a tenant to outgrow its tier
_FEW_WEEKS_LEFT = 8  # of capacity, which takes longer to get


def worth_doing(week: Week) -> list[str]:
    cures = sorted([*_caps(week), *_shortages(week), *_raises(week), *_storms(week)], key=lambda cure: -cure[0])
    return [*_blindness(week), *(text for _, text in cures), *_precautions(week)]


def time_full(episodes: list[Episode]) -> str:
    return f"{times(len(episodes))}, for {format_hours(minutes_full(episodes))}"


def _blindness(week: Week) -> Iterator[str]:
    if week.records and (age := week.records.now - week.plan.end) > DAY:
        yield f"Check that the advisor is running: its plan rests on history that ended {format_duration(age)} ago."


def _caps(week: Week) -> Iterator[tuple[float, str]]:
    every = week.episodes()
    for finding in week.findings(FindingKind.NOISY_TENANT):
        tenant, resource = finding.principal, finding.direction
        if tenant is None or resource is None:
            continue
        episodes = [episode for episode in every if tenant in episode.offenders and episode.direction is resource]
        capped_at = _capped_at(week, tenant)
        if not episodes or (capped_at and capped_at > episodes[-1].start):
            continue
        minutes = sum(episode.starved_minutes / len(episode.offenders) for episode in episodes)
        harm = f"it filled {noun(resource)} {time_full(episodes)}"
        if week.owner is None and (victims := max(episode.victims for episode in episodes)):
            harm += f", starving up to {count(victims, 'tenant')}"
        advice = week.plan.advice[tenant]
        if resource in advice.target.keep:
            yield minutes, f"Look into {week.label(tenant)}: {harm}. The plan has no cap for it; `explain` says why."
        elif capped_at and advice.current[resource] == advice.target.quota[resource] and not _waiting(week, tenant):
            yield minutes, f"Look into {week.label(tenant)}: its cap is in force, yet {harm}."
        else:
            outcome = f" Under the cap {advice.replay.outcome}." if advice.replay and advice.replay.outcome else ""
            cap = _cap(advice.target, resource)
            yield minutes, f"Cap {week.label(tenant)} at {cap}: {harm}.{outcome}{_pointer(week, tenant)}"


def _cap(target: Target, resource: Resource) -> str:
    base = target.quota[resource]
    raised = [f"{resource.show(w.quota[resource])} {w.span}" for w in target.windows if w.quota[resource] != base]
    return resource.show(base) + (f" ({'; '.join(raised)})" if raised else "")


def _capped_at(week: Week, tenant: str) -> datetime | None:
    in_force = week.records.in_state(*BINDING) if week.records else []
    applied = (p.applied_at for p in in_force if p.tenant == tenant and not p.is_temporary)
    return max(filter(None, applied), default=None)


def _shortages(week: Week) -> Iterator[tuple[float, str]]:
    for finding in week.findings(FindingKind.UNDERSIZED):
        if finding.expected:
            yield inf, finding.summary
        elif episodes := [e for e in week.episodes() if e.direction is finding.direction and not e.offenders]:
            minutes = sum(episode.starved_minutes for episode in episodes)
            harm = f"it was full {time_full(episodes)}, with every tenant at its usual level"
            yield minutes, f"Add {finding.direction} capacity, or spread the load: {harm}. No quota cures this."


def _raises(week: Week) -> Iterator[tuple[float, str]]:
    """Many raises are one thing to do, so that they do not crowd out the rest."""
    raises = sorted(_too_tight(week), reverse=True)
    if len(raises) > _MOST_RAISES:
        total, who = sum(minutes for minutes, _, _ in raises), some_of([week.label(one) for _, one, _ in raises])
        yield total, f"Raise the quotas of {who}: they were throttled for {format_hours(total)} in all."
        return
    for minutes, tenant, quota in raises:
        harm = f"it was throttled for {format_hours(minutes)}"
        yield minutes, f"Raise {week.label(tenant)} to {quota}: {harm}.{_pointer(week, tenant)}"


def _too_tight(week: Week) -> Iterator[tuple[float, str, str]]:
    """The minutes throttled, the tenant, and the higher quota that the plan has for it."""
    findings = {finding.principal: finding for finding in week.findings(FindingKind.THROTTLED)}
    for tenant, (minutes, _) in (week.throttled or {}).items():
        if minutes and tenant in findings and (resource := findings[tenant].direction):
            advice = week.plan.advice[tenant]
            target, now = advice.target, advice.current[resource]
            if resource in target.sets and (now is None or target.quota.limit(resource) > now):
                yield minutes, tenant, target.tier or resource.show(target.quota[resource])


def _storms(week: Week) -> Iterator[tuple[float, str]]:
    for finding in week.new_findings(FindingKind.STORM):
        yield finding.minutes, finding.summary


def _waiting(week: Week, tenant: str) -> Proposal | None:
    return week.records.waiting.get(tenant) if week.records else None


def _pointer(week: Week, tenant: str) -> str:
    """To the proposal to approve, or else to the reason why there is none."""
    if waiting := _waiting(week, tenant):
        return f" Proposal {waiting.id} is waiting."
    refused = week.records.in_state(State.REJECTED, State.ROLLED_BACK) if week.records else []
    own = [proposal for proposal in refused if proposal.tenant == tenant and proposal.origin is Origin.PLAN]
    last = max(own, key=lambda proposal: proposal.id, default=None)
    return f" Proposal {last.id} was {last.state.label}." if last else ""


def _precautions(week: Week) -> Iterator[str]:
    for resource, capacity in week.plan.capacity.items():
        if week.owner is None and capacity.weeks_left is not None and capacity.weeks_left <= _FEW_WEEKS_LEFT:
            yield f"Order {resource} capacity: at this growth it is {describe_weeks_left(capacity.weeks_left)}."
    if week.records and week.records.during([Happening.RIVAL]):
        yield "Find the other writer that keeps reverting the advisor's changes; if it is Git, set cluster.writer."
    if week.records and (unbound := week.records.in_state(State.NOT_BINDING)):
        who = some_of(list(dict.fromkeys(week.label(proposal.tenant) for proposal in unbound)))
        yield f"Look into the quota of {who}: it is stored but does not bind. `proposals` says why."
    if week.records and week.records.pause and week.owner is None:
        yield f"Resume the advisor: it has been paused for {format_duration(week.records.now - week.records.pause.at)}."
    growing = week.findings(FindingKind.OUTGROWING)
    if soon := [f for f in growing if f.expected and f.expected <= week.plan.end + _SOON]:
        yield f"Make room for growth: {_who(week, soon)} will need a larger tier within {format_duration(_SOON)}."
    if loose := week.new_findings(FindingKind.OVERSIZED):
        yield f"Tighten the quota of {_who(week, loose)}: it would not contain a runaway."
    if week.records and (waiting := week.records.in_state(State.PENDING)):
        yield f"Decide on {count(len(waiting), 'waiting proposal')}."


def _who(week: Week, findings: list[Finding]) -> str:
    return some_of(list(dict.fromkeys(week.label(finding.principal or "") for finding in findings)))
