"""Fills the outbox from the journal. The cursor moves in the same transaction, so nothing is missed or said twice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from advisor.domain.clock import DAY, MINUTE
from advisor.domain.journal import Entry, Happening
from advisor.domain.proposal import Origin, Proposal, State
from advisor.policy.schema import Policy
from advisor.slack.news import is_news, news
from advisor.store.database import Store
from advisor.store.facts import Fact
from advisor.store.outbox import Kind, Message, Outbox


@dataclass(frozen=True, slots=True)
class _Burst:
    """The message that planned automatic changes are joining, as the hourly budget lets them through."""

    message: int
    began: datetime
    latest: datetime


_CURSOR = Fact("slack cursor", int)
_BURST = Fact("slack burst", _Burst)
_EPISODE = Fact("slack episode", int)  # the message on the one that is under way
_BURST_GAP = 90 * MINUTE
_MOST_CARDS = 3  # more than this at once make a group
_WRITES = (Happening.INTENT, Happening.WRITTEN, Happening.NOT_WRITTEN)
_LOANS = (State.LENT, Happening.RECALLED, State.RETURNED)  # they come and go all day, and the digest sums them up
_FOLLOWED = tuple(kind for kind in (*State, *Happening) if kind not in (*_WRITES, *_LOANS))


def begin(store: Store, now: datetime) -> None:
    """The first time, skips all that is past and asks about what is pending."""
    if store.facts.get(_CURSOR) is None:
        with store.transaction():
            _ask(Outbox(store.connection), store.proposals.find([State.PENDING]), now)
            store.facts.set(_CURSOR, store.journal.last_id())


def is_behind(store: Store) -> bool:
    return bool(store.journal.find(after=store.facts.get(_CURSOR), kinds=_FOLLOWED, first=1))


def follow(store: Store, policy: Policy, now: datetime) -> None:
    with store.transaction(writes=False):  # decoding a large plan takes a while, so it is done without the lock
        cursor, last = store.facts.get(_CURSOR), store.journal.last_id()
        if cursor == last:
            return
        entries = store.journal.find(after=cursor, kinds=_FOLLOWED)
        proposals = {number: store.proposals.get(number) for number in {e.proposal for e in entries} if number}

    def those(*kinds: State | Happening) -> list[Proposal]:
        return [proposals[n] for n in sorted({e.proposal for e in entries if e.proposal and e.kind in kinds})]

    outbox = Outbox(store.connection)
    with store.transaction():
        outbox.refresh((message.id for message in outbox.showing(proposals)), now)
        if told := [entry for entry in _follow_episode(store, entries, now) if is_news(entry)]:
            outbox.add(Message(Kind.NEWS, now, news(told, policy.cluster.name, now)))
        pending = [proposal for proposal in those(State.PENDING) if proposal.state is State.PENDING]
        _ask(outbox, _fold_repeats(store, pending, now), now)
        _announce(store, [proposal for proposal in those(State.APPROVED) if proposal.is_automatic], now)
        for proposal in those(Happening.SNOOZED):
            outbox.add(Message(Kind.REMINDER, now), [proposal.id], due=proposal.snoozed_until)
        if policy.cluster.writer == "git":
            _attach_patches(outbox, those(State.APPROVED, State.UNDOING), now)
        store.facts.set(_CURSOR, last)


def _follow_episode(store: Store, entries: Sequence[Entry], now: datetime) -> list[Entry]:
    """Returns the entries that it has not dealt with. An episode that began and ended unseen is mere news."""
    outbox, rest = Outbox(store.connection), list(entries)
    bounds = [entry for entry in entries if entry.kind in (Happening.EPISODE, Happening.EPISODE_OVER)]
    if bounds and (message := store.facts.get(_EPISODE)):
        outbox.refresh([message], now)
        store.facts.set(_EPISODE, None)
        if bounds[0].kind is Happening.EPISODE_OVER:
            rest.remove(bounds[0])
    if bounds and bounds[-1].kind is Happening.EPISODE:
        store.facts.set(_EPISODE, outbox.add(Message(Kind.EPISODE, now, entry=bounds[-1].id)).id)
        rest.remove(bounds[-1])
    return rest


def _fold_repeats(store: Store, pending: Sequence[Proposal], now: datetime) -> list[Proposal]:
    """Returns what deserves a message of its own.

    A nightly job would wake its owner every hour of every night. So a live cap on a tenant that the channel has been
    asked about goes into the episode's message, beside the planned cap that would end the matter.
    """
    outbox, message = Outbox(store.connection), store.facts.get(_EPISODE)
    if message is None:
        return list(pending)
    began, fresh = outbox.get(message).created, []
    for proposal in pending:
        is_live_cap = proposal.origin is Origin.EPISODE
        earlier = store.proposals.find([State.PENDING, State.EXPIRED], proposal.tenant) if is_live_cap else []
        cures = [p.id for p in earlier if p.state is State.PENDING and p.victims]
        if cures or any(p.state is State.EXPIRED and p.origin is Origin.EPISODE and p.expires > began for p in earlier):
            outbox.extend(message, [*cures, proposal.id])
            outbox.refresh([message], now)
        else:
            fresh.append(proposal)
    return fresh


def _ask(outbox: Outbox, pending: Sequence[Proposal], now: datetime) -> None:
    """What cannot wait is never buried among a plan's proposals."""
    _show(outbox, Kind.QUESTION, [proposal for proposal in pending if proposal.origin is not Origin.PLAN], now)
    _show(outbox, Kind.QUESTION, [proposal for proposal in pending if proposal.origin is Origin.PLAN], now)


def _announce(store: Store, automatic: Sequence[Proposal], now: datetime) -> None:
    outbox = Outbox(store.connection)
    _show(outbox, Kind.AUTOMATIC, [p for p in automatic if p.origin is not Origin.PLAN or p.victims], now)
    planned = [p.id for p in automatic if p.origin is Origin.PLAN and not p.victims]
    if not planned:
        return
    burst = store.facts.get(_BURST)
    if burst is None or now - burst.latest > _BURST_GAP or now - burst.began > DAY:
        burst = _Burst(outbox.add(Message(Kind.AUTOMATIC, now)).id, now, now)
    outbox.extend(burst.message, planned)
    outbox.refresh([burst.message], now)
    store.facts.set(_BURST, replace(burst, latest=now))


def _show(outbox: Outbox, kind: Kind, proposals: Sequence[Proposal], now: datetime) -> None:
    numbers = [proposal.id for proposal in proposals]
    for together in [numbers] if len(numbers) > _MOST_CARDS else [[number] for number in numbers]:
        message = outbox.add(Message(kind, now), together)
        outbox.add(Message(Kind.LIST if together[1:] else Kind.CHART, now, parent=message.id), together)


def _attach_patches(outbox: Outbox, decided: Sequence[Proposal], now: datetime) -> None:
    """One patch for each thread, in the latest message that the channel has on each proposal."""
    left = {proposal.id for proposal in decided}
    for message in reversed(outbox.showing(left)):
        is_in_channel = message.ts is not None or message.kind is Kind.AUTOMATIC
        if is_in_channel and message.parent is None and (its := left.intersection(outbox.proposals_of(message.id))):
            outbox.add(Message(Kind.PATCH, now, parent=message.id), its)
            left -= its
