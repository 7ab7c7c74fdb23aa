"""The demo's cluster, and a week of the real cycle against it on a fast clock."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from advisor.clusters.simulated import SimulatedCluster
from advisor.clusters.workloads import Timeline, Workload
from advisor.daemon.cycle import Cycle
from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK, ManualClock
from advisor.domain.errors import AdvisorError
from advisor.domain.history import STEP
from advisor.domain.plan import Plan
from advisor.domain.progress import Progress
from advisor.domain.quota import Quota
from advisor.domain.units import MB
from advisor.policy.loading import parse_policy
from advisor.policy.schema import Policy
from advisor.store.database import Store

START = datetime(2027, 2, 1, tzinfo=UTC)
BEFORE, AFTER = 4 * WEEK, WEEK
LATE_DAY, _LATE_BY = START + BEFORE + 3 * DAY, 7 * HOUR  # when the nightly job runs among the services

POLICY = """
cluster:
  name: demo
  capacity: {ingress: 300 MB/s, egress: 900 MB/s}
history: {url: "http://127.0.0.1", interval: 5m}  # never called: the simulated cluster is the source
mode: auto
tiers:
  bronze: {ingress: 10 MB/s, egress: 30 MB/s}
  silver: {ingress: 20 MB/s, egress: 60 MB/s}
  gold: {ingress: 50 MB/s, egress: 150 MB/s}
  platinum: {ingress: 120 MB/s, egress: 360 MB/s}
tenants:
  - {match: etl-nightly, finish_by: "06:00"}
"""

_SERVICES = (
    "checkout clickstream search payments inventory recommendations fraud pricing orders shipping catalog "
    "notifications sessions reviews accounts loyalty returns support-chat ads warehouse invoices geocoder "
    "emails coupons wishlist tax feature-flags audit-log translations gift-cards"
)


@dataclass(frozen=True)
class Outcome:
    policy: Policy
    store: Store
    cluster: SimulatedCluster
    first_plan: Plan
    started: datetime
    ended: datetime


def workloads(timeline: Timeline) -> list[Workload]:
    """A few large services and many small ones, a job that fits, and one that does not and once starts late."""
    services = [
        timeline.service(name, 80 * MB / (rank + 2), weekly_growth=0.06 if name == "fraud" else 0)
        for rank, name in enumerate(_SERVICES.split())
    ]
    etl = timeline.job("etl-nightly", 700 * MB, hour=2, length=28 * MINUTE)
    late_day = etl.ingress[timeline.during(LATE_DAY, DAY)]
    late_day[:] = np.roll(late_day, _LATE_BY // timeline.step)
    return [
        *services,
        etl,
        timeline.job("weekly-export", 25 * MB, hour=21, length=60 * MINUTE, weekdays=[5]),
    ]


def run_demo(database: Path, progress: Progress) -> Outcome:
    policy, timeline = parse_policy(POLICY), Timeline(START, BEFORE + AFTER)
    clock = ManualClock(started := START + BEFORE)
    capacity = Quota(policy.cluster.capacity.ingress, policy.cluster.capacity.egress)
    cluster = SimulatedCluster(timeline, workloads(timeline), capacity, clock, brokers=3)
    store = Store.open(database, create=True)
    store.connection.execute("PRAGMA synchronous = OFF")  # it is thrown away
    cycle = Cycle.simulating(store, cluster, cluster, clock)
    first_plan = None
    for step in range(AFTER // STEP + 1):  # the last cycle makes a plan from the whole week
        progress("Running a week of cycles", step * STEP / AFTER)
        cycle.wait(policy, started + step * STEP)
        if troubles := cycle.run(policy).troubles:
            raise AdvisorError("\n".join(troubles))
        first_plan = first_plan or cycle.watcher.plans.latest
    assert first_plan
    return Outcome(policy, store, cluster, first_plan, started, clock.now())
