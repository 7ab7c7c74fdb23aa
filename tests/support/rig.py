"""The real cycle against a simulated cluster, on a clock that the test moves."""

from datetime import UTC, datetime

from advisor.changes import decisions
from advisor.clusters.simulated import SimulatedCluster
from advisor.clusters.workloads import Timeline
from advisor.daemon.cycle import Cycle
from advisor.domain.clock import MINUTE, WEEK, ManualClock
from advisor.domain.proposal import State
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.domain.units import MB
from advisor.policy.loading import parse_policy
from advisor.store.database import Store

START = datetime(2027, 2, 1, tzinfo=UTC)  # a Monday
CAPACITY = Quota(100 * MB, 300 * MB)
POLICY = """
cluster:
  name: test
  capacity: {{ingress: 100 MB/s, egress: 300 MB/s}}
history: {{url: "http://127.0.0.1:9", interval: {interval}}}
mode: {mode}
tiers:
  bronze: {{ingress: 4 MB/s, egress: 12 MB/s}}
  silver: {{ingress: 16 MB/s, egress: 48 MB/s}}
  gold: {{ingress: 64 MB/s, egress: 192 MB/s}}
"""


def policy(mode="auto", more="", interval="5m"):
    return parse_policy(POLICY.format(mode=mode, interval=interval) + more)


def services(timeline):
    return [timeline.service(name, peak * MB) for name, peak in (("checkout", 24), ("search", 6), ("emails", 1.2))]


def with_nightly_job(timeline):
    return [*services(timeline), timeline.job("etl", 250 * MB, hour=2, length=30 * MINUTE)]


class Rig:
    """It starts after `before` of history. `cluster` and `source` may wrap the simulation, to inject faults."""

    def __init__(
        self,
        folder,
        policy,
        workloads=with_nightly_job,
        before=2 * WEEK,
        after=WEEK,
        step=5 * MINUTE,
        brokers=1,
        capacity=CAPACITY,
        cluster=lambda simulated: simulated,
        source=lambda simulated: simulated,
        seed=0,
    ):
        self.policy = policy
        self.timeline = Timeline(START, before + after, step, seed)
        self.clock = ManualClock(START + before)
        self.simulated = SimulatedCluster(self.timeline, workloads(self.timeline), capacity, self.clock, brokers)
        self.cluster, self.source = cluster(self.simulated), source(self.simulated)
        self.path = folder / "quota-advisor.db"
        self.restart()

    def restart(self):
        """As after a crash: nothing is kept but the database and the cluster."""
        self.store = Store.open(self.path, create=True)
        self.store.connection.execute("PRAGMA synchronous = OFF")
        self.cycle = Cycle.simulating(self.store, self.cluster, self.source, self.clock)

    @property
    def now(self):
        return self.clock.now()

    def run(self, length=None, troubles_expected=False):
        """One cycle now, or one each interval for this long. Returns the last heartbeat."""
        end, interval = self.now + (length or 0 * MINUTE), self.policy.history.interval
        while True:
            began, heartbeat = self.now, self.cycle.run(self.policy)
            assert troubles_expected or not heartbeat.troubles, heartbeat.troubles
            if self.now >= end:
                return heartbeat
            self.cycle.wait(self.policy, began + interval)

    def settle(self):
        """One cycle now, and more for as long as a cut is going through its steps."""
        heartbeat = self.run()
        while self.cycle.executor.again_at:
            heartbeat = self.run(self.policy.history.interval)
        return heartbeat

    def raw(self, tenant):
        return self.simulated.quotas().get(tenant, NO_QUOTA)

    def proposals(self, tenant=None, *states):
        return self.store.proposals.find(states or tuple(State), tenant)

    def pending(self, tenant):
        (proposal,) = self.proposals(tenant, State.PENDING)
        return proposal

    def approve(self, tenant, **how):
        return decisions.approve(self.store, self.pending(tenant).id, "tester", self.now, **how)

    def journal(self, *kinds, tenant=None):
        return self.store.journal.find(kinds=kinds, tenant=tenant)
