"""What has been, or has yet to be, said in Slack. A message is kept once it is sent, so that it can be edited."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import uuid4

from advisor.domain.errors import InputError
from advisor.store.codec import decode, encode


class Kind(StrEnum):
    # These show proposals as they stand, and are edited as they move.
    QUESTION = "question"
    AUTOMATIC = "automatic"
    DETAIL = "detail"  # one proposal of a group, in its thread
    REMINDER = "reminder"
    EPISODE = "episode"  # and its end
    # These are written once.
    NEWS = "news"
    DIGEST = "digest"
    # These are files in another message's thread.
    CHART = "chart"
    LIST = "list"
    PATCH = "patch"

    @property
    def is_live(self) -> bool:
        return self in (Kind.QUESTION, Kind.AUTOMATIC, Kind.DETAIL, Kind.REMINDER, Kind.EPISODE)

    @property
    def is_file(self) -> bool:
        return self in (Kind.CHART, Kind.LIST, Kind.PATCH)


@dataclass(frozen=True, slots=True)
class Content:
    text: str  # what a notification shows
    blocks: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Message:
    kind: Kind
    created: datetime
    content: Content | None = None  # of a live message, as it was last sent
    parent: int | None = None  # the message in whose thread it goes
    entry: int = 0  # of an episode, the journal entry with which it began
    key: str = field(default_factory=lambda: uuid4().hex[:16])  # finds it in Slack when a reply was lost
    id: int = 0
    tried_at: datetime | None = None  # set from before it is sent until the outcome is known
    failures: int = 0
    channel: str | None = None
    ts: str | None = None  # Slack's id for it


class Outbox:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def add(self, message: Message, proposals: Iterable[int] = (), due: datetime | None = None) -> Message:
        """Call it inside a transaction."""
        (number,) = self._connection.execute("SELECT coalesce(max(id), 0) + 1 FROM outbox").fetchone()
        numbered = replace(message, id=number)
        self.save(numbered, due or message.created)
        self.extend(number, proposals)
        return numbered

    def extend(self, message: int, proposals: Iterable[int]) -> None:
        rows = ((message, proposal) for proposal in proposals)
        self._connection.executemany("INSERT OR IGNORE INTO outbox_proposals VALUES (?, ?)", rows)

    def save(self, message: Message, due: datetime | None) -> None:
        """With no `due`, there is nothing more to send."""
        row = (message.id, due and due.timestamp(), encode(message))
        self._connection.execute("REPLACE INTO outbox VALUES (?, ?, ?)", row)

    def refresh(self, messages: Iterable[int], due: datetime) -> None:
        """Has them sent again, unless they are waiting already."""
        rows = ((due.timestamp(), message) for message in messages)
        self._connection.executemany("UPDATE outbox SET due = coalesce(due, ?) WHERE id = ?", rows)

    def get(self, number: int) -> Message:
        row = self._connection.execute("SELECT body FROM outbox WHERE id = ?", (number,)).fetchone()
        if row is None:
            raise InputError("That message is not in this cluster's database.")
        return decode(Message, row[0])

    def due(self, now: datetime) -> list[Message]:
        """Oldest first."""
        rows = self._connection.execute("SELECT id, body FROM outbox WHERE due <= ?", (now.timestamp(),))
        return [decode(Message, body) for _, body in sorted(rows)]

    def showing(self, proposals: Iterable[int]) -> list[Message]:
        """The live messages that show any of these proposals, oldest first."""
        rows = self._connection.execute(
            "SELECT body FROM outbox WHERE id IN (SELECT message FROM outbox_proposals WHERE proposal IN "
            "(SELECT value FROM json_each(?))) ORDER BY id",
            (str(list(proposals)),),
        )
        return [message for (body,) in rows if (message := decode(Message, body)).kind.is_live]

    def proposals_of(self, message: int) -> list[int]:
        query = "SELECT proposal FROM outbox_proposals WHERE message = ? ORDER BY proposal"
        return [proposal for (proposal,) in self._connection.execute(query, (message,))]
