"""Slow work on the store, in a child process. There it holds up no click or rollback, and gives its memory back."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Generic, TypeVar

from advisor.domain.errors import AdvisorError
from advisor.domain.units import format_duration
from advisor.store.database import Store

T = TypeVar("T")


class Child(Generic[T]):
    """It starts at once. `work` and its result are pickled, so give a module's function, or a `partial` of one."""

    def __init__(self, database: Path, work: Callable[[Store], T]) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would inherit the lock and our threads' state
        self._pipe, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=_run, args=(database, work, theirs), daemon=True)
        with theirs:
            self._process.start()

    @property
    def is_done(self) -> bool:
        return self._pipe.poll()

    def result(self, patience: timedelta = timedelta(0)) -> T:
        """Call it once. Raises an AdvisorError if the work did, or died, or is still going after `patience`."""
        with self._pipe:
            try:
                if not self._pipe.poll(patience.total_seconds()):
                    raise AdvisorError(f"It took over {format_duration(patience)}, and was stopped.")
                outcome: T | AdvisorError = self._pipe.recv()
            except EOFError:
                self._process.join()
                status = self._process.exitcode
                outcome = AdvisorError(f"Its process ended with status {status}; -9 usually means too little memory.")
            finally:
                self.stop()
        if isinstance(outcome, AdvisorError):
            raise outcome
        return outcome

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def _run(database: Path, work: Callable[[Store], object], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too, and the daemon decides
    os.nice(10)
    try:
        with closing(Store.open(database)) as store:
            outcome = work(store)
    except AdvisorError as error:
        outcome = AdvisorError(str(error))
    pipe.send(outcome)
