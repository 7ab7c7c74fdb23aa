"""Copies the database out and back. A copy is made aside, checked, and only then given its name."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from advisor.domain.errors import AdvisorError, DamagedDatabase, InputError
from advisor.store.database import Store, readable_format
from advisor.store.failures import DISK_FULL, explain, is_disk_full
from advisor.store.integrity import verify
from advisor.store.version import FORMAT_VERSION

_PARTS = ("", "-wal", "-shm", "-journal")  # SQLite finds the others by the first one's name


def back_up(database: Path, target: Path, overwrite: bool = False) -> None:
    """One moment of the database, as a single file. Writers go on meanwhile, and the format is not upgraded."""
    if target.resolve() in _parts(database.resolve()):
        raise InputError(f"{target} is the database itself. Name another file.")
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file in it.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists. Name another file, or give --force to replace it.")
    with _checked_copy(database, beside=target, journal="DELETE") as copy:  # so that read-only media can hold it
        for stale in _parts(target)[1:]:
            stale.unlink(missing_ok=True)
        _put(copy, target)


def swap_in(backup: Path, database: Path, kept: Path, prepare: Callable[[Store], None]) -> None:
    """Makes a copy of the backup the database, and moves what was there to `kept`. The caller holds the lock."""
    database = database.resolve()
    if backup.resolve() == database:
        raise InputError(f"{backup} is the database itself. Name a file that `backup` wrote.")
    with _blaming(backup), _checked_copy(backup, beside=database, journal="WAL") as copy:
        with closing(Store.open(copy)) as store:
            prepare(store)
        if database.exists():
            _refuse_if_open(database)
            shutil.copymode(database, copy)
        # A log left behind would be replayed into the restored file, and ruin it.
        for part, place in zip(_parts(database), _parts(kept), strict=True):
            if part.exists():
                part.rename(place)
        _put(copy, database)


@contextmanager
def _blaming(backup: Path) -> Iterator[None]:
    try:
        yield
    except DamagedDatabase as error:
        raise InputError(
            f"{backup} is damaged, or is no database: {error.cause}. Nothing was changed. Try another backup."
        ) from None


@contextmanager
def _checked_copy(source: Path, beside: Path, journal: str) -> Iterator[Path]:
    if not source.is_file():
        raise InputError(f"There is no database at {source}.")
    try:
        with TemporaryDirectory(prefix=".partial-", dir=beside.parent) as folder:
            copy = Path(folder, "copy.db")
            version = _copy(source, copy, journal)
            _verify(copy, version)
            copy.chmod(source.stat().st_mode & 0o777 | 0o600)
            yield copy
    except OSError as error:
        raise AdvisorError(f"Cannot write {beside}: {error.strerror}.") from None


def _copy(source: Path, copy: Path, journal: str) -> int:
    """Returns the version of its format."""
    try:
        with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(copy)) as writer:
            if not (version := readable_format(reader, source)):
                raise InputError(f"{source} is empty.")
            reader.backup(writer)  # in one step, since a copy in several starts again after each write
            writer.execute(f"PRAGMA journal_mode = {journal}")
    except sqlite3.DatabaseError as error:
        if isinstance(failure := explain(error), DamagedDatabase):
            raise failure from None
        cause = f" {DISK_FULL}" if is_disk_full(source) else ""
        raise AdvisorError(f"Cannot copy {source}: {error}. Nothing was changed.{cause}") from None
    return version


def _verify(copy: Path, version: int) -> None:
    if version < FORMAT_VERSION:  # only the present format can be read, and opening would upgrade the copy itself
        copy = Path(shutil.copyfile(copy, copy.with_name("upgraded.db")))
    with closing(Store.open(copy)) as store:
        verify(store)


def _refuse_if_open(database: Path) -> None:
    """Whoever has it open would go on writing to the file that is moved aside."""
    try:
        with closing(sqlite3.connect(database, timeout=1)) as connection:
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
    except (
        sqlite3.DatabaseError,
        UnicodeDecodeError,
    ) as error:  # damage is no obstacle: it is the usual reason to restore
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise AdvisorError(f"Another program has {database} open. Let it finish, then restore.") from None


def _parts(database: Path) -> list[Path]:
    return [Path(f"{database}{suffix}") for suffix in _PARTS]


def _put(copy: Path, place: Path) -> None:
    """SQLite has flushed the file. Flushing its folder makes the new name outlive a power cut too."""
    copy.replace(place)
    folder = os.open(place.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
