"""Squares the journal with what the cluster shows: our writes in doubt, and other people's writes."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from advisor.changes.ledger import Ledger
from advisor.domain.clock import DAY
from advisor.domain.journal import Entry, Happening, Write
from advisor.domain.proposal import Proposal, State, by_tenant, original_of
from advisor.domain.quota import NO_QUOTA, Quota, precedence
from advisor.store.facts import QUOTAS_READ

_RIVAL_MEMORY = 30 * DAY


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
        if found == write.after:
            confirm(ledger, write)
        elif is_half_moved(found, write.before, write.after):
            unsettled.append(write)
        elif found != write.before:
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
    from_git: Callable[[list[Proposal], Quota], bool],
) -> dict[str, Quota]:
    """Records and accepts what others have changed. Returns the raw quotas, with stale reads corrected."""
    store = ledger.store
    seen, is_first = store.quotas.seen(), not store.facts.get(QUOTAS_READ)
    if is_first:
        store.facts.set(QUOTAS_READ, True)
    stacks = by_tenant(store.proposals.open())
    drifted = set()
    for tenant in sorted((live.keys() | seen.keys()) - in_doubt):
        before, found = seen.get(tenant, NO_QUOTA), live.get(tenant, NO_QUOTA)
        if found == before and found.shared_in == before.shared_in:
            continue
        last = store.quotas.last_write(tenant)
        if last and found != before and abs(ledger.now - last.at) < patience and _is_stale(found, last):
            continue
        seen[tenant] = found
        store.quotas.see(tenant, found)
        started = [proposal for proposal in stacks.get(tenant, ()) if proposal.has_started]
        if started and from_git(started, found):
            write = Write(tenant, before, found, ledger.now, started[-1].id, "git", "The patch has landed.")
            confirm(ledger, write)
        elif found != before and not is_first:
            _report(ledger, tenant, before, found, started[-1] if started and found == original_of(started) else None)
            drifted.add(tenant)
    if drifted:
        _void_approvals(ledger, drifted)
    return seen


def _is_stale(found: Quota, last: Write) -> bool:
    return found == last.before or is_half_moved(found, last.before, last.after)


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


def _void_approvals(ledger: Ledger, drifted: set[str]) -> None:
    for proposal in ledger.store.proposals.open():
        # What a waiting proposal showed as the current quota may have come from a default.
        entries = precedence(proposal.tenant)[: 1 if proposal.has_started else None]
        if not drifted.isdisjoint(entries):
            ledger.move(proposal, State.VOIDED, "Someone else changed the quota.")
