"""Reads the whole database, to find damage. SQLite's own check covers pages and indexes, but not what a row holds."""

import sqlite3
from contextlib import closing

from advisor.domain.errors import DamagedDatabase
from advisor.domain.journal import Entry, Write
from advisor.domain.plan import Advice
from advisor.domain.proposal import Proposal
from advisor.domain.quota import Quota
from advisor.store import facts, plans
from advisor.store.codec import decode
from advisor.store.database import Store
from advisor.store.failures import explain
from advisor.store.migrations import migrate
from advisor.store.outbox import Message

_BODIES: dict[str, type] = {
    "advice": Advice,
    "journal": Entry,
    "outbox": Message,
    "proposals": Proposal,
    "quotas": Quota,
    "writes": Write,
}
_COLUMNS = (
    "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c"
    " WHERE t.type = 'table' AND t.name NOT GLOB '_sqlite*'"
)


def verify(store: Store) -> None:
    """Raises DamagedDatabase. Writers go on meanwhile."""
    try:
        with store.transaction(writes=False):
            _verify_structure(store.connection)
            _verify_values(store.connection)
            store.history.verify()
    except sqlite3.Error as error:
        raise explain(error) from None


def _verify_structure(connection: sqlite3.Connection) -> None:
    (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise DamagedDatabase(verdict.splitlines()[-1])
    with closing(sqlite3.connect(":memory:")) as new:
        migrate(new)
        if missing := set(new.execute(_COLUMNS)) - set(connection.execute(_COLUMNS)):
            raise DamagedDatabase(f"the column {'.'.join(min(missing))} is missing")


def _verify_values(connection: sqlite3.Connection) -> None:
    cursor = connection.cursor()
    cursor.row_factory = sqlite3.Row
    for table in (*_BODIES, "series", "shares"):
        for row in cursor.execute(f"SELECT * FROM {table}"):  # fetching a row decodes its text
            if table in _BODIES:
                decode(_BODIES[table], row["body"])
    declared = [fact for fact in (*vars(facts).values(), *plans.FACTS) if isinstance(fact, facts.Fact)]
    kinds = {fact.key: fact.kind for fact in declared}
    for key, value in connection.execute("SELECT key, value FROM facts"):
        decode(kinds.get(key, object), value)  # of a fact that a higher layer declares, we know only that it is JSON
