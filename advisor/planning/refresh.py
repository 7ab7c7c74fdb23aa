"""The slow work: tidy the history, make a plan and store it. The daemon runs it in a child process."""

from datetime import datetime
from functools import partial
from typing import Protocol

from advisor.advice.spreads import settled_shares
from advisor.domain.clock import DAY, HOUR, WEEK
from advisor.planning.child import Child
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
    def __init__(self) -> None:
        self._child: Child[None] | None = None

    def begin(self, store: Store, policy: Policy, now: datetime) -> None:
        self._child = Child(store.path, partial(refresh_plan, policy=policy, now=now))

    def is_busy(self) -> bool:
        if self._child and self._child.is_done:
            child, self._child = self._child, None
            child.result()
        return self._child is not None

    def stop(self) -> None:
        if child := self._child:
            child.stop()
