"""The single-writer lock. The operating system frees it however its holder dies."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from advisor.domain.errors import AdvisorError

_POLL_SECONDS = 0.05


def daemon_is_running(database: Path) -> bool:
    with _open(database, "daemon") as file:
        return not _take(file, fcntl.LOCK_SH)


def daemon_started_at(database: Path) -> datetime:
    """Meaningful only while one is running."""
    with _open(database, "daemon") as file:
        return datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC)


@contextmanager
def daemon_lock(database: Path) -> Iterator[None]:
    """Refuses a second daemon, and waits for a command that is still writing."""
    with _open(database, "daemon") as presence, _open(database, "writer") as writer:
        # A command that looks for a daemon holds this for an instant, so try for a second.
        tries = iter(range(round(1 / _POLL_SECONDS)))
        if not _wait_for(presence, give_up=lambda: next(tries, None) is None):
            raise AdvisorError(f"Another daemon is already running on {database}. There can be only one.")
        os.utime(presence.fileno())  # for `daemon_started_at`; it needs no room on the disk
        fcntl.flock(writer, fcntl.LOCK_EX)
        yield


@contextmanager
def command_lock(database: Path) -> Iterator[bool]:
    """Waits for any other command. Gives False, holding nothing, if a daemon is there to do the writing."""
    with _open(database, "writer") as writer:
        yield _wait_for(writer, give_up=lambda: daemon_is_running(database))


def _open(database: Path, role: str) -> IO[bytes]:
    path = database.resolve()
    try:
        return path.with_name(f"{path.name}-{role}.lock").open("ab")
    except OSError as error:
        raise AdvisorError(f"Cannot make a lock file beside {database}: {error.strerror}.") from None


def _wait_for(file: IO[bytes], give_up: Callable[[], bool]) -> bool:
    while not _take(file, fcntl.LOCK_EX):
        if give_up():
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _take(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
