"""The slow work: tidy the history, make a plan and store it. The daemon runs it in a child process."""

import multiprocessing
import os
import signal
from datetime import datetime
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Protocol

from advisor.advice.spreads import settled_shares
from advisor.domain.clock import DAY, HOUR, WEEK
from advisor.domain.errors import AdvisorError
from advisor.planning.plans import compute_plan
from advisor.planning.subject import StoredSubject
from advisor.policy.schema import Policy
from advisor.store.database import Store


def refresh_plan(store: Store, policy: Policy, now: datetime) -> None:
    store.history.thin()
    subject = StoredSubject(store, now)
    if policy.cluster.platform.per_broker:
        shares = settled_shares(subject.history(WEEK + DAY, step=HOUR))  # long enough to see a weekly job
        with store.transaction():
            store.quotas.save_shares(shares)
    plan = compute_plan(subject, policy)
    with store.transaction():
        store.plans.save(plan)


class Planner(Protocol):
    def begin(self, store: Store, policy: Policy, now: datetime) -> None: ...

    def is_busy(self) -> bool:
        """Raises AdvisorError, once, if the last plan failed."""

    def stop(self) -> None: ...


class InlinePlanner:
    """For a single cycle, and for a clock that waits for it."""

    def begin(self, store: Store, policy: Policy, now: datetime) -> None:
        refresh_plan(store, policy, now)

    def is_busy(self) -> bool:
        return False

    def stop(self) -> None:
        pass


class ChildPlanner:
    """Keeps planning from holding up a click, and gives its memory back afterwards."""

    def __init__(self) -> None:
        self._running: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def begin(self, store: Store, policy: Policy, now: datetime) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would inherit the lock and our threads' state
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=_plan_in_child, args=(store.path, policy, now, theirs), daemon=True)
        child.start()
        theirs.close()
        self._running = child, ours

    def is_busy(self) -> bool:
        if self._running is None or self._running[0].is_alive():
            return self._running is not None
        (child, pipe), self._running = self._running, None
        with pipe:
            try:
                failure = pipe.recv()
            except EOFError:
                failure = f"its process ended with status {child.exitcode}; -9 usually means too little memory"
        if failure:
            raise AdvisorError(failure)
        return False

    def stop(self) -> None:
        if self._running:
            self._running[0].kill()
            self._running[0].join()


def _plan_in_child(database: Path, policy: Policy, now: datetime, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too, and the daemon decides
    os.nice(10)
    try:
        refresh_plan(Store.open(database), policy, now)
        pipe.send(None)
    except AdvisorError as error:
        pipe.send(str(error))
