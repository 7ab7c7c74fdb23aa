"""Single values that must outlive a restart."""

import sqlite3
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from advisor.domain.journal import Heartbeat, Pause, Stuck
from advisor.domain.platform import Health
from advisor.store.codec import decode, encode

T = TypeVar("T")


@dataclass(frozen=True)
class Fact(Generic[T]):
    key: str
    kind: type[T]


CLUSTER_ID = Fact("cluster id", str)
CLUSTER_NAME = Fact("cluster name", str)
HEALTH = Fact("health", Health)
HEARTBEAT = Fact("heartbeat", Heartbeat)
HISTORY_START = Fact("history start", datetime)
HISTORY_END = Fact("history end", datetime)
OTHER_CLUSTER = Fact("other cluster", str)  # the id that the policy leads to, while that is not ours
PAUSE = Fact("pause", Pause)
QUOTAS_READ = Fact("quotas read", bool)
RECOVERING_UNTIL = Fact("recovering until", datetime)
STUCK = Fact("stuck", Stuck)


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
