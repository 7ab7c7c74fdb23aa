"""Puts the digest in the outbox once a week. One that is missed while the daemon is down is sent when it is back."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, tzinfo
from functools import partial

from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK
from advisor.domain.errors import AdvisorError
from advisor.domain.window import DAYS
from advisor.planning.child import Child
from advisor.planning.subject import StoredSubject
from advisor.policy.schema import Policy
from advisor.policy.slack import DigestSection
from advisor.reports.digest import Digest, build_digest
from advisor.slack.markup import plain, prose, section
from advisor.store.database import Store
from advisor.store.facts import Fact
from advisor.store.outbox import Content, Kind, Message, Outbox

_MOST_DETAIL = 1_000  # characters for each section; Slack refuses a message of about 13,000
_PATIENCE = HOUR  # for a new plan, and then for the digest itself


@dataclass(frozen=True, slots=True)
class _Done:
    until: datetime
    week: tuple[int, int] | None = None  # of the last digest, so that moving its day does not send two
    waiting_since: datetime | None = None  # for a plan from which to make the next


_DONE = Fact("slack digest", _Done)


def queue_digest(store: Store, policy: Policy, schedule: DigestSection, now: datetime) -> None:
    done = store.facts.get(_DONE)
    if done is None:
        store.facts.set(_DONE, _Done(now))
        return
    due = last_due(schedule, policy.timezone, now)
    week = due.astimezone(policy.timezone).isocalendar()[:2]
    if due <= done.until or week == done.week:
        return
    if _is_plan_outdated(store, policy, now) and now - (done.waiting_since or now) < _PATIENCE:
        if done.waiting_since is None:
            store.facts.set(_DONE, replace(done, waiting_since=now))
        return
    try:
        content = digest_content(_build(store, policy, now))
    except AdvisorError as error:
        raise AdvisorError(f"The weekly digest is waiting. {error}") from None
    with store.transaction():
        Outbox(store.connection).add(Message(Kind.DIGEST, due, content))
        store.facts.set(_DONE, _Done(now, week))


def _is_plan_outdated(store: Store, policy: Policy, now: datetime) -> bool:
    """As it is when the daemon has just come back. A digest from that plan would be of a week gone by."""
    plan = store.plans.latest([])
    return plan is not None and (plan.policy != policy.fingerprint or now - plan.made_at > DAY)


def _build(store: Store, policy: Policy, now: datetime) -> Digest:
    return Child(store.path, partial(_build_in_child, policy=policy, now=now)).result(_PATIENCE)


def _build_in_child(store: Store, policy: Policy, now: datetime) -> Digest:
    return build_digest(StoredSubject(store, now), policy)


def last_due(schedule: DigestSection, zone: tzinfo, now: datetime) -> datetime:
    today = now.astimezone(zone).date()
    day = today - (today.weekday() - DAYS.index(schedule.day)) % 7 * DAY
    wall = datetime.combine(day, time(), zone) + schedule.at * MINUTE
    return next(due for weeks in range(3) if (due := (wall - weeks * WEEK).astimezone(UTC)) <= now)


def digest_content(digest: Digest) -> Content:
    blocks = [section(f"*{prose(digest.title, 200)}*", *map(prose, digest.summary))]
    if digest.actions:
        actions = (f"{rank}. {prose(action, 500)}" for rank, action in enumerate(digest.actions, 1))
        blocks += [section("*Worth doing*", *actions), {"type": "divider"}]
    for part in digest.sections:
        lines = [f"*{part.title}:* {prose(part.lines[0], 300)}", *(f"• {prose(line, 300)}" for line in part.lines[1:])]
        while sum(map(len, lines)) > _MOST_DETAIL:
            lines.pop()
        blocks.append(section(*lines))
    return Content(plain(f"{digest.title}. {digest.summary[0]}", 500), blocks)
