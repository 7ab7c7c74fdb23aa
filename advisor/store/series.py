"""The register of tenants and signals that have history."""

import sqlite3
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from advisor.domain.clock import DAY, HOUR
from advisor.domain.errors import InputError
from advisor.domain.limits import MAX_TENANTS

_DAY, _HOUR = int(DAY.total_seconds()), int(HOUR.total_seconds())


class Register:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def ids(self, is_signal: bool = False) -> dict[str, int]:
        return dict(
            self._connection.execute("SELECT key, id FROM series WHERE is_signal = ? ORDER BY id", (is_signal,))
        )

    def active_since(self, moment: datetime) -> list[str]:
        query = "SELECT key FROM series WHERE NOT is_signal AND last_active >= ?"
        return [key for (key,) in self._connection.execute(query, (moment.timestamp(),))]

    def last_id(self) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'series'"
        return int(self._connection.execute(query).fetchone()[0])

    def names(self) -> dict[str, str]:
        return dict(self._connection.execute("SELECT key, name FROM series WHERE name IS NOT NULL"))

    def inferred(self) -> frozenset[str]:
        return frozenset(key for (key,) in self._connection.execute("SELECT key FROM series WHERE inferred"))

    def enrol(self, keys: Sequence[str], is_signal: bool, at: datetime) -> NDArray[np.intp]:
        """The ids of these series, which are added if they are new."""
        ids = self.ids(is_signal)
        if new := [key for key in keys if key not in ids]:
            if len(ids) + len(new) > MAX_TENANTS:
                raise InputError(f"That makes {len(ids) + len(new):,} tenants, and the limit is {MAX_TENANTS:,}.")
            self._connection.executemany(
                "INSERT INTO series (is_signal, key, first_active, last_active) VALUES (?1, ?2, ?3, ?3)",
                ((is_signal, key, int(at.timestamp())) for key in new),
            )
            ids = self.ids(is_signal)
        return np.array([ids[key] for key in keys], np.intp)

    def describe(self, ids: NDArray[np.intp], names: Sequence[str | None], inferred: Sequence[bool]) -> None:
        self._connection.executemany(
            "UPDATE series SET name = coalesce(?2, name), inferred = ?3"
            " WHERE id = ?1 AND (name IS NOT coalesce(?2, name) OR inferred != ?3)",
            zip(ids.tolist(), names, inferred, strict=True),
        )

    def note_activity(self, ids: NDArray[np.intp], start: datetime, end: datetime) -> None:
        """To the hour, so that most calls change nothing."""
        first, last = int(start.timestamp()), int(end.timestamp())
        self._connection.execute(
            "UPDATE series SET first_active = min(first_active, ?1), last_active = max(last_active, ?2)"
            f" WHERE (first_active > ?1 OR last_active < ?2 - {_HOUR}) AND id IN (SELECT value FROM json_each(?3))",
            (first, last, str(ids.tolist())),
        )

    def forget_silent(self, newest: datetime, kept_since: datetime) -> None:
        """Drops series with nothing left in the history, and client ids that lived a day or less, eight days on.

        Eight days, since a weekly job looks just as short-lived until its second run.
        """
        self._connection.execute(
            "DELETE FROM series WHERE last_active < ? OR (NOT is_signal AND key GLOB '*client-id=*'"
            f" AND last_active - first_active <= {_DAY} AND last_active < ? - {8 * _DAY})",
            (int(kept_since.timestamp()), int(newest.timestamp())),
        )
