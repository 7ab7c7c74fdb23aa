"""The long-running process: its threads, its signals and its shutdown.

The main thread carries out decisions. A second thread runs the cycle, so that a slow source never holds up a
rollback. Each has its own connection to the store, through which they tell each other everything but the readings.
"""

import signal
import threading
import time
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from advisor.advice.readings import Readings
from advisor.changes.lock import daemon_lock
from advisor.daemon import metrics
from advisor.daemon.connections import collecting, executing
from advisor.daemon.extras import Extras
from advisor.daemon.finishing import finish
from advisor.daemon.heartbeat import beat
from advisor.daemon.http import Address, Answer, Routes, serving
from advisor.daemon.page import Page
from advisor.daemon.pulses import Pulses
from advisor.daemon.reloading import PolicyFile
from advisor.daemon.schedule import PlanSchedule
from advisor.daemon.troubles import Troubles, log
from advisor.daemon.watcher import Watcher
from advisor.domain.clock import MINUTE, Clock, floor_time
from advisor.domain.errors import AdvisorError
from advisor.domain.proposal import ON_CLUSTER
from advisor.planning.refresh import ChildPlanner
from advisor.policy.schema import Policy
from advisor.slack.service import SlackService
from advisor.store.database import Store

_TICK_SECONDS = 0.2
_SET_UP_AGAIN_SECONDS = 1
_THREAD_EXIT_SECONDS = 5
_VITAL_STEPS = ("cluster", "database", "heartbeat")  # while one fails, nothing ends on time


class Daemon:
    def __init__(self, policy_path: Path, database: Path, clock: Clock) -> None:
        self.database = database
        self.clock = clock
        self.troubles = Troubles()
        self.pulses = Pulses()
        self.slack: SlackService | None = None
        self._file = PolicyFile(policy_path)
        self._watcher: Watcher | None = None
        self._planner = ChildPlanner()
        self._signals = 0  # a plain count, since a signal handler must not take a lock
        self._has_read_quotas = threading.Event()
        self._has_cycled = False
        self._is_set_up = False

    @property
    def policy(self) -> Policy:
        return self._file.policy

    @property
    def readings(self) -> Readings | None:
        return self._watcher.readings if self._watcher else None

    def run(self, listen: Address | None = None) -> None:
        """Until SIGTERM or SIGINT. A second one skips the closing of windows."""
        with daemon_lock(self.database), closing(Store.open(self.database, create=True)) as store, ExitStack() as stack:
            store.belong_to(self.policy.cluster.name)
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, self._on_signal)
            signal.signal(signal.SIGHUP, lambda *_: self._file.ask_for_reload())
            report = f" The report is at {stack.enter_context(serving(listen, self._routes()))}" if listen else ""
            log.info("Watching %s in %s mode.%s", self.policy.cluster.name, self.policy.mode, report)
            self.pulses.note("main")
            watcher = threading.Thread(target=self._watch, name="watcher", daemon=True)
            watcher.start()
            while not self._is_stopping():
                self._execute(store)
            watcher.join(_THREAD_EXIT_SECONDS)
            self._planner.stop()
            with self.troubles.caught("shutdown"):
                self._close_windows(store)
            if trouble := self.troubles.current().get("shutdown"):
                log.error("Loans and open windows stay until the next start. %s", trouble)
            log.info("Stopped.")

    def _routes(self) -> Routes:
        page = Page(self.database)
        return {
            "/": lambda: Answer(page.html(self.policy, self.clock.now()), "text/html; charset=utf-8"),
            "/healthz": self._health,
            "/readyz": self._readiness,
            "/metrics": self._metrics,
        }

    def _health(self) -> Answer:
        if not self._is_stopping():  # closing windows takes as long as it takes
            self.pulses.check()
            if not self._is_set_up and (cause := self.troubles.current().get("cluster")):
                raise AdvisorError(f"The connection to the cluster cannot be set up. {cause}")
        return Answer.saying("Alive.")

    def _readiness(self) -> Answer:
        if self._is_stopping() or not self._has_cycled:
            raise AdvisorError("Stopping." if self._is_stopping() else "The first cycle has not ended yet.")
        troubles = self.troubles.current()
        if cause := next(filter(None, map(troubles.get, _VITAL_STEPS)), None):
            raise AdvisorError(f"No quota can be changed. {cause}")
        return Answer.saying("Ready.")

    def _metrics(self) -> Answer:
        connected = slack.connected if (slack := self.slack) else None
        with closing(Store.open(self.database)) as store:
            scrape = metrics.Scrape(
                store, self.policy, self.readings, self.troubles.current(), connected, self.clock.now()
            )
            return Answer(scrape.text(), metrics.CONTENT_TYPE)

    def _on_signal(self, *_: object) -> None:
        self._signals += 1

    def _is_stopping(self) -> bool:
        return self._signals > 0

    def _execute(self, store: Store) -> None:
        """Until the daemon stops, or the policy names another way to reach the cluster or Slack."""
        policy = self.policy
        with ExitStack() as stack:
            executor, self.slack, self._is_set_up = None, None, False
            while not self._is_stopping() and _connections(self.policy) == _connections(policy):
                if not self._is_set_up:  # a secret may be mounted late, so it is tried until it works
                    with self.troubles.caught("cluster"):
                        executor = stack.enter_context(executing(store, policy, self.clock, self.troubles))
                        self._is_set_up = True
                with self.troubles.caught("database"):
                    if policy.slack and self.slack is None:
                        self.slack = self._start_slack(stack)
                    if executor:
                        executor.tick(self.policy, self.readings)
                    self._file.follow(store, self.troubles, self.clock.now())
                self._has_read_quotas.set()
                self.pulses.note("main")
                self.troubles.set("slack", self.slack.trouble if self.slack else None)
                time.sleep(_TICK_SECONDS if self._is_set_up else _SET_UP_AGAIN_SECONDS)

    def _start_slack(self, stack: ExitStack) -> SlackService:
        slack = SlackService(self.database, lambda: self.policy, self.clock)
        slack.start()
        stack.callback(slack.stop)
        return slack

    def _watch(self) -> None:
        self._has_read_quotas.wait()
        while not self._is_stopping():
            self.pulses.note("cycle")
            with self.troubles.caught("cycle"), closing(Store.open(self.database)) as store:
                self._cycle(store)
            if trouble := self.troubles.current().get("cycle"):
                log.error("%s", trouble)
                time.sleep(_THREAD_EXIT_SECONDS)

    def _cycle(self, store: Store) -> None:
        """Each interval, until the daemon stops or the policy changes."""
        policy = self.policy
        interval = policy.history.interval if policy.history else MINUTE
        with (
            collecting(store, policy, self.clock) as collector,
            closing(Extras(policy.cluster, store, self.clock, self.troubles)) as extras,
        ):
            extras.start_canary(collector, interval)
            plans = PlanSchedule(store, self._planner)
            self._watcher = watcher = Watcher(store, collector, plans, self.clock, self.troubles)
            self.troubles.set("cycle", None)
            # A cycle begins as soon as the source has a whole interval. Any sooner, it would read the one before.
            last, delay = None, collector.source.delay if collector else timedelta(0)
            while not self._is_stopping() and self.policy is policy:
                self.pulses.note("cycle")
                due = floor_time(self.clock.now() - delay, interval) + delay, store.plans.made_at()
                if due == last:
                    time.sleep(_TICK_SECONDS)
                    continue
                last = due
                watcher.cycle(policy, stopping=partial(self._is_past, due[0] + interval))
                beat(store, policy, self.readings, self.troubles, self.clock.now())
                self._has_cycled = True
                extras.copy_journal()

    def _is_past(self, moment: datetime) -> bool:
        return self._is_stopping() or self.clock.now() >= moment

    def _close_windows(self, store: Store) -> None:
        policy, clock = self.policy, self.clock
        if not any(proposal.target.windows or proposal.is_loan for proposal in store.proposals.open(ON_CLUSTER)):
            return
        log.info("Closing windows and recalling loans, in steps. A second signal stops at once.")
        with executing(store, policy, clock, self.troubles) as executor, collecting(store, policy, clock) as collector:
            if executor:
                finish(executor, collector, policy, clock, "closing", stopping=lambda: self._signals > 1)


def _connections(policy: Policy) -> object:
    return policy.cluster, policy.slack
