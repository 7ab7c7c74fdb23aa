"""Single values that must outlive a restart."""

import sqlite3
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from advisor.domain.journal import Heartbeat, Pause
from advisor.domain.platform import Health
from advisor.store.codec import decode, encode

T = TypeVar("T")


@dataclass(frozen=True)
class Fact(Generic[T]):
    key: str
    kind: type[T]


CLUSTER_NAME = Fact("cluster name", str)
HEALTH = Fact("health", Health)
HEARTBEAT = Fact("heartbeat", Heartbeat)
HISTORY_START = Fact("history start", datetime)
HISTORY_END = Fact("history end", datetime)
PAUSE = Fact("pause", Pause)
QUOTAS_READ = Fact("quotas read", bool)
RECOVERING_UNTIL = Fact("recovering until", datetime)


class Facts:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def get(self, fact: Fact[T]) -> T | None:
        row = self._connection.execute("SELECT value FROM facts WHERE key = ?", (fact.key,)).fetchone()
        return decode(fact.kind, row[0]) if row else None

    def set(self, fact: Fact[T], value: T | None) -> None:
        if value is None:
            self._connection.execute("DELETE FROM facts WHERE key = ?", (fact.key,))
        else:
            self._connection.execute("REPLACE INTO facts VALUES (?, ?)", (fact.key, encode(value)))
