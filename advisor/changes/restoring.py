"""Goes back to a backup, without losing sight of what the advisor has put on the cluster since."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from advisor.changes.decisions import Refused, pause, undo
from advisor.changes.ledger import Ledger
from advisor.changes.lock import daemon_is_running, daemon_lock
from advisor.changes.observing import RESTORED_BLIND
from advisor.domain.clock import EPOCH
from advisor.domain.errors import AdvisorError
from advisor.domain.journal import Entry, Write
from advisor.domain.proposal import Proposal, State, Undo
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.store.backup import swap_in
from advisor.store.database import Store
from advisor.store.facts import CLUSTER_ID, CLUSTER_NAME, PAUSE, QUOTAS_READ


@dataclass(frozen=True)
class Restored:
    kept: Path | None  # where the database that was there is now
    knows_changes: bool  # its record of changes could be carried over


@dataclass(frozen=True)
class _Changes:
    """What a database knows of the cluster's quotas, and of how they came to be."""

    proposals: list[Proposal]
    journal: list[Entry]  # since the backup
    quotas: dict[str, Quota]
    writes: list[Write]
    cluster_id: str | None
    has_read_quotas: bool | None


def restore(backup: Path, database: Path, actor: str, now: datetime) -> Restored:
    if daemon_is_running(database):
        raise Refused(f"A daemon is running on {database}. Stop it, then restore.")
    kept = Path(f"{database.resolve()}-replaced-{now:%Y%m%dT%H%M%S.%f}")
    why, later = f"Restored from {backup.name}.", None

    def prepare(store: Store) -> None:
        nonlocal later
        later = _changes_since(store, database)
        with store.transaction():
            ledger = Ledger(store, now, actor)
            if later:
                _carry_over(ledger, later)
            else:
                _forget_approvals(ledger, why)
            store.facts.set(PAUSE, None)  # so that the journal tells of the restore even if it was paused before
            pause(store, actor, now, why)

    with daemon_lock(database):
        swap_in(backup, database, kept, prepare)
    return Restored(kept if kept.exists() else None, later is not None)


def _changes_since(backup: Store, database: Path) -> _Changes | None:
    """None unless the database that is being replaced can be read, and went on from this backup."""
    last = backup.journal.find(last=1)
    try:
        with closing(Store.open(database)) as store:
            is_later = store.journal.find(after=last[0].id - 1, first=1) == last if last else store.journal.last_id()
            if not is_later or backup.facts.get(CLUSTER_NAME) not in (None, store.facts.get(CLUSTER_NAME)):
                return None
            quotas, facts = store.quotas, store.facts
            known = facts.get(CLUSTER_ID), facts.get(QUOTAS_READ)
            since = store.journal.find(after=backup.journal.last_id())
            return _Changes(store.proposals.find(), since, quotas.seen(), quotas.writes_since(EPOCH), *known)
    except (AdvisorError, sqlite3.Error):
        return None


def _carry_over(ledger: Ledger, later: _Changes) -> None:
    store = ledger.store
    for proposal in later.proposals:
        store.proposals.save(proposal)
    for entry in later.journal:  # drift, releases and cooldowns are read from it
        store.journal.add(entry)
    for tenant in store.quotas.seen().keys() | later.quotas.keys():
        store.quotas.see(tenant, later.quotas.get(tenant, NO_QUOTA))
    for write in store.quotas.writes_in_doubt():
        store.quotas.drop_write(write.tenant)
    for write in later.writes:
        store.quotas.save_write(write)
    store.facts.set(CLUSTER_ID, later.cluster_id)
    store.facts.set(QUOTAS_READ, later.has_read_quotas)


def _forget_approvals(ledger: Ledger, why: str) -> None:
    # Since the backup, one of these may have been applied and rolled back, which the cluster would not show.
    for proposal in ledger.store.proposals.open([State.APPROVED]):
        undo(ledger, proposal, Undo(ledger.actor, State.VOIDED), f"{why} It needs a new approval.")
    ledger.store.facts.set(RESTORED_BLIND, True)
