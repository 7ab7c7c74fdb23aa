"""One cycle from end to end, on one thread: what `run --once`, the demo and the scenario tests run."""

from datetime import datetime, timedelta

from advisor.clusters.base import Cluster
from advisor.daemon.collector import Collector
from advisor.daemon.executor import Executor
from advisor.daemon.finishing import finish
from advisor.daemon.heartbeat import beat
from advisor.daemon.schedule import PlanSchedule
from advisor.daemon.troubles import Troubles
from advisor.daemon.watcher import Watcher
from advisor.domain.clock import DAY, HOUR, Clock
from advisor.domain.journal import Heartbeat
from advisor.domain.progress import Progress, unwatched
from advisor.planning.refresh import InlinePlanner
from advisor.policy.schema import Policy
from advisor.sources.base import Source
from advisor.store.database import Store


class Cycle:
    """The caller holds the lock."""

    def __init__(
        self,
        store: Store,
        executor: Executor | None,
        collector: Collector | None,
        clock: Clock,
        troubles: Troubles,
        plan_every: timedelta = HOUR,
    ) -> None:
        self.executor = executor
        self.watcher = Watcher(store, collector, PlanSchedule(store, InlinePlanner(), plan_every), clock, troubles)
        self.troubles = troubles
        self._store = store
        self._clock = clock

    @classmethod
    def simulating(cls, store: Store, cluster: Cluster, source: Source, clock: Clock) -> "Cycle":
        """It plans daily, so that weeks pass in seconds."""
        troubles = Troubles()
        return cls(store, Executor(store, cluster, clock, troubles), Collector(store, source), clock, troubles, DAY)

    def run(self, policy: Policy, progress: Progress = unwatched) -> Heartbeat:
        self.act(policy)
        self.watcher.cycle(policy, progress)
        self.act(policy)
        return beat(self._store, policy, self.watcher.readings, self.troubles, self._clock.now())

    def run_last(self, policy: Policy, progress: Progress) -> list[str]:
        """A cycle that no other will follow: no window opens, nothing is lent, and cuts finish. Returns what failed."""
        self.watcher.lender.may_lend = False
        self._finish(policy)
        self.watcher.cycle(policy, progress)
        self._finish(policy)
        failed = list(self.troubles.current().values())
        if not failed:
            beat(self._store, policy, self.watcher.readings, self.troubles, self._clock.now())
        return failed

    def _finish(self, policy: Policy) -> None:
        if self.executor and "cluster" not in self.troubles.current():
            with self.troubles.caught("cluster"):
                finish(self.executor, self.watcher.collector, policy, self._clock, "command")

    def wait(self, policy: Policy, until: datetime) -> None:
        """Lets the clock run on to the next cycle, and takes each step of a cut as it falls due."""
        while self.executor and (due := self.executor.again_at) and self._clock.now() < due < until:
            self._clock.sleep(due - self._clock.now())
            self.act(policy)
        self._clock.sleep(max(until - self._clock.now(), timedelta(0)))

    def act(self, policy: Policy) -> None:
        """Carries out whatever is due, as the daemon does several times a second."""
        if self.executor:
            self.executor.tick(policy, self.watcher.readings)
