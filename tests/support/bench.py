"""The real cycle, a minute at a time, with flat traffic and plans that the test writes by hand."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from advisor.changes import decisions, drafting
from advisor.clusters.workloads import Workload
from advisor.domain.clock import DAY, HOUR, MINUTE
from advisor.domain.journal import Happening
from advisor.domain.plan import Advice, Capacity, Plan, Role
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Quota, Resource
from advisor.domain.target import Target
from advisor.domain.units import MB
from advisor.domain.window import Span, Window
from tests.support.faults import FaultyCluster, FaultySource
from tests.support.rig import CAPACITY, START, Rig, policy

BRONZE, SILVER, GOLD = policy().ladder.values()
RATES = {"checkout": 10, "search": 3, "emails": 1, "etl": 30}  # MB/s, in and out alike


def megabytes(*rates):
    return Quota(*(rate * MB for rate in rates))


def cap(tenant, base, raised=None, hours=(2, 4)):
    """On ingress alone, perhaps with a daily window."""
    windows = (Window(Span(60 * hours[0], 60 * hours[1]), megabytes(raised)),) if raised else ()
    return Target(tenant, megabytes(base), windows=windows, keep=(Resource.EGRESS, Resource.REQUEST))


class Bench(Rig):
    """It starts at one on a Monday morning, after its first cycle. `existing` are quotas that were there before.

    Lending is off unless a test asks for it, so that a quota stays what the test has made it.
    """

    def __init__(
        self,
        folder,
        mode="auto",
        more="",
        rates=RATES,
        existing=None,
        before=HOUR,
        after=4 * DAY,
        brokers=1,
        lending=False,
    ):
        def workloads(timeline):
            flat = {tenant: np.full(timeline.steps, rate * MB) for tenant, rate in rates.items()}
            return [Workload(tenant, rate, rate, keeps_backlog=False) for tenant, rate in flat.items()]

        usual = {tenant: megabytes(rate, rate) for tenant, rate in rates.items()}
        advice = {
            tenant: Advice(
                Target(tenant, NO_QUOTA, keep=tuple(Resource)),
                Role.SERVICE,
                "None.",
                mean=rate,
                peak=rate,
                baseline=rate,
            )
            for tenant, rate in usual.items()
        }
        capacity = {d: Capacity(CAPACITY[d], CAPACITY[d], CAPACITY[d], "from the policy") for d in DIRECTIONS}
        self.plan = Plan(START, START, START, "", capacity, advice=advice)
        self.plans_fail = False
        self.lending = lending
        self._plans_made = 0
        super().__init__(
            folder,
            self._policy(mode, more),
            workloads,
            before,
            after,
            MINUTE,
            brokers,
            cluster=FaultyCluster,
            source=FaultySource,
        )
        self.begin(existing or {})

    def begin(self, existing):
        self.simulated.write(existing)
        self.run()

    def restart(self):
        if hasattr(self, "store"):
            self.store.close()
        super().restart()
        self.cycle.watcher.plans.planner.begin = lambda *_: self.plans_fail or self.replan()

    def replan(self):
        self._plans_made += 1  # the clock may have stood still, and a plan is known by its time
        made_at = self.now - self._plans_made * timedelta.resolution
        with self.store.transaction():
            self.store.plans.save(replace(self.plan, made_at=made_at, end=self.now, policy=self.policy.fingerprint))

    def wish(self, tenant, goal, **advice):
        """From now on plans advise this tier or target. It takes a cycle to be proposed."""
        target = self.tier(tenant, goal) if isinstance(goal, str) else goal
        old = self.plan.advice.get(tenant) or Advice(target, Role.SERVICE, "")
        self.plan.advice[tenant] = replace(old, target=target, summary="The plan says so.", **advice)
        self.replan()

    def edit_policy(self, mode="auto", more=""):
        self.policy = self._policy(mode, more)

    def _policy(self, mode, more):
        return policy(mode, f"lending: {self.lending}\n{more}", "1m")

    def tier(self, tenant, name):
        return drafting.tier_target(self.policy, tenant, name)

    def send(self, tenant, rate):
        """Its ingress from now on, in MB/s."""
        self.simulated.demand[(self.now - START) // MINUTE :, 0, self.simulated.tenants.index(tenant)] = rate * MB

    def skip(self, length, **how):
        """One cycle, after this long with none."""
        self.clock.sleep(length)
        return self.run(**how)

    def grant(self, tenant, tier):
        """The number of a request that a person has approved."""
        number = drafting.request(self.store, self.policy, self.tier(tenant, tier), "ann", self.now).id
        return decisions.approve(self.store, number, "bob", self.now).id

    def override(self, tenant, tier, lasts=HOUR):
        return drafting.override(self.store, self.policy, self.tier(tenant, tier), "ann", self.now, lasts).id

    def decide(self, decision, *subject):
        return decision(self.store, *subject, "ann", self.now)

    def state(self, number):
        return self.store.proposals.get(number).state

    def last(self, tenant):
        return self.proposals(tenant)[-1]

    def ingress_writes(self, tenant):
        """What the cluster was sent, in MB/s."""
        return [after.ingress and after.ingress / MB for name, _, after in self.cluster.landed if name == tenant]

    def ingress_goals(self, tenant):
        """The same, without the steps on the way."""
        written = self.journal(Happening.WRITTEN, tenant=tenant)
        goals = (entry.after.ingress for entry in written if not entry.text.startswith("One step"))
        return [rate and rate / MB for rate in goals]

    def journal_agrees(self):
        """Whether every write that landed is journalled once, and no other."""
        written = [(entry.tenant, entry.before, entry.after) for entry in self.journal(Happening.WRITTEN)]
        in_order = (sorted(writes, key=lambda write: write[0]) for writes in (written, self.cluster.landed))
        return next(in_order) == next(in_order) and not self.store.quotas.writes_in_doubt()
