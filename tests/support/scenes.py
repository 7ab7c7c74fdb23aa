"""Small clusters for the planner: a few services on 100 MB/s, and whatever a scenario adds."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
import yaml

from advisor.advice.planner import make_plan
from advisor.clusters.simulated import SimulatedCluster
from advisor.clusters.workloads import Timeline
from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK, ManualClock
from advisor.domain.history import STEP, History, Usage
from advisor.domain.plan import FindingKind, Standing
from advisor.domain.quota import Quota, Resource
from advisor.domain.units import MB
from advisor.policy.loading import parse_policy

MONDAY = datetime(2027, 1, 4, tzinfo=UTC)
CAPACITY = Quota(100 * MB, 300 * MB)
TIERS = {f"t{n}": {"ingress": f"{n} MB/s", "egress": f"{3 * n} MB/s"} for n in (2, 4, 8, 16, 32, 64)}
SERVICES = {"checkout": 22, "search": 12, "billing": 11, "mail": 6, "audit": 5.5, "ads": 2.8}  # peaks in MB/s


def policy(capacity=True, cluster=None, **keys):
    stated = {"capacity": {"ingress": "100 MB/s", "egress": "300 MB/s"}} if capacity else {}
    return parse_policy(
        yaml.safe_dump({"cluster": {"name": "test", **stated, **(cluster or {})}, "tiers": TIERS, **keys})
    )


class Scene:
    """`weeks` of history, and `ahead` more in which to try a plan."""

    def __init__(self, weeks=2, ahead=0, start=MONDAY, size=1.0, seed=0):
        self.time = Timeline(start, (weeks + ahead) * WEEK, seed=seed)
        self.now = start + weeks * WEEK
        self.workloads = {name: self.time.service(name, size * peak * MB) for name, peak in SERVICES.items()}

    def job(self, name, rate, hour=2, hours=1, **keys):
        self.workloads[name] = self.time.job(name, rate * MB, hour, hours * HOUR, **keys)
        return self

    def burst(self, name, rate, day, hour=14, hours=2):
        self.workloads[name].ingress[self.time.during(self.time.start + day * DAY + hour * HOUR, hours * HOUR)] = (
            rate * MB
        )
        return self

    def change(self, name, **fields):
        self.workloads[name] = replace(self.workloads[name], **fields)
        return self

    def run(self, quotas=None, capacity=CAPACITY):
        clock = ManualClock(self.time.start)
        cluster = SimulatedCluster(self.time, list(self.workloads.values()), capacity, clock)
        cluster.write(quotas or {})
        clock.time = self.now
        return Running(cluster, clock, dict(quotas or {}))

    def history(self, quotas=None):
        """As a file would have it: bytes and throttling, with no load."""
        return replace(self.run(quotas).history(), signals={})

    def unhindered(self):
        """Ingress with nothing held back, for harm that bytes do not show."""
        rates = np.array([workload.ingress for workload in self.workloads.values()], np.float32)
        return History(
            self.time.start, STEP, self.time.steps, tuple(self.workloads), {Resource.INGRESS: Usage.of(rates)}
        )


@dataclass
class Running:
    """A simulated cluster on which plans are put in force at once."""

    cluster: SimulatedCluster
    clock: ManualClock
    quotas: dict
    targets: dict = field(default_factory=dict)
    changed: dict = field(default_factory=dict)
    estimates: dict = field(default_factory=dict)

    def history(self):
        return self.cluster.read(self.clock.now() - 4 * WEEK, self.clock.now(), STEP)

    def plan(self, rules):
        standing = Standing(dict(self.quotas), frozenset(self.quotas), dict(self.targets), dict(self.changed))
        return make_plan(self.history(), rules, replace(standing, estimates=self.estimates), self.clock.now())

    def follow(self, made, length):
        self.estimates = made.capacity
        for tenant, advice in made.advice.items():
            if advice.target.sets and advice.target != self.targets.get(tenant):
                self.targets[tenant], self.quotas[tenant] = advice.target, advice.target.quota
                self.changed[tenant] = self.clock.now()
        for _ in range(length // (30 * MINUTE)):
            self.cluster.write({tenant: target.at(self.clock.now(), UTC) for tenant, target in self.targets.items()})
            self.clock.sleep(30 * MINUTE)

    def starved(self, length):
        return sum(self.cluster.starved_minutes(self.clock.now() - length, self.clock.now()).values())


def plan(history, rules=None, standing=None, now=None):
    return make_plan(history, rules or policy(), standing or Standing(), now or history.end)


def findings(made, kind):
    return {finding.principal: finding for finding in made.findings if finding.kind == kind}


def offenders(made):
    return findings(made, FindingKind.NOISY_TENANT)


def with_signals(history, **signals):
    return replace(history, signals={name: np.asarray(values, np.float32) for name, values in signals.items()})
