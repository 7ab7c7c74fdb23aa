"""The daemon's eyes and head: collect, plan, propose, verify. It records decisions and never writes a quota."""

from collections.abc import Callable
from datetime import datetime

from advisor.advice.guardrails import Conditions
from advisor.advice.live import Expected, LiveView, Offender, StrainWatch
from advisor.advice.readings import Readings
from advisor.advice.saturation import flagged
from advisor.changes.conditions import note_recovery, read_conditions
from advisor.changes.ledger import Ledger
from advisor.changes.lending import Lender, Lent
from advisor.changes.proposer import auto_approve, propose
from advisor.changes.rescaling import lower_when_stable, raise_for_skew
from advisor.changes.stopgaps import Stopgaps
from advisor.changes.verifying import verify, watch_enforcement
from advisor.daemon.collector import Collector
from advisor.daemon.schedule import PlanSchedule
from advisor.daemon.troubles import Troubles
from advisor.domain.clock import Clock, floor_time
from advisor.domain.errors import SourceError
from advisor.domain.history import STEP, History, Signal
from advisor.domain.journal import Happening
from advisor.domain.plan import Plan
from advisor.domain.platform import Health
from advisor.domain.progress import Progress, unwatched
from advisor.domain.proposal import IN_FORCE, Origin
from advisor.planning.standing import read_binding
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import HEALTH, OTHER_CLUSTER, QUOTAS_READ, STUCK, Fact
from models.thresholds import LOOK_AHEAD

EPISODE_SINCE = Fact("episode since", datetime)

_CALM = 10  # intervals without strain, after which an episode is over


class Watcher:
    def __init__(
        self, store: Store, collector: Collector | None, plans: PlanSchedule, clock: Clock, troubles: Troubles
    ) -> None:
        self.collector = collector
        self.plans = plans
        self.lender = Lender(store)
        self.readings: Readings | None = None
        self._store = store
        self._clock = clock
        self._troubles = troubles
        self._proposed_from: tuple[Plan, Policy] | None = None
        self._expected: Expected | None = None
        self._strain = StrainWatch()
        self._calm_for = 0
        self._saturated_since: datetime | None = None
        self._verified: datetime | None = None
        self._throttled: set[str] = set()  # since then
        self._trials: dict[int, datetime] = {}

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
        view = self._view(self.readings.recent, policy, plan, now) if self.readings and conditions.fresh else None
        with store.transaction():  # so that nobody is asked about what auto mode approves in the same breath
            if is_new and plan.policy == policy.fingerprint:
                propose(store, policy, plan, now)
                if adjusts and conditions.fresh and not (conditions.paused or conditions.recovering):
                    lower_when_stable(store, policy, now)
            if view:
                self._answer(view, conditions, adjusts)
            auto_approve(store, policy, conditions)
        self._proposed_from = plan, policy
        if self.readings and adjusts and policy.cluster.platform.per_broker:
            raise_for_skew(store, self.readings.recent, now)
        self._throttled.update(view.throttled if view else ())
        if self._verified != (step := floor_time(now, STEP)):  # history grows a step at a time
            if view:
                watch_enforcement(store, policy, view.recent, now)
            verify(store, policy, plan, self._throttled, now, self._trials)
            self._verified, self._throttled = step, set()

    def _view(self, recent: History, policy: Policy, plan: Plan, now: datetime) -> LiveView:
        if self._expected is None or self._expected.plan is not plan or self._expected.tenants != recent.tenants:
            self._expected = Expected.of(plan, recent.tenants)
        is_capping = any(proposal.origin is Origin.EPISODE for proposal in self._store.proposals.open(IN_FORCE))
        brokers = (self._store.facts.get(HEALTH) or Health()).brokers if policy.cluster.platform.per_broker else 1
        return LiveView(recent, self._expected, self._strain.read(recent, policy, is_capping), policy, brokers, now)

    def _answer(self, view: LiveView, conditions: Conditions, adjusts: bool) -> None:
        """Loans are recalled first. Only a cluster that is saturated without them has an episode."""
        store = self._store
        was_open = store.facts.get(EPISODE_SINCE) is not None
        lent = self.lender.run(view, conditions) if adjusts else Lent()
        self._saturated_since = (self._saturated_since or view.now) if view.is_saturated else None
        has_outlasted = self._saturated_since is not None and view.now - self._saturated_since >= LOOK_AHEAD
        recalling = set() if has_outlasted else lent.recalling
        is_episode = not recalling.issuperset(view.full) if view.full else bool(view.signs and not recalling)
        offenders = view.offenders() if is_episode and not conditions.recovering else []
        offenders = [offender for offender in offenders if offender.resource not in recalling]
        is_open = self._follow_episode(view, is_episode, was_open, offenders, conditions)
        if adjusts:
            stopgaps = Stopgaps(store, view.policy, view, conditions, self.lender.may_lend)
            stopgaps.review(is_open)
            stopgaps.cap(offenders)
            stopgaps.raise_throttled(lent.raises)

    def _follow_episode(
        self, view: LiveView, is_episode: bool, was_open: bool, offenders: list[Offender], conditions: Conditions
    ) -> bool:
        """Returns whether one is open now."""
        ledger, policy, now = Ledger(self._store, conditions.now), view.policy, conditions.now
        self._calm_for = 0 if is_episode else self._calm_for + 1
        if is_episode and not was_open and not conditions.recovering:
            tenants, binding = list(dict.fromkeys(o.tenant for o in offenders)), read_binding(self._store, policy)
            blame = [f"{' and '.join(tenants)} surged." if tenants else "No tenant stands out."]
            for offender in offenders:
                if why := binding.refusal(offender.tenant, [offender.resource]):
                    blame.append(f"{offender.tenant} cannot be capped, because {why}.")
            text = f"The cluster is full: {view.describe()}. {' '.join(blame)}"
            ledger.note(Happening.EPISODE, text, next(iter(tenants), None))
            self._store.facts.set(EPISODE_SINCE, now)
            return True
        if was_open and self._calm_for >= _CALM:
            ledger.note(Happening.EPISODE_OVER, "The cluster has room again.")
            self._store.facts.set(EPISODE_SINCE, None)
            return False
        return was_open
