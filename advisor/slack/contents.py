"""What a message in the outbox says. It is worked out as it is sent, so that one held up by an outage is current."""

from dataclasses import dataclass
from datetime import datetime

from advisor.domain.clock import WEEK
from advisor.domain.journal import Entry, Happening
from advisor.domain.proposal import Proposal, State
from advisor.planning.subject import StoredSubject
from advisor.policy.schema import Policy
from advisor.reports.gitops import patch_for
from advisor.slack.cards import card
from advisor.slack.episodes import episode
from advisor.slack.groups import group, listing
from advisor.store.database import Store
from advisor.store.outbox import Content, Kind, Message, Outbox


@dataclass(frozen=True, slots=True)
class File:
    extension: str
    title: str
    data: bytes


def proposals_in(store: Store, message: Message) -> list[Proposal]:
    with store.transaction(writes=False):
        return [store.proposals.get(number) for number in Outbox(store.connection).proposals_of(message.id)]


def content_of(store: Store, policy: Policy, message: Message, now: datetime) -> Content | None:
    """None if it is no longer worth posting."""
    if not message.kind.is_live:
        return None if message.kind is Kind.DIGEST and now - message.created >= WEEK else message.content
    proposals = proposals_in(store, message)
    if message.kind is Kind.EPISODE:
        return episode(*_bounds(store, message), proposals, policy, now)
    asks = message.kind in (Kind.QUESTION, Kind.REMINDER)
    if asks and message.ts is None and not any(proposal.state is State.PENDING for proposal in proposals):
        return None
    if len(proposals) > 1:
        return group(message, proposals, policy, now)
    is_reminder = message.kind is Kind.REMINDER and proposals[0].state is State.PENDING
    return card_of(store, policy, proposals[0], now, "Reminder: " if is_reminder else "")


def card_of(store: Store, policy: Policy, proposal: Proposal, now: datetime, lead: str = "") -> Content:
    return card(proposal, store.journal.find(proposal=proposal.id, kinds=tuple(State)), policy, now, lead)


def file_of(store: Store, policy: Policy, message: Message, now: datetime) -> File | None:
    """None if there is nothing to show."""
    proposals = proposals_in(store, message)
    if message.kind is Kind.LIST:
        return File("txt", f"All {len(proposals):,} proposals", listing(proposals).encode())
    if message.kind is Kind.PATCH:
        awaited = [proposal for proposal in proposals if proposal.state in (State.APPROVED, State.UNDOING)]
        return File("txt", "The patch to commit", patch_for(store, policy, awaited).encode()) if awaited else None
    return _chart(store, policy, proposals[0], now)


def _bounds(store: Store, message: Message) -> tuple[Entry, Entry | None]:
    began, *ended = store.journal.find(
        after=message.entry - 1, kinds=[Happening.EPISODE, Happening.EPISODE_OVER], first=2
    )
    return began, next(iter(ended), None)


def _chart(store: Store, policy: Policy, proposal: Proposal, now: datetime) -> File | None:
    if proposal.tenant not in store.history.tenants():
        return None
    from advisor.reports.charts import tenant_png  # matplotlib is slow to import, and large

    history = StoredSubject(store, now).history(WEEK, [proposal.tenant])
    plan = store.plans.latest([proposal.tenant])
    advice = plan.advice.get(proposal.tenant) if plan else None
    png = tenant_png(history, proposal.tenant, proposal.target, policy.timezone, advice.bands if advice else {})
    return File("png", f"The last week against proposal {proposal.id}", png)
