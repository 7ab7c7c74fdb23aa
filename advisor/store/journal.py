"""The journal. Entries are added and never changed."""

import sqlite3
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime

from advisor.domain.clock import EPOCH
from advisor.domain.journal import Entry, Happening
from advisor.domain.proposal import State
from advisor.store.codec import decode, encode


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def add(self, entry: Entry) -> None:
        self._connection.execute(
            "INSERT INTO journal (at, kind, tenant, proposal, body) VALUES (?, ?, ?, ?, ?)",
            (entry.at.timestamp(), entry.kind.value, entry.tenant, entry.proposal, encode(entry)),
        )

    def last_id(self) -> int:
        return int(self._connection.execute("SELECT coalesce(max(id), 0) FROM journal").fetchone()[0])

    def counts(self) -> dict[str, int]:
        return dict(self._connection.execute("SELECT kind, count(*) FROM journal GROUP BY kind"))

    def last_times(self, kinds: Collection[State | Happening], since: datetime = EPOCH) -> dict[str, datetime]:
        """For each tenant, when one of these last happened to it."""
        rows = self._connection.execute(
            f"SELECT tenant, max(at) FROM journal WHERE kind IN ({', '.join('?' * len(kinds))}) AND at >= ? GROUP BY 1",
            (*kinds, since.timestamp()),
        )
        return {tenant: datetime.fromtimestamp(at, UTC) for tenant, at in rows}

    def find(
        self,
        *,
        after: int | None = None,
        since: datetime | None = None,
        kinds: Collection[State | Happening] = (),
        tenant: str | None = None,
        proposal: int | None = None,
        first: int | None = None,
        last: int | None = None,
    ) -> list[Entry]:
        """Oldest first. `after` is an entry's id; `first` and `last` say how many to take from either end."""
        filters = {
            "id > ?": after,
            "at >= ?": since and since.timestamp(),
            "tenant = ?": tenant,
            "proposal = ?": proposal,
        }
        given = {clause: value for clause, value in filters.items() if value is not None}
        clauses = [*given, f"kind IN ({', '.join('?' * len(kinds))})" if kinds else "1"]
        rows = self._connection.execute(
            f"SELECT id, body FROM journal WHERE {' AND '.join(clauses)} ORDER BY id {'DESC' if last else ''} LIMIT ?",
            (*given.values(), *kinds, last or first or -1),
        )
        return [replace(decode(Entry, body), id=number) for number, body in sorted(rows)]
