"""Squares the journal with what the cluster shows: our writes in doubt, and other people's writes.

Everything here goes key by key. Someone's edit of one key takes only that key out of our hands.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from advisor.changes.ledger import Ledger
from advisor.domain.clock import DAY
from advisor.domain.journal import Entry, Happening, Write
from advisor.domain.platform import KAFKA_KEYS
from advisor.domain.proposal import ON_CLUSTER, STORED, Origin, Proposal, State, by_tenant, layered, original_of
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota, Resource, Spread, precedence
from advisor.domain.target import Target
from advisor.store.database import Store
from advisor.store.facts import QUOTAS_READ, Fact

RESTORED_BLIND = Fact("restored blind", bool)  # from a backup, with no record of what the advisor did after it

_RIVAL_MEMORY = 30 * DAY
_DRIFTED = "Someone else changed the quota."

Keys = Collection[Resource]


@dataclass(frozen=True)
class Observation:
    live: dict[str, Quota]  # raw, with stale reads corrected
    stale: set[str]  # tenants that still read as before our write, which could also be someone's revert


def confirm(ledger: Ledger, write: Write) -> None:
    ledger.store.quotas.save_write(replace(write, done=True, at=ledger.now))
    ledger.store.quotas.see(write.tenant, write.after)
    ledger.record(write, Happening.WRITTEN, write.why)


def abandon(ledger: Ledger, write: Write, why: str) -> None:
    ledger.store.quotas.drop_write(write.tenant)
    ledger.record(write, Happening.NOT_WRITTEN, why)


def settle_doubts(ledger: Ledger, live: dict[str, Quota], patience: timedelta) -> list[Write]:
    """Finds out what became of writes that were never read back. Returns those that are still in doubt."""
    unsettled = []
    for write in ledger.store.quotas.writes_in_doubt():
        found = live.get(write.tenant, NO_QUOTA)
        if is_half_moved(found, write.before, write.after):
            unsettled.append(write)
        elif write.has_landed(found):
            confirm(ledger, write)
        elif all(found[key] != write.before[key] for key in write.before.differing(write.after)):
            abandon(ledger, write, "Someone else wrote to this quota meanwhile.")
        elif abs(ledger.now - write.at) < patience:  # it may still be on its way, or this read may be stale
            unsettled.append(write)
        else:
            abandon(ledger, write, "The write never reached the cluster.")
    return unsettled


def is_half_moved(found: Quota, before: Quota, after: Quota) -> bool:
    """On Confluent Cloud, leaving or joining a shared quota takes two calls, with no quota in between."""
    return found == NO_QUOTA and found not in (before, after) and bool(before.shared_in or after.shared_in)


def notice_drift(
    ledger: Ledger,
    live: dict[str, Quota],
    in_doubt: set[str],
    patience: timedelta,
    from_git: Callable[[list[Proposal], Quota], Keys],
) -> Observation:
    """Records and accepts what others have changed. `from_git` gives the keys that show our own patch."""
    store = ledger.store
    seen, is_first, is_restored = store.quotas.seen(), not store.facts.get(QUOTAS_READ), store.facts.get(RESTORED_BLIND)
    if is_first or is_restored:
        store.facts.set(QUOTAS_READ, True)
        store.facts.set(RESTORED_BLIND, None)
    stacks = by_tenant(proposal for proposal in store.proposals.open() if proposal.has_started)
    stale, drifted = set(), {}
    for tenant in sorted((live.keys() | seen.keys()) - in_doubt):
        before, found, stack = seen.get(tenant, NO_QUOTA), live.get(tenant, NO_QUOTA), stacks.get(tenant, [])
        if found == before and found.shared_in == before.shared_in:
            continue
        keys = () if is_first else found.differing(before)
        if _is_stale(ledger, tenant, found, keys, patience):
            stale.add(tenant)
            continue
        if stack and (ours := [key for key in keys if key in from_git(stack, found)]):
            landed = found if len(ours) == len(keys) else before.keeping(ours, found)
            confirm(ledger, Write(tenant, before, landed, ledger.now, stack[-1].id, "git", "The patch has landed."))
            before = landed
        elif is_restored:
            before = before.keeping([key for key in keys if _could_be_ours(stack, key, found, ledger.now)], found)
        seen[tenant], keys = found, tuple(key for key in keys if found[key] != before[key])
        accept(ledger, tenant, found, keys, _DRIFTED)
        if keys:
            drifted[tenant] = keys
            if is_restored:
                lasting = [proposal for proposal in stack if not proposal.is_temporary]
                base = before.keeping(keys, layered(original_of(stack, before), lasting))
                _file_as_found(ledger, tenant, base, found)
            else:
                _report(ledger, tenant, before, found, _reverted(stack, found, keys))
    void_waiting(ledger, drifted, _DRIFTED)
    return Observation(seen, stale)


def accept(ledger: Ledger, tenant: str, found: Quota, keys: Keys, why: str) -> None:
    """Takes the entry as it is found. Our proposals give these keys up, and go on with their other keys."""
    ledger.store.quotas.see(tenant, found)
    for proposal in ledger.store.proposals.find((*ON_CLUSTER, State.REPLACED), tenant) if keys else ():
        if proposal.original is None:
            continue
        lost = [key for key in proposal.target.sets if key in keys]
        rest = replace(proposal, original=proposal.original.keeping(keys, found), target=proposal.target.without(keys))
        if not rest.target.sets:
            ledger.move(proposal, State.VOIDED, why)
        elif lost:
            given_up = " or ".join(KAFKA_KEYS[key] for key in lost)
            ledger.amend(rest, Happening.NARROWED, f"{why} It no longer sets {given_up}, and is now {rest.target}.")
        else:
            ledger.store.proposals.save(rest)


def void_waiting(ledger: Ledger, changed: Mapping[str, Keys], why: str) -> None:
    """What such a proposal showed as the current quota is no longer so. That may have come from a default."""
    for proposal in ledger.store.proposals.open() if changed else ():
        keys = {key for entry in precedence(proposal.tenant) for key in changed.get(entry, ())}
        if not proposal.has_started and not keys.isdisjoint(proposal.target.sets):
            ledger.move(proposal, State.VOIDED, why)


def is_set_by_others(store: Store, tenant: str, keys: Keys, ours: Iterable[Proposal]) -> bool:
    """Whether someone else has changed one of these keys, and no lasting change of ours has set it since."""
    drifts = store.journal.find(kinds=[Happening.DRIFT], tenant=tenant)
    theirs = {key for entry in drifts for key in (entry.before or NO_QUOTA).differing(entry.after or NO_QUOTA)}
    return not theirs.difference(*(layer.target.sets for layer in ours if layer.approvers)).isdisjoint(keys)


def _is_stale(ledger: Ledger, tenant: str, found: Quota, keys: Keys, patience: timedelta) -> bool:
    """Whether it shows a value that we have only just replaced. A broker answers from its own copy, which can lag."""
    last = ledger.store.quotas.last_write(tenant) if keys else None
    if last is None or abs(ledger.now - last.at) >= patience:
        return False
    lately = ledger.store.journal.find(kinds=[Happening.WRITTEN], tenant=tenant, since=ledger.now - patience)
    moves = [(entry.before or NO_QUOTA, entry.after or NO_QUOTA) for entry in lately]
    was_there = any(found[key] == before[key] != after[key] for before, after in moves for key in keys)
    return was_there or is_half_moved(found, last.before, last.after)


def _reverted(stack: list[Proposal], found: Quota, keys: Keys) -> Proposal | None:
    put_back = [key for key in keys if found[key] == original_of(stack)[key]]
    return next((p for p in reversed(stack) if not set(put_back).isdisjoint(p.target.sets)), None)


def _could_be_ours(stack: list[Proposal], key: Resource, found: Quota, now: datetime) -> bool:
    """Whether a window, an expiry or a step that the backup had under way can have led to this value."""
    moving = [p for p in stack if p.state not in STORED or p.target.windows or (p.until and p.until <= now)]
    if not any(key in proposal.target.sets for proposal in moving):
        return False
    ends = [layered(original_of(stack), stack[:depth]) for depth in range(len(stack) + 1)]
    ends += [proposal.spread.to_raw(window.quota) for proposal in stack for window in proposal.target.windows]
    return min(end.limit(key) for end in ends) <= found.limit(key) <= max(end.limit(key) for end in ends)


def _file_as_found(ledger: Ledger, tenant: str, before: Quota, found: Quota) -> None:
    """It may be a temporary change of ours or anyone's edit, so it stays, but a person can roll it back.

    `before` is the lasting quota that the backup knew.
    """
    keys = found.differing(before)
    if not keys:
        return
    stack = [p for p in ledger.store.proposals.find((*ON_CLUSTER, State.REPLACED), tenant) if p.has_started]
    original = original_of(stack, before).keeping(keys, before)
    for proposal in stack:
        ledger.store.proposals.save(replace(proposal, original=original))
    summary = "It was set after the backup, by the advisor or by someone else. The rates are per broker."
    target = Target(tenant, found, keep=tuple(key for key in RESOURCES if key not in keys))
    draft = Proposal(target, Origin.FOUND, summary, ledger.now, ledger.now, before, Spread(), found.is_below(before))
    filed = ledger.store.proposals.add(replace(draft, original=original, verdict=State.UNVERIFIED))
    ledger.move(filed, State.UNVERIFIED, summary)
    text = f"Since the backup, the quota went from {before} to {found}. It stays; `rollback {filed.id}` puts it back."
    ledger.store.journal.add(Entry(ledger.now, Happening.DRIFT, text, "unknown", tenant, None, before, found))


def _report(ledger: Ledger, tenant: str, before: Quota, found: Quota, reverted: Proposal | None) -> None:
    journal = ledger.store.journal
    did, number = ("put the quota back", reverted.id) if reverted else ("changed the quota", None)
    text = f"Someone else {did} from {before} to {found}. It is left so."
    journal.add(Entry(ledger.now, Happening.DRIFT, text, "someone else", tenant, number, before, found))
    if not reverted or journal.find(kinds=[Happening.RIVAL], since=ledger.now - DAY):
        return
    drifts = journal.find(kinds=[Happening.DRIFT], since=ledger.now - _RIVAL_MEMORY)
    if len({entry.at for entry in drifts if entry.proposal}) > 1:
        ledger.note(
            Happening.RIVAL,
            "Another writer keeps reverting our changes, as Strimzi's User Operator and Terraform do. "
            "Set cluster.writer to git and ship changes with `export`, or mark its tenants `managed: false`.",
            tenant,
        )
