"""Proposals. Change one only inside a transaction in which it was read, and through `advisor.changes`."""

import sqlite3
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from advisor.domain.errors import InputError
from advisor.domain.proposal import OPEN, Proposal, State
from advisor.store.codec import decode, encode

_NEXT_REVISION = "(SELECT coalesce(max(revision), 0) + 1 FROM proposals)"


class Proposals:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._open: dict[int, Proposal] = {}
        self._revision: int | None = None

    def add(self, proposal: Proposal) -> Proposal:
        (number,) = self._connection.execute("SELECT coalesce(max(id), 0) + 1 FROM proposals").fetchone()
        numbered = replace(proposal, id=number)
        self.save(numbered)
        return numbered

    def save(self, proposal: Proposal) -> None:
        self._connection.execute(
            f"REPLACE INTO proposals VALUES (?, ?, ?, ?, {_NEXT_REVISION}, ?)",
            (proposal.id, proposal.tenant, proposal.state.value, proposal.created.timestamp(), encode(proposal)),
        )

    def get(self, number: int) -> Proposal:
        # As text, since a number too large for SQLite is merely one more that does not exist.
        row = self._connection.execute("SELECT body FROM proposals WHERE id = ?", (str(number),)).fetchone()
        if row is None:
            raise InputError(f"There is no proposal {number}.")
        return decode(Proposal, row[0])

    def find(
        self, states: Collection[State] = tuple(State), tenant: str | None = None, last: int | None = None
    ) -> list[Proposal]:
        """Oldest first. With `last`, only the newest so many."""
        rows = self._connection.execute(
            f"SELECT body FROM proposals WHERE id IN (SELECT id FROM proposals WHERE state IN "
            f"({', '.join('?' * len(states))}) {'' if tenant is None else 'AND tenant = ?'} ORDER BY id DESC LIMIT ?)",
            (*states, *([] if tenant is None else [tenant]), last or -1),
        )
        return [decode(Proposal, body) for (body,) in rows]

    def since(self, moment: datetime, tenant: str | None = None) -> list[Proposal]:
        """Those that were made from that time on, and older ones that are still open."""
        rows = self._connection.execute(
            f"SELECT body FROM proposals WHERE (created >= ? OR state IN ({', '.join('?' * len(OPEN))})) "
            f"{'' if tenant is None else 'AND tenant = ?'} ORDER BY id",
            (moment.timestamp(), *OPEN, *([] if tenant is None else [tenant])),
        )
        return [decode(Proposal, body) for (body,) in rows]

    def page(self, states: Collection[State], tenant: str | None, limit: int | None) -> tuple[list[Proposal], int]:
        """The newest batch first, each in the order filed, which is by urgency; and how many there are in all."""
        where = f"state IN ({', '.join('?' * len(states))}) {'' if tenant is None else 'AND tenant = ?'}"
        values = (*states, *([] if tenant is None else [tenant]))
        query = f"SELECT id FROM proposals WHERE {where} ORDER BY state != 'pending', created DESC, id"
        numbers = self._connection.execute(query, values).fetchall()
        return [self.get(number) for (number,) in numbers[:limit]], len(numbers)

    def open(self, states: Collection[State] = OPEN) -> list[Proposal]:
        """Like `find` for open states, but it decodes only what has changed since the last call."""
        latest = self.revision()
        if self._revision is None:
            self._open = {proposal.id: proposal for proposal in self.find(OPEN)}
        elif latest != self._revision:
            for (body,) in self._connection.execute("SELECT body FROM proposals WHERE revision > ?", (self._revision,)):
                proposal = decode(Proposal, body)
                self._open[proposal.id] = proposal
            self._open = {number: kept for number, kept in sorted(self._open.items()) if kept.state in OPEN}
        self._revision = latest
        return [proposal for proposal in self._open.values() if proposal.state in states]

    def revision(self) -> int:
        """It grows with every change to any proposal."""
        return int(self._connection.execute("SELECT coalesce(max(revision), 0) FROM proposals").fetchone()[0])

    def forget(self) -> None:
        """Drops what `open` remembers, which a rolled-back transaction makes untrue."""
        self._revision = None

    def counts(self) -> dict[State, int]:
        rows = self._connection.execute("SELECT state, count(*) FROM proposals GROUP BY state")
        return {decode(State, encode(state)): number for state, number in rows}
