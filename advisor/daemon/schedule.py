"""When to plan again, and the latest plan."""

from datetime import datetime, timedelta

from advisor.domain.clock import HOUR, MINUTE
from advisor.domain.errors import AdvisorError
from advisor.domain.plan import Plan
from advisor.planning.refresh import Planner
from advisor.policy.schema import Policy
from advisor.store.database import Store

_RETRY = 10 * MINUTE


class PlanSchedule:
    def __init__(self, store: Store, planner: Planner, every: timedelta = HOUR) -> None:
        self.planner = planner
        self.latest: Plan | None = None  # perhaps made under an older policy
        self._store = store
        self._every = every
        self._begun: tuple[datetime, str] | None = None  # when, and under which policy
        self._failure: AdvisorError | None = None

    def refresh(self, policy: Policy, now: datetime, may_begin: bool = True) -> None:
        """Raises for as long as the last attempt stands as failed."""
        try:
            is_busy = self.planner.is_busy()
            self._load()
            if may_begin and not is_busy and self._is_due(policy, now):
                self._begun = now, policy.fingerprint
                self.planner.begin(self._store, policy, now)
                self._load()
        except AdvisorError as error:
            self._failure = error
        if self._failure:
            raise AdvisorError(f"The last plan failed: {self._failure}")

    def _is_due(self, policy: Policy, now: datetime) -> bool:
        if (
            self._begun
            and self._begun[1] == policy.fingerprint
            and abs(now - self._begun[0]) < min(_RETRY, self._every)
        ):
            return False
        plan = self.latest
        is_current = plan and plan.policy == policy.fingerprint and timedelta(0) <= now - plan.made_at < self._every
        return not is_current and self._store.history.extent() is not None

    def _load(self) -> None:
        with self._store.transaction(writes=False):
            if self._store.plans.made_at() != (self.latest and self.latest.made_at):
                self.latest, self._failure = self._store.plans.latest(), None
