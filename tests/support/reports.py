"""Small clusters for the tests of the report and the digest."""

import csv
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np

from advisor.clusters.simulated import SimulatedCluster
from advisor.clusters.workloads import Timeline
from advisor.domain.clock import DAY, MINUTE, ManualClock
from advisor.domain.history import Usage
from advisor.domain.quota import DIRECTIONS, Quota
from advisor.domain.units import MB
from advisor.planning.plans import compute_plan
from advisor.planning.subject import StoredSubject
from advisor.policy.loading import parse_policy
from advisor.store.database import Store

START = datetime(2027, 3, 1, tzinfo=UTC)
END = START + 21 * DAY
POLICY_TEXT = """
cluster: {name: shop, capacity: {ingress: 100 MB/s, egress: 300 MB/s}}
tiers:
  bronze: {ingress: 2 MB/s, egress: 6 MB/s}
  silver: {ingress: 10 MB/s, egress: 30 MB/s}
  gold: {ingress: 50 MB/s, egress: 150 MB/s}
tenants:
  - {match: checkout, owner: S0SHOP000}
  - {match: etl, owner: S0DATA000}
  - {match: nobody, owner: S0NONE000}
"""
POLICY = parse_policy(POLICY_TEXT)
NO_CAPACITY = parse_policy(POLICY_TEXT.replace(", capacity: {ingress: 100 MB/s, egress: 300 MB/s}", ""))
AWKWARD_NAMES = (
    "<!channel>",
    "user=%3Cdefault%3E",
    "<default>",
    "<script>alert(1)</script>",
    "</script><img src=x onerror=alert(1)>",
    "=1+1",
    "[x](y)",
    r"$\frac$ *b* _i_ `c` &amp; {{7*7}}",
    "w" * 255,
)


@cache
def simulated(troubled=True):
    """Three weeks. With trouble, etl fills ingress every night, and mail is held at its quota in the last week."""
    timeline, clock = Timeline(START, END - START), ManualClock(START)
    workloads = [timeline.service(name, peak * MB) for name, peak in (("checkout", 20), ("search", 15), ("mail", 4))]
    workloads += [timeline.job("etl", 150 * MB, 2, 60 * MINUTE)] * troubled
    cluster = SimulatedCluster(timeline, workloads, Quota(100 * MB, 300 * MB), clock)
    clock.sleep(14 * DAY)
    cluster.write({"mail": Quota(3.4 * MB)} if troubled else {})
    clock.sleep(7 * DAY)
    return cluster.read(START, END, timeline.step)


def renamed(**names):
    history = simulated()
    return replace(history, tenants=tuple(names.get(tenant, tenant) for tenant in history.tenants))


def with_small_tenants(names, history=None):
    """The first of them sends 1 kB/s, the second 2 kB/s, and so on up to 20."""
    history = history or simulated()
    rates = np.tile(1e3 * (np.arange(len(names), dtype=np.float32)[:, None] % 20 + 1), history.steps)
    usage = {
        direction: Usage.of(np.vstack([old.mean, rates]), np.vstack([old.throttled, np.zeros(rates.shape, bool)]))
        for direction, old in history.usage.items()
    }
    return replace(history, tenants=(*history.tenants, *names), usage=usage)


def stored(path, history, now=END):
    """A database with this history and a plan of it."""
    subject = StoredSubject(Store.open(path, create=True), now)
    subject.store.history.write(history)
    with subject.store.transaction():
        subject.store.plans.save(compute_plan(replace(subject, now=history.end), POLICY))
    return subject


def write_csv(path, history):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["timestamp", "principal", *DIRECTIONS])
        times = [history.time(step).isoformat() for step in range(history.steps)]
        for row, tenant in enumerate(history.tenants):
            rates = (history.usage[direction].mean[row].round().tolist() for direction in DIRECTIONS)
            writer.writerows(zip(times, [tenant] * len(times), *rates, strict=True))
