"""The database's format. Add a migration at the end; never edit or rename one that has been released.

sqlite-utils loads pandas, which takes longer than `status` may, so this is imported only when there is work to do.
"""

import sqlite3

import numpy as np
from sqlite_utils import Database, Migrations

from advisor.store.version import APPLICATION_ID, FORMAT_VERSION

migrations = Migrations("quota-advisor")


@migrations()
def version_1(db: Database) -> None:
    for statement in (
        "CREATE TABLE facts (key TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT",
        """CREATE TABLE series (
            id INTEGER PRIMARY KEY AUTOINCREMENT, is_signal INTEGER NOT NULL, key TEXT NOT NULL, name TEXT,
            inferred INTEGER NOT NULL DEFAULT 0, first_active INTEGER NOT NULL, last_active INTEGER NOT NULL,
            UNIQUE (is_signal, key)) STRICT""",
        """CREATE TABLE tiles (
            step INTEGER NOT NULL, slot INTEGER NOT NULL, block INTEGER NOT NULL, metric TEXT NOT NULL,
            members BLOB NOT NULL, throttled BLOB, share BLOB, mean BLOB NOT NULL, peak BLOB,
            UNIQUE (step, slot, block, metric)) STRICT""",
        "CREATE TABLE shares (tenant TEXT PRIMARY KEY, ingress REAL, egress REAL) STRICT",
        "CREATE TABLE advice (tenant TEXT PRIMARY KEY, body BLOB NOT NULL) STRICT",
        """CREATE TABLE proposals (
            id INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL, state TEXT NOT NULL,
            created REAL NOT NULL, revision INTEGER NOT NULL, body BLOB NOT NULL) STRICT""",
        "CREATE INDEX proposals_by_state ON proposals (state, created)",
        "CREATE INDEX proposals_by_tenant ON proposals (tenant)",
        "CREATE INDEX proposals_by_revision ON proposals (revision)",
        "CREATE TABLE quotas (tenant TEXT PRIMARY KEY, body BLOB NOT NULL) STRICT",
        """CREATE TABLE writes (
            tenant TEXT PRIMARY KEY, done INTEGER NOT NULL, at REAL NOT NULL, body BLOB NOT NULL) STRICT""",
        "CREATE INDEX writes_in_doubt ON writes (done)",
        """CREATE TABLE journal (
            id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, kind TEXT NOT NULL, tenant TEXT,
            proposal INTEGER, body BLOB NOT NULL) STRICT""",
        "CREATE INDEX journal_by_kind ON journal (kind, at)",
        "CREATE INDEX journal_by_tenant ON journal (tenant)",
        "CREATE INDEX journal_by_proposal ON journal (proposal)",
        "CREATE TABLE outbox (id INTEGER PRIMARY KEY, due REAL, body BLOB NOT NULL) STRICT",
        "CREATE INDEX outbox_by_due ON outbox (due) WHERE due IS NOT NULL",
        """CREATE TABLE outbox_proposals (
            message INTEGER NOT NULL, proposal INTEGER NOT NULL, PRIMARY KEY (message, proposal))
            STRICT, WITHOUT ROWID""",
        "CREATE INDEX outbox_by_proposal ON outbox_proposals (proposal)",
    ):
        db.execute(statement)


@migrations()
def version_2(db: Database) -> None:
    """Records may now hold states that release 0.1.0 cannot read, so it has to refuse the file."""
    db.execute("CREATE INDEX writes_by_time ON writes (at)")
    # Format 1 stored whatever a source gave. Negative or infinite traffic would now pass for damage.
    tiles = "SELECT rowid, mean, peak FROM tiles WHERE metric IN ('ingress', 'egress', 'request_percentage')"
    mended = [(*found, row) for row, *blobs in db.execute(tiles) if (found := list(map(_possible, blobs))) != blobs]
    db.conn.executemany("UPDATE tiles SET mean = ?, peak = ? WHERE rowid = ?", mended)


def _possible(blob: bytes | None) -> bytes | None:
    if not isinstance(blob, bytes) or len(blob) % 4:
        return blob
    values = np.frombuffer(blob, "<f4")
    wrong = (values < 0) | np.isinf(values)
    return np.where(wrong, np.float32(np.nan), values).astype("<f4").tobytes() if wrong.any() else blob


def migrate(connection: sqlite3.Connection) -> None:
    """Brings the database up to date, within the caller's transaction."""
    migrations.apply(Database(connection, execute_plugins=False))
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
