"""The daemon's eyes and head: collect, plan, propose, verify. It records decisions and never writes a quota."""

from collections import deque
from collections.abc import Callable
from datetime import datetime

import numpy as np

from advisor.advice.capacity import flagged
from advisor.advice.live import Baseline, LiveView, Offender, lasting_strain
from advisor.advice.readings import Readings
from advisor.changes.conditions import note_recovery, read_conditions
from advisor.changes.ledger import Ledger
from advisor.changes.proposer import auto_approve, propose
from advisor.changes.rescaling import lower_when_stable, raise_for_skew
from advisor.changes.stopgaps import Stopgaps
from advisor.changes.verifying import verify, watch_enforcement
from advisor.daemon.collector import Collector
from advisor.daemon.schedule import PlanSchedule
from advisor.daemon.troubles import Troubles
from advisor.domain.clock import Clock
from advisor.domain.errors import SourceError
from advisor.domain.history import STEP, History, Signal
from advisor.domain.journal import Happening
from advisor.domain.plan import Plan
from advisor.domain.progress import Progress, unwatched
from advisor.domain.proposal import IN_FORCE, Origin
from advisor.planning.standing import read_binding
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import OTHER_CLUSTER, QUOTAS_READ, STUCK, Fact

EPISODE_SINCE = Fact("episode since", datetime)

_REMEMBERED = (Signal.QUEUE_MS, Signal.CANARY_MS, Signal.LOAD)
_CALM = 10  # intervals without strain, after which an episode is over


class Watcher:
    def __init__(
        self, store: Store, collector: Collector | None, plans: PlanSchedule, clock: Clock, troubles: Troubles
    ) -> None:
        self.collector = collector
        self.plans = plans
        self.readings: Readings | None = None
        self._store = store
        self._clock = clock
        self._troubles = troubles
        self._proposed_from: tuple[Plan, Policy] | None = None
        self._baseline: Baseline | None = None
        self._earlier: dict[str, deque[float]] = {signal: deque(maxlen=2000) for signal in _REMEMBERED}
        self._calm_for = 0

    def cycle(self, policy: Policy, progress: Progress = unwatched, stopping: Callable[[], bool] = bool) -> None:
        """`stopping` cuts a backfill short; the next cycle goes on with it."""
        caught, collector, now = self._troubles.caught, self.collector, self._clock.now()
        if self._store.facts.get(OTHER_CLUSTER):  # its usage does not belong in this history
            self.readings = None
            return
        with caught("history"):
            if collector and policy.history:
                try:
                    self.readings = Readings(collector.look(now, policy.history.interval), now)
                except SourceError:
                    self.readings = None  # the last ones would pass for fresh a while longer
                    raise
                is_recovering = flagged(self.readings.recent, Signal.RECOVERING)[-1:].any()  # or was within the hour
                if is_recovering and not self._store.facts.get(STUCK):
                    note_recovery(self._store, now, "partitions were under-replicated", lasts=3 * STEP)
                collector.keep(now, progress, stopping)
        with caught("planning"):
            # Half a backfill would give a plan from old data. Where the source is down, that is all there is.
            is_filling = collector and collector.is_behind(now) and "history" not in self._troubles.current()
            self.plans.refresh(policy, self._clock.now(), may_begin=not is_filling)
        with caught("deciding"):
            # Before the cluster's quotas are known, nothing can tell a raise from a cut.
            if self.plans.latest and self._store.facts.get(QUOTAS_READ):
                self._decide(policy, self.plans.latest)

    def _decide(self, policy: Policy, plan: Plan) -> None:
        store, now = self._store, self._clock.now()
        conditions = read_conditions(store, self.readings, now)
        is_new = self._proposed_from != (plan, policy)  # quick, since a tuple compares by identity first
        adjusts = policy.cluster.writer == "advisor"
        view = self._view(self.readings.recent, policy, plan) if self.readings and conditions.fresh else None
        with store.transaction():  # so that nobody is asked about what auto mode approves in the same breath
            if is_new and plan.policy == policy.fingerprint:
                propose(store, policy, plan, now)
                if adjusts and conditions.fresh and not (conditions.paused or conditions.recovering):
                    lower_when_stable(store, policy, now)
            if view:
                offenders = [] if conditions.recovering else view.offenders()
                self._follow_episode(view, offenders, policy, conditions.recovering, now)
                if adjusts:
                    stopgaps = Stopgaps(store, policy, view, conditions)
                    stopgaps.review(episode_is_open=store.facts.get(EPISODE_SINCE) is not None)
                    stopgaps.cap(offenders)
                    if not view.is_episode:
                        stopgaps.relieve()
            auto_approve(store, policy, conditions)
        self._proposed_from = plan, policy
        if self.readings and adjusts and policy.cluster.platform.per_broker:
            raise_for_skew(store, self.readings.recent, now)
        if view:
            watch_enforcement(store, policy, view.recent, now)
        verify(store, policy, plan, view.throttled(throughout=False) if view else (), now)

    def _view(self, recent: History, policy: Policy, plan: Plan) -> LiveView:
        if self._baseline is None or self._baseline.plan is not plan or self._baseline.tenants != recent.tenants:
            self._baseline = Baseline.of(plan, recent.tenants)
        # A capped flood still comes in bursts, so the first cap that ends the overload may not end the harm.
        is_cure = any(proposal.origin is Origin.EPISODE for proposal in self._store.proposals.open(IN_FORCE))
        earlier = {name: np.array(seen) for name, seen in self._earlier.items()}
        signs = lasting_strain(recent, policy, earlier, is_cure)
        for name, seen in self._earlier.items():
            if name == Signal.LOAD or not is_cure:  # the delay that is being cured must not come to seem usual
                seen.extend(recent.signals.get(name, ())[-1:])
        return LiveView(recent, self._baseline, signs)

    def _follow_episode(
        self, view: LiveView, offenders: list[Offender], policy: Policy, recovering: bool, now: datetime
    ) -> None:
        since, ledger = self._store.facts.get(EPISODE_SINCE), Ledger(self._store, now)
        self._calm_for = 0 if view.is_episode else self._calm_for + 1
        if view.is_episode and not since and not recovering:
            tenants, binding = list(dict.fromkeys(o.tenant for o in offenders)), read_binding(self._store, policy)
            blame = [f"{' and '.join(tenants)} surged." if tenants else "No tenant stands out."]
            for offender in offenders:
                if why := binding.refusal(offender.tenant, [offender.resource]):
                    blame.append(f"{offender.tenant} cannot be capped, because {why}.")
            text = f"The cluster is full: {view.describe()}. {' '.join(blame)}"
            ledger.note(Happening.EPISODE, text, next(iter(tenants), None))
            self._store.facts.set(EPISODE_SINCE, now)
        elif since and self._calm_for >= _CALM:
            ledger.note(Happening.EPISODE_OVER, "The cluster has room again.")
            self._store.facts.set(EPISODE_SINCE, None)
