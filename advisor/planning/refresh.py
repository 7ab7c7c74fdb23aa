"""The slow work: tidy the history, make a plan and store it. The daemon runs it in a child process."""

import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Protocol

from advisor.advice.spreads import settled_shares
from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK
from advisor.planning.child import Child, too_slow
from advisor.planning.plans import compute_plan
from advisor.planning.subject import StoredSubject
from advisor.policy.schema import Policy
from advisor.store.database import Store

PLAN_LIMIT = 30 * MINUTE  # a plan for 10,000 tenants takes under a minute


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
    def __init__(self, seconds: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds  # not the wall clock, which can jump
        self._deadline = 0.0
        self._child: Child[None] | None = None

    def begin(self, store: Store, policy: Policy, now: datetime) -> None:
        self._child = Child(store.path, partial(refresh_plan, policy=policy, now=now))
        self._deadline = self._seconds() + PLAN_LIMIT.total_seconds()

    def is_busy(self) -> bool:
        if self._child and self._child.is_done:
            child, self._child = self._child, None
            child.result()
        elif self._child and self._seconds() > self._deadline:
            self._child.stop()
            self._child = None
            raise too_slow(PLAN_LIMIT)
        return self._child is not None

    def stop(self) -> None:
        if child := self._child:
            child.stop()
