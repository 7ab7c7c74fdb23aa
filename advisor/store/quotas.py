"""What we know of the cluster's raw quotas: as last seen, our last write to each, and how tenants are spread."""

import sqlite3
from collections.abc import Mapping
from datetime import datetime

from advisor.domain.journal import Write
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.store.codec import decode, encode


class Quotas:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._seen: tuple[int, dict[str, Quota]] | None = None  # with the database's version when it was read

    def seen(self) -> dict[str, Quota]:
        """It decodes them only if another connection has written since the last call."""
        (version,) = self._connection.execute("PRAGMA data_version").fetchone()
        if self._seen is None or self._seen[0] != version:
            rows = self._connection.execute("SELECT * FROM quotas")
            self._seen = version, {tenant: decode(Quota, body) for tenant, body in rows}
        return dict(self._seen[1])

    def forget(self) -> None:
        """Drops what `seen` remembers, which a rolled-back transaction makes untrue."""
        self._seen = None

    def seen_of(self, tenant: str) -> Quota:
        row = self._connection.execute("SELECT body FROM quotas WHERE tenant = ?", (tenant,)).fetchone()
        return decode(Quota, row[0]) if row else NO_QUOTA

    def see(self, tenant: str, raw: Quota) -> None:
        self.forget()
        if raw == NO_QUOTA:
            self._connection.execute("DELETE FROM quotas WHERE tenant = ?", (tenant,))
        else:
            self._connection.execute("REPLACE INTO quotas VALUES (?, ?)", (tenant, encode(raw)))

    def last_write(self, tenant: str) -> Write | None:
        row = self._connection.execute("SELECT body FROM writes WHERE tenant = ?", (tenant,)).fetchone()
        return decode(Write, row[0]) if row else None

    def writes_in_doubt(self) -> list[Write]:
        return [decode(Write, body) for (body,) in self._connection.execute("SELECT body FROM writes WHERE done = 0")]

    def writes_since(self, moment: datetime) -> list[Write]:
        """Our last write to each tenant, if that came after this moment."""
        rows = self._connection.execute("SELECT body FROM writes WHERE at > ?", (moment.timestamp(),))
        return [decode(Write, body) for (body,) in rows]

    def changed_since(self, moment: datetime) -> dict[str, Quota]:
        """The raw quota that each of those tenants had before."""
        return {write.tenant: write.before for write in self.writes_since(moment)}

    def save_write(self, write: Write) -> None:
        row = (write.tenant, write.done, write.at.timestamp(), encode(write))
        self._connection.execute("REPLACE INTO writes VALUES (?, ?, ?, ?)", row)

    def drop_write(self, tenant: str) -> None:
        self._connection.execute("DELETE FROM writes WHERE tenant = ?", (tenant,))

    def shares(self) -> dict[str, Quota]:
        """Each tenant's share on its busiest broker, in each direction."""
        rows = self._connection.execute("SELECT * FROM shares")
        return {tenant: Quota(ingress, egress) for tenant, ingress, egress in rows}

    def save_shares(self, shares: Mapping[str, Quota]) -> None:
        self._connection.execute("DELETE FROM shares")
        rows = ((tenant, share.ingress, share.egress) for tenant, share in shares.items())
        self._connection.executemany("INSERT INTO shares VALUES (?, ?, ?)", rows)
