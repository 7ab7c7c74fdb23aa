"""SQLite's errors as one message each, and the full disk that is behind many of them."""

import shutil
import sqlite3
from pathlib import Path
from typing import TypeGuard

from advisor.domain.errors import AdvisorError, DamagedDatabase

DISK_FULL = "The database's disk is full, so nothing is recorded, and no quota changes or ends. Free some space."

_LEAST_FREE_BYTES = 2**20  # a cycle's write can need this much
# SQLite has no code of its own for a damaged name in the schema, or for damaged text.
_SIGNS_OF_DAMAGE = ("no such table", "no such column", "Could not decode to UTF-8", "unsupported file format")


def is_disk_full(database: Path) -> bool:
    try:
        disk = shutil.disk_usage(database.resolve().parent)
    except OSError:
        return False
    return disk.total > 0 and disk.free < _LEAST_FREE_BYTES  # some file systems report no size


def is_external(error: BaseException) -> TypeGuard[sqlite3.Error]:
    """Whether the disk or the file is at fault. SQLite's other errors, such as a broken constraint, are our bugs."""
    return type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError)


def explain(error: sqlite3.Error) -> AdvisorError:
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return DamagedDatabase(str(error))
    if str(error).startswith(_SIGNS_OF_DAMAGE):
        return DamagedDatabase(str(error).partition(" with text ")[0])
    return AdvisorError(f"The database failed: {error}.")
