"""Goes back to a backup. It knows nothing of what was decided since, so it comes back with nothing under way."""

from datetime import datetime
from pathlib import Path

from advisor.changes.decisions import Refused, pause, undo
from advisor.changes.ledger import Ledger
from advisor.changes.lock import daemon_is_running, daemon_lock
from advisor.domain.proposal import State, Undo
from advisor.store.backup import swap_in
from advisor.store.database import Store
from advisor.store.facts import PAUSE


def restore(backup: Path, database: Path, actor: str, now: datetime) -> Path | None:
    """Returns where the database that was there is kept."""
    if daemon_is_running(database):
        raise Refused(f"A daemon is running on {database}. Stop it, then restore.")
    kept = Path(f"{database.resolve()}-replaced-{now:%Y%m%dT%H%M%S.%f}")
    with daemon_lock(database):
        swap_in(backup, database, kept, prepare=lambda store: _hold_still(store, backup, actor, now))
    return kept if kept.exists() else None


def _hold_still(store: Store, backup: Path, actor: str, now: datetime) -> None:
    why = f"Restored from {backup.name}."
    with store.transaction():
        # Since the backup, one of these may have been applied and rolled back, which the cluster would not show.
        for proposal in store.proposals.open([State.APPROVED]):
            undo(Ledger(store, now, actor), proposal, Undo(actor, State.VOIDED), f"{why} It needs a new approval.")
        store.facts.set(PAUSE, None)  # so that the journal tells of the restore even if it was paused before
        pause(store, actor, now, why)
