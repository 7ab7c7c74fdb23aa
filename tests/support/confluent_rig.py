"""The real cycle and the real adapters, against a stand-in whose traffic obeys its quotas."""

from advisor.changes import decisions, drafting
from advisor.clusters.confluent import ConfluentCluster
from advisor.domain.clock import DAY, MINUTE, WEEK
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.domain.units import MB
from advisor.sources.confluent import ConfluentSource
from tests.support.rig import Rig


def with_nightly_job(timeline):
    services = [timeline.service(f"sa-{name}", peak * MB) for name, peak in (("checkout", 18), ("search", 3.5))]
    return [*services, timeline.job("sa-etl", 300 * MB, hour=2, length=30 * MINUTE)]


class CloudRig(Rig):
    """`reach` shortens the backfill, for tests that need no plan."""

    def __init__(self, folder, cloud, policy, workloads=with_nightly_job, reach=WEEK):
        self.cloud, self._reach = cloud, reach
        super().__init__(folder, policy, workloads, before=WEEK + DAY / 2, capacity=Quota(120 * MB, 360 * MB))
        cloud.metrics.traffic = self.simulated.read
        cloud.quotas.on_change = self._enforce
        self._enforce()

    def restart(self):
        self.cloud.clock = self.cloud.quotas.clock = self.cloud.metrics.clock = self.clock
        self.cluster = ConfluentCluster(self.policy.cluster, self.clock)
        self.source = ConfluentSource(self.policy, self.clock)
        self.source.reach = self._reach
        super().restart()

    def skip(self, length):
        """As if the daemon had been down for this long."""
        self.clock.sleep(length)
        return self.run()

    def ask_for(self, tenant, tier):
        """The number of an approved proposal."""
        target = drafting.tier_target(self.policy, tenant, tier)
        number = drafting.request(self.store, self.policy, target, "tester", self.now).id
        return decisions.approve(self.store, number, "tester", self.now).id

    def roll_back(self, number):
        decisions.roll_back(self.store, number, "tester", self.now)

    def state(self, number):
        return self.store.proposals.get(number).state

    def _enforce(self):
        self.simulated.write(dict.fromkeys(self.simulated.quotas(), NO_QUOTA) | self.cloud.quotas.in_force())
