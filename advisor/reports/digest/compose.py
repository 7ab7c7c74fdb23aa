"""Puts a digest together, and decides whether the week was quiet."""

from collections.abc import Iterator

from advisor.advice.wording import date
from advisor.domain.clock import SECOND, WEEK
from advisor.domain.plan import Role
from advisor.domain.progress import Progress, unwatched
from advisor.domain.units import count
from advisor.planning.subject import Subject
from advisor.policy.schema import Policy
from advisor.reports.digest.actions import worth_doing
from advisor.reports.digest.content import MOST_LINES, Digest, one_line
from advisor.reports.digest.sections import CHANGES, DRIFTS, capacity_outlook, sections
from advisor.reports.digest.week import Week, gather


def build_digest(subject: Subject, policy: Policy, owner: str | None = None, progress: Progress = unwatched) -> Digest:
    """With `owner`, it speaks only of the tenants that the policy gives to that owner."""
    week = gather(subject, policy, owner, progress)
    end = week.plan.end
    whose = f", tenants of {owner}" if owner else ""
    title = one_line(f"Quotas on {policy.cluster.name}{whose}: the week to {date(end - SECOND, policy.timezone)}")
    actions, events = worth_doing(week), list(_events(week))
    if not actions and not events:
        return Digest(title, end - WEEK, end, _quiet(week), owner=owner)
    todo = f"{count(min(len(actions), MOST_LINES), 'thing')} worth doing." if actions else "Nothing needs doing."
    summary = f"This week: {', '.join(events)}. {todo}" if events else todo
    shown = tuple(map(one_line, actions[:MOST_LINES]))
    return Digest(title, end - WEEK, end, (summary,), shown, tuple(sections(week)), owner)


def _events(week: Week) -> Iterator[str]:
    """A job at its cap is a quota at work, so it disturbs no quiet week."""
    if episodes := week.episodes():
        yield f"{count(len(episodes), 'episode')} of a full cluster"
    throttled = (tenant for tenant, minutes in (week.throttled or {}).items() if minutes[0])
    if services := sum(week.plan.advice[tenant].role is not Role.JOB for tenant in throttled):
        yield f"{count(services, 'service')} throttled"
    if week.records and (changes := {entry.proposal for entry in week.records.during(CHANGES)}):
        yield count(len(changes), "change")
    if week.records and (drifted := {entry.tenant for entry in week.records.during(DRIFTS)}):
        yield f"{count(len(drifted), 'quota')} changed by someone else"


def _quiet(week: Week) -> tuple[str, str]:
    """It claims only what could be seen."""
    if not week.tenants:
        return "There is nothing to report.", "The history holds no traffic of these tenants."
    seen = ["no starvation"] * bool(week.plan.capacity) + ["no throttled service"] * (week.throttled is not None)
    verdict = f"A quiet week for {count(len(week.tenants), 'tenant')}: {', '.join([*seen, 'nothing to do'])}."
    if week.owner is None:
        return verdict, capacity_outlook(week.plan)
    return verdict, "No tenant of yours is about to outgrow its tier."
