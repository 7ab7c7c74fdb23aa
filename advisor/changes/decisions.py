"""What a command, a click or auto mode can decide. Nothing here touches the cluster: the lock's holder does that.

Each decision reads and writes in one transaction, so of two that race, one wins and the other is Refused.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from advisor.changes.ledger import Ledger
from advisor.domain.binding import Binding
from advisor.domain.errors import AdvisorError, InputError
from advisor.domain.journal import Happening, Pause
from advisor.domain.proposal import ADVISOR, IN_FORCE, ON_CLUSTER, Origin, Proposal, State, Undo, by_tenant, layered
from advisor.domain.quota import NO_QUOTA, Quota, Resource, inherited, precedence
from advisor.domain.tenant import DEFAULT_CLIENT, DEFAULT_PAIR, Entity
from advisor.domain.units import format_duration
from advisor.store.database import Store
from advisor.store.facts import PAUSE


class Refused(AdvisorError):
    """The decision does not fit the state of things, and changed nothing."""


def approve(store: Store, number: int, actor: str, now: datetime, lasts: timedelta | None = None) -> Proposal:
    """With `lasts`, only for that long. It stays pending if it needs a second approver."""
    with store.transaction():
        ledger, proposal = Ledger(store, now, actor), _pending(store, number, now)
        if actor in proposal.approvers:
            raise Refused(f"Proposal {number} needs a second approver; {actor} has already approved it.")
        if timedelta(0) in (lasts, proposal.lasts):
            raise InputError("The time for which it lasts must be longer than zero.")
        lasts = min(filter(None, (lasts, proposal.lasts)), default=None)
        proposal = replace(proposal, approvers=(*proposal.approvers, actor), lasts=lasts)
        if len(proposal.approvers) < proposal.approvals_needed:
            return ledger.amend(proposal, Happening.SECONDED, "Approved by one; it needs a second approver.")
        # Layers lie in the order of approval, even if the clock has been set back.
        under = [p.approved_at for p in store.proposals.find(ON_CLUSTER, proposal.tenant) if p.approved_at]
        at = max([now, *(moment + timedelta.resolution for moment in under)])
        proposal = replace(proposal, approved_at=at, until=now + lasts if lasts else None, state=State.APPROVED)
        for_a_time = f", for {format_duration(lasts)}" if lasts else ""
        return ledger.amend(replace(proposal, note=None), State.APPROVED, f"{proposal.target}{for_a_time}")


def reject(store: Store, number: int, actor: str, now: datetime, reason: str) -> Proposal:
    with store.transaction():
        return Ledger(store, now, actor).move(
            _pending(store, number, now), State.REJECTED, reason or "No reason given."
        )


def snooze(store: Store, number: int, actor: str, now: datetime, length: timedelta) -> Proposal:
    """It stays open to a decision, but auto mode leaves it, and it does not expire meanwhile."""
    with store.transaction():
        proposal = _pending(store, number, now)
        if proposal.snoozed_until and proposal.snoozed_until > now:
            raise Refused(f"Proposal {number} is already snoozed.")
        proposal = replace(proposal, snoozed_until=now + length, expires=proposal.expires + length)
        return Ledger(store, now, actor).amend(proposal, Happening.SNOOZED, f"For {format_duration(length)}.")


def roll_back(store: Store, number: int, actor: str, now: datetime, why: str = "") -> Proposal:
    """Back to exactly what was there before it."""
    with store.transaction():
        proposal = store.proposals.get(number)
        if proposal.replaced_by and store.proposals.get(proposal.replaced_by).state is not State.VOIDED:
            raise Refused(f"Proposal {number} was replaced by {proposal.replaced_by}. Roll that back first.")
        if proposal.state not in IN_FORCE:
            raise Refused(f"Proposal {number} is {proposal.state.label}, so there is nothing to roll back.")
        return undo(Ledger(store, now, actor), proposal, Undo(actor), why or f"Rolled back by {actor}.")


def approved_since(store: Store, since: datetime) -> list[Proposal]:
    """What `roll_back_since` begins with. It goes on to those that these had replaced."""
    return [p for p in store.proposals.open(IN_FORCE) if p.approved_at and p.approved_at >= since]


def roll_back_since(store: Store, since: datetime, actor: str, now: datetime, why: str = "") -> list[Proposal]:
    """Everything approved from that time on that still has an effect."""
    with store.transaction():
        undone = []
        while late := approved_since(store, since):
            late.sort(key=lambda proposal: not proposal.is_temporary)  # before what they rest on ends them
            undone += [roll_back(store, proposal.id, actor, now, why) for proposal in late]
        return undone


def caps_on(store: Store, tenant: str | None) -> list[Proposal]:
    """Our caps on one tenant, or on all: planned caps and temporary cuts, but no lasting tier and no default."""
    return [proposal for proposal in store.proposals.find(IN_FORCE, tenant) if _is_cap(store, proposal)]


def release(store: Store, tenant: str | None, actor: str, now: datetime) -> list[Proposal]:
    """Lifts those caps, back to before the first of them. Whatever else they raised stays raised."""
    with store.transaction():
        ledger, released = Ledger(store, now, actor), []
        while caps := caps_on(store, tenant):
            for cap in caps:
                if rest := _raising_part(store, cap):
                    kept = store.proposals.add(rest)
                    ledger.amend(kept, kept.state, f"{kept.target}. It stays from proposal {cap.id}, as it is no cap.")
                released.append(undo(ledger, cap, Undo(actor, State.RELEASED), f"Released by {actor}."))
        return released


def pause(store: Store, actor: str, now: datetime, why: str = "") -> None:
    with store.transaction():
        if paused := store.facts.get(PAUSE):
            raise Refused(f"Already paused, by {paused.by}.")
        store.facts.set(PAUSE, Pause(actor, now, why))
        Ledger(store, now, actor).note(Happening.PAUSED, why or "The daemon starts no change of its own.")


def resume(store: Store, actor: str, now: datetime) -> None:
    with store.transaction():
        if not store.facts.get(PAUSE):
            raise Refused("It is not paused.")
        store.facts.set(PAUSE, None)
        Ledger(store, now, actor).note(Happening.RESUMED, "The daemon may start changes of its own again.")


def undo(ledger: Ledger, proposal: Proposal, how: Undo, why: str) -> Proposal:
    """Takes a layer away, and brings back any that it replaced."""
    if proposal.is_loan:  # which is no change of the tenant's quota, to announce or to start a cooldown
        how = how if how.becomes is State.ROLLED_BACK else replace(how, becomes=State.RETURNED)
        recalled = replace(proposal, state=State.UNDOING, undo=how, note=why, until=ledger.now)
        return ledger.amend(recalled, Happening.RECALLED, why)
    for older in _replaced_by(ledger.store, proposal):
        restored = replace(older, state=older.verdict or State.APPLIED, replaced_by=None, note=None)
        Ledger(ledger.store, ledger.now, ADVISOR).amend(restored, Happening.RESTORED, f"{proposal.id} is being undone.")
    if proposal.has_started and not proposal.is_temporary and how.becomes is not State.RELEASED:
        for raised in ledger.store.proposals.find(IN_FORCE, proposal.tenant):
            if raised.origin in (
                Origin.THROTTLING,
                Origin.LOAN,
            ):  # it would linger as a quota that was never there before
                undo(ledger, raised, replace(how, becomes=State.ENDED), f"{proposal.id} is being undone.")
    return ledger.move(replace(proposal, undo=how), State.UNDOING if proposal.has_started else how.becomes, why)


def _pending(store: Store, number: int, now: datetime) -> Proposal:
    proposal = store.proposals.get(number)
    if proposal.state is not State.PENDING:
        raise Refused(f"Proposal {number} is already {proposal.state.label}. {proposal.note or ''}".strip())
    if proposal.expires <= now:
        raise Refused(f"Proposal {number} has expired.")
    return proposal


def _replaced_by(store: Store, proposal: Proposal) -> list[Proposal]:
    return [p for p in store.proposals.find([State.REPLACED], proposal.tenant) if p.replaced_by == proposal.id]


def _is_cap(store: Store, proposal: Proposal) -> bool:
    """A cap that took the place of a tighter one is a cap too. One that holds off a lower default is none."""
    if Entity.of(proposal.tenant).is_default or proposal.origin is Origin.FOUND:
        return False
    if proposal.target.tier and not proposal.is_temporary:
        return False
    if proposal.has_started and not _capped_keys(store, proposal):
        return False
    return proposal.is_cut or any(_is_cap(store, older) for older in _replaced_by(store, proposal))


def _capped_keys(store: Store, cap: Proposal) -> list[Resource]:
    """Those in which the tenant would get more with none of our caps."""
    ours = store.proposals.find((*IN_FORCE, State.REPLACED), cap.tenant)
    tiers = [p for p in ours if p.has_started and p.target.tier and not p.is_temporary]
    without = with_fallback(store, cap.tenant, layered(cap.original or NO_QUOTA, by_tenant(tiers).get(cap.tenant, ())))
    raw = cap.spread.to_raw(cap.target.quota)
    return [key for key in cap.target.sets if raw.limit(key) <= without.limit(key)]


def _raising_part(store: Store, cap: Proposal) -> Proposal | None:
    """The part of a cap that is above what would come back without it, as a proposal of its own."""
    target = cap.target.without(_capped_keys(store, cap))
    is_left = cap.has_started and target.sets
    return replace(cap, target=target, is_cut=False, victims=(), replay=None, risk="") if is_left else None


def with_fallback(store: Store, tenant: str, raw: Quota) -> Quota:
    """What would hold the tenant's clients if this were its entry."""
    levels = {entry: store.quotas.seen_of(entry) for entry in (*precedence(tenant), DEFAULT_PAIR, DEFAULT_CLIENT)}
    return raw.over(inherited(levels, tenant)).over(Binding(levels).of_each_client(tenant))
