"""Opening the database, and transactions. A Store belongs to the thread that opened it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from advisor.domain.errors import AdvisorError, DamagedDatabase, InputError
from advisor.store.facts import CLUSTER_NAME, Facts
from advisor.store.failures import DISK_FULL, explain, is_disk_full
from advisor.store.journal import Journal
from advisor.store.plans import Plans
from advisor.store.proposals import Proposals
from advisor.store.quotas import Quotas
from advisor.store.version import APPLICATION_ID, FORMAT_VERSION

if TYPE_CHECKING:
    from advisor.store.history import StoredHistory

_BUSY_SECONDS = 60


class Store:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self.connection = connection
        self.facts = Facts(connection)
        self.journal = Journal(connection)
        self.plans = Plans(connection, self.facts)
        self.proposals = Proposals(connection)
        self.quotas = Quotas(connection)

    @classmethod
    def open(cls, path: Path, create: bool = False) -> "Store":
        if not create and not path.exists():
            raise InputError(f"There is no database at {path}. `run` and `import` make one; --database names another.")
        try:
            connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
            store = cls(path, connection)
            try:
                store._prepare()
            except BaseException:
                connection.close()
                raise
        except sqlite3.Error as error:
            if isinstance(explain(error), DamagedDatabase):
                raise DamagedDatabase(f"{path}: {error}") from None
            cause = f" {DISK_FULL}" if is_disk_full(path) else ""  # even a reader must make a file beside it
            raise AdvisorError(f"Cannot open the database {path}: {error}.{cause}") from None
        return store

    @cached_property
    def history(self) -> "StoredHistory":
        from advisor.store.history import StoredHistory  # NumPy, which the quick commands do without

        return StoredHistory(self)

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        """All or nothing. Inside another transaction, it is part of that one.

        A writer takes the lock at once: one that read first could not wait for it later.
        """
        if self.connection.in_transaction:
            yield
            return
        self.connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        try:
            yield
            self.connection.commit()
        except BaseException:
            self.connection.rollback()
            self.proposals.forget()
            self.quotas.forget()
            raise

    def belong_to(self, cluster: str) -> None:
        """Ties the database to a cluster, so that staging's decisions are never carried out on production."""
        known = self.facts.get(CLUSTER_NAME)
        if known is None:
            self.facts.set(CLUSTER_NAME, cluster)
        elif known != cluster:
            raise InputError(f"{self.path} holds the cluster {known}, but the policy is for {cluster}. Use --database.")

    def close(self) -> None:
        self.connection.close()

    def _prepare(self) -> None:
        version = readable_format(self.connection, self.path)
        self.connection.execute("PRAGMA synchronous = FULL")  # an intent must outlive a power cut
        self.connection.execute("PRAGMA journal_size_limit = 67108864")
        if version < FORMAT_VERSION:
            from advisor.store.migrations import migrate

            self.connection.execute("PRAGMA page_size = 16384")
            self.connection.execute("PRAGMA journal_mode = WAL")
            with self.transaction():
                migrate(self.connection)


def readable_format(connection: sqlite3.Connection, path: Path) -> int:
    """The format's version, which is 0 for an empty file. Raises if this release must not touch it."""
    try:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except UnicodeDecodeError:  # SQLite's own message quotes the damaged bytes
        raise DamagedDatabase("its schema cannot be read") from None
    if tables and application != APPLICATION_ID:
        raise InputError(f"{path} is some other program's database. It was left as it is.")
    if version > FORMAT_VERSION:
        raise AdvisorError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade quota-advisor. The database was left as it is."
        )
    return int(version)
