"""Slow work on the store, in a child process. There it holds up no click or rollback, and gives its memory back."""

import logging
import multiprocessing
import os
import pickle
import signal
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Generic, TypeVar

from advisor.domain.errors import AdvisorError
from advisor.domain.units import format_duration
from advisor.store.database import Store
from advisor.store.failures import explain, is_external

T = TypeVar("T")

log = logging.getLogger("advisor")


class ChildTraceback(Exception):
    """Carries the text of a child's traceback into the log."""


@dataclass(frozen=True)
class _Failure:
    """As text, since not every exception can be pickled."""

    message: str
    traceback: str | None = None


class Child(Generic[T]):
    """It starts at once. `work` and its result are pickled, so give a module's function, or a `partial` of one."""

    def __init__(self, database: Path, work: Callable[[Store], T]) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would inherit the lock and our threads' state
        self._pipe, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=_run, args=(database, pickle.dumps(work), theirs), daemon=True)
        with theirs:
            try:
                self._process.start()
            except OSError as error:
                self._pipe.close()
                raise AdvisorError(f"Its process could not be started: {error.strerror}.") from None

    @property
    def is_done(self) -> bool:
        return self._pipe.poll()

    def result(self, patience: timedelta = timedelta(0)) -> T:
        """Call it once. Raises an AdvisorError if the work did, or died, or is still going after `patience`."""
        with self._pipe:
            try:
                if not self._pipe.poll(patience.total_seconds()):
                    raise too_slow(patience)
                outcome: T | _Failure = pickle.loads(self._pipe.recv_bytes())
            except (EOFError, OSError):  # it ended before its answer, or halfway through it
                self._process.join()
                outcome = _Failure(_describe_exit(self._process.exitcode or 0))
            finally:
                self.stop()
        if not isinstance(outcome, _Failure):
            return outcome
        if outcome.traceback:
            log.error("Unexpected error in a child process", exc_info=ChildTraceback(f"\n{outcome.traceback}"))
        raise AdvisorError(outcome.message)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def too_slow(limit: timedelta) -> AdvisorError:
    return AdvisorError(f"It took over {format_duration(limit)}, and was stopped.")


def _describe_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return "Its process was killed by SIGKILL, which usually means too little memory."
    if status < 0:
        return f"Its process was ended by signal {-status} ({signal.strsignal(-status)})."
    return f"Its process ended with status {status}."


def _run(database: Path, work: bytes, pipe: Connection) -> None:
    """Nothing goes to standard error, where it would break the daemon's log. So `work` is unpickled only here."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too, and the daemon decides
    logging.captureWarnings(True)
    try:
        os.nice(10)
        with closing(Store.open(database)) as store:
            answer = pickle.dumps(pickle.loads(work)(store))
    except Exception as error:
        answer = pickle.dumps(_describe_error(error))
    with suppress(BrokenPipeError):  # the daemon was killed
        pipe.send_bytes(answer)


def _describe_error(error: Exception) -> _Failure:
    if isinstance(error, AdvisorError):
        return _Failure(str(error))
    if is_external(error):
        return _Failure(str(explain(error)))
    if isinstance(error, MemoryError):
        return _Failure("It ran out of memory.")
    text = "".join(traceback.format_exception(error)).rstrip()
    return _Failure(f"Unexpected {type(error).__name__}; the log has the details.", text)
