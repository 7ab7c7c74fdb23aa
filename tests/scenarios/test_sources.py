"""One planner serves every source, so the same traffic must get the same tiers."""

import csv
from contextlib import closing

import pytest

from advisor.domain.clock import DAY, WEEK
from advisor.domain.history import STEP
from advisor.domain.quota import Resource
from advisor.domain.units import MB
from advisor.policy.loading import parse_policy
from advisor.sources.prometheus import PrometheusSource
from tests.support.commands import cli
from tests.support.confluent import KEYS, ConfluentCloud
from tests.support.confluent_rig import CloudRig
from tests.support.prometheus import Prometheus, history_policy, quota_series
from tests.support.rig import START, Rig
from tests.support.topic_view import through_topics

POLICY = """
cluster: {name: test}
history: {url: "http://127.0.0.1:9"}
tiers:
  bronze: {ingress: 2 MB/s, egress: 6 MB/s}
  silver: {ingress: 10 MB/s, egress: 30 MB/s}
  gold: {ingress: 50 MB/s, egress: 150 MB/s}
"""
# In MB/s, and close on either side of where a tier stops being enough.
PEAKS = {"sa-a": 0.75, "sa-b": 1.05, "sa-c": 3.8, "sa-d": 5.3, "sa-e": 18}
TIERS = {"sa-a": "bronze", "sa-b": "silver", "sa-c": "silver", "sa-d": "gold", "sa-e": "gold"}


def producers(timeline):
    return [timeline.service(tenant, peak * MB, fan_out=0) for tenant, peak in PEAKS.items()]


@pytest.fixture
def rig(folder):
    return Rig(folder, parse_policy(POLICY), producers, before=WEEK + DAY / 2)


def ingress(rig):
    history = rig.simulated.read(START, rig.now, STEP)
    return dict(zip(history.tenants, history.usage[Resource.INGRESS].mean.tolist(), strict=True))


def tiers_through(rig, source):
    rig.source = source
    rig.restart()
    rig.run()
    return {tenant: advice.target.tier for tenant, advice in rig.store.plans.latest().advice.items()}


def test_a_file(rig, folder):
    (folder / "policy.yaml").write_text(POLICY)
    with (folder / "usage.csv").open("w") as file:
        rows = [
            (START + n * STEP, tenant, rate) for tenant, rates in ingress(rig).items() for n, rate in enumerate(rates)
        ]
        csv.writer(file).writerows([("timestamp", "principal", "ingress"), *rows])
    targets = cli("plan", "--history", "usage.csv", "--format", "json").json["targets"]
    assert {target["principal"]: target["tier"] for target in targets} == TIERS


@pytest.mark.kafka
def test_prometheus(rig, folder):
    with (
        Prometheus(folder, past=quota_series("Produce", ingress(rig), START, STEP)) as prometheus,
        closing(PrometheusSource(history_policy(prometheus.url, backfill="9d"))) as source,
    ):
        assert tiers_through(rig, source) == TIERS


@pytest.mark.confluent
def test_confluent_cloud(rig, folder, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    with ConfluentCloud(rig.clock) as cloud:
        rig = CloudRig(folder, cloud, cloud.policy(mode="advise"), producers)
        assert tiers_through(rig, rig.source) == TIERS


def test_topics(rig):
    assert tiers_through(rig, through_topics(rig.simulated, rig.policy, rig.clock)) == TIERS
