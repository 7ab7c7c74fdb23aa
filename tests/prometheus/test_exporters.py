"""A real broker, the real JMX exporter under each naming, and a real Prometheus.

The exporter reloads its rules when the file changes, so one broker plays every naming: each job scrapes it through
a relay that first swaps the rules.
"""

import os
import threading
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from advisor.checks.prometheus import diagnose
from advisor.domain.clock import SECOND, ManualClock, SystemClock, floor_time
from advisor.domain.history import Signal, unattributed
from advisor.domain.quota import Resource
from advisor.sources.prometheus import PrometheusSource
from advisor.sources.topics import TopicsSource
from tests.support.kafka import DEFAULT, EXPORTER_RULES, Kafka
from tests.support.programs import wait_until
from tests.support.prometheus import Prometheus, history_policy, serving

pytestmark = pytest.mark.kafka

IN, OUT, REQUEST = Resource
RULES = {path.stem: path for path in Path(__file__).with_name("rules").glob("*.yaml")} | {"ours": EXPORTER_RULES}
ACME, MAIL = "CN=etl,O=Acme", "etl@acme.example"
STEP, STEPS = 4 * SECOND, 4
WARM_UP = 12  # seconds; a byte rate reads low until the broker's window is full


def relays(kafka, file, stack):
    lock, versions = threading.Lock(), count(int(time.time()) + 60)
    beans = {"includeObjectNames": yaml.safe_load(EXPORTER_RULES.read_text())["includeObjectNames"]}

    def relay(path):
        rules = yaml.safe_dump(yaml.safe_load(path.read_text()) | beans)

        def scrape(request, form):
            with lock:
                file.write_text(rules)
                os.utime(file, (next(versions),) * 2)
                return 200, kafka.metrics().encode()

        return stack.enter_context(serving(scrape)).removeprefix("http://")

    return {job: [relay(path)] for job, path in RULES.items()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Steady traffic: three producers, one of them throttled, and two consumers of one topic."""
    folder = tmp_path_factory.mktemp("exporters")
    (rules := folder / "rules.yaml").write_text(EXPORTER_RULES.read_text())
    with ExitStack() as stack:
        kafka = stack.enter_context(Kafka(rules=rules))
        prometheus = stack.enter_context(Prometheus(folder, relays(kafka, rules, stack), interval="2s"))
        for topic in ("orders.v1", "loads", "open"):
            kafka.create_topic(topic)
        kafka.allow(ACME, "WRITE", "TOPIC", "orders.", "PREFIXED")
        kafka.allow("etl", "ALL", "TOPIC", "loads")
        for reader in ("checkout", MAIL):
            kafka.allow(reader, "READ", "TOPIC", "orders.v1")
            kafka.allow(reader, "READ", "GROUP", f"{reader}-", "PREFIXED")
        kafka.set_quota(DEFAULT, producer_byte_rate=1e9, consumer_byte_rate=1e9, request_percentage=1e4)
        kafka.set_quota("etl", 'my "loader":1', producer_byte_rate=1e9)
        kafka.set_quota("checkout", producer_byte_rate=1e5)

        def policy(job, user="advisor", **settings):
            return history_policy(
                prometheus.url, kafka.cluster_section(user), labels={"job": job}, interval="4s", **settings
            )

        topics = stack.enter_context(closing(TopicsSource(policy("stock", kind="topics"), SystemClock())))
        small = {"queued.max.messages.kbytes": 200, "fetch.message.max.bytes": 50_000}
        with ExitStack() as traffic:
            loads = {
                (ACME, IN): kafka.producer(ACME, "orders.v1", 6e5),
                ("etl", IN): kafka.producer("etl", "loads", 3e5, config={"client.id": 'my "loader":1'}),
                ("checkout", IN): kafka.producer("checkout", "open", 2e5),
                ("checkout", OUT): kafka.consumer("checkout", "orders.v1"),
                (MAIL, OUT): kafka.consumer(MAIL, "orders.v1", 2e5, config=small),
            }
            for load in loads.values():
                traffic.enter_context(load)
            wait_until(lambda: all(load.messages for load in loads.values()), "the clients")
            warm = SystemClock().now() + WARM_UP * SECOND
            prometheus.wait_for(f"count(up == 1) == {len(RULES)}")
            start = floor_time(max(warm, SystemClock().now() + STEP), STEP) + STEP
            end = start + STEPS * STEP
            while SystemClock().now() < end + STEP:
                time.sleep(2)
                by_topic = topics.read(start, end, STEP)  # each read also notes the groups' offsets
            loads["checkout", IN].rate = 0
            kafka.clear_quotas()
        yield SimpleNamespace(policy=policy, start=start, end=end, by_topic=by_topic, kafka=kafka)


def by_user(run, job, **settings):
    with closing(PrometheusSource(run.policy(job, **settings))) as source:
        return source.read(run.start, run.end, STEP)


def rate(history, tenant, resource):
    return float(np.nanmean(history.usage[resource].mean[history.rows[tenant]]))


def said(run, job, **settings):
    found = diagnose(run.policy(job, **settings), ManualClock(run.end + STEP))
    return "\n".join(f"{each.state}: {each.detail} {each.fix}" for each in found)


@pytest.mark.parametrize("job", ["ours", "none", "none-lowercase", "confluent"])
def test_each_naming_is_detected(run, job):
    history = by_user(run, job)
    assert rate(history, ACME, IN) == pytest.approx(6e5, rel=0.3)
    assert rate(history, "etl", IN) == pytest.approx(3e5, rel=0.3)
    assert rate(history, "checkout", OUT) == pytest.approx(6e5, rel=0.3)
    assert rate(history, MAIL, IN) == 0
    assert 0 < rate(history, ACME, REQUEST) < 200
    throttled = history.usage[IN].throttled.any(axis=1)
    assert [tenant for tenant, flag in zip(history.tenants, throttled, strict=True) if flag] == ["checkout"]
    assert 0 <= np.nanmean(history.signals[Signal.LOAD]) < 0.9
    assert np.nanmin(history.signals[Signal.QUEUE_MS]) >= 0
    assert np.nanmax(history.signals[Signal.RECOVERING]) == 0
    assert "failed" not in said(run, job)
    assert "user=etl,client-id=my %22loader%22:1" in by_user(run, job, tenants="pairs").tenants


def test_rules_that_drop_or_mangle_the_quota_metrics_are_diagnosed(run):
    assert by_user(run, "stock").tenants == by_user(run, "catch-all").tenants == ()
    assert "failed: Prometheus has Kafka's metrics, but no recent one for any user." in said(run, "stock")
    assert "failed: The exporter folds the user into the metric's name, as in kafka_server_" in said(run, "catch-all")


@pytest.mark.parametrize("job", ["stock", "ours", "none", "none-lowercase", "confluent"])
def test_single_writer_topics_agree_with_the_per_user_metrics(run, job):
    with closing(TopicsSource(run.policy(job, kind="topics"), SystemClock())) as source:
        topics, users = source.read(run.start, run.end, STEP), by_user(run, "ours")
    for tenant in (ACME, "etl"):
        assert rate(topics, tenant, IN) == pytest.approx(rate(users, tenant, IN), rel=0.1)
    assert topics.inferred == {"checkout", MAIL}
    assert rate(topics, "checkout", IN) == 0  # its topic has no ACL
    assert np.nanmean(topics.signals[unattributed(IN)]) > 2e4
    assert topics.usage[IN].throttled is None


def test_a_shared_topics_egress_follows_the_groups_progress(run):
    def slow_readers_part(history):
        return rate(history, MAIL, OUT) / (rate(history, MAIL, OUT) + rate(history, "checkout", OUT))

    assert slow_readers_part(run.by_topic) == pytest.approx(slow_readers_part(by_user(run, "ours")), abs=0.15)
    assert slow_readers_part(run.by_topic) < 0.42  # about a quarter, where a guess would say half


def test_check_names_the_topics_that_nobody_owns(run):
    report = said(run, "stock", kind="topics")
    assert "7 grants and 2 consumer groups are visible." in report
    assert "  open, " in report
    owners = {"topics": [{"match": "op*", "writer": "checkout"}]}
    assert "warning" not in said(run, "stock", kind="topics", owners=owners)


def test_an_advisor_that_may_not_see_the_acls_is_told(run):
    run.kafka.allow("advisor", "DESCRIBE", "BROKER")  # with any ACL on the cluster, it is closed to the others
    policy = run.policy("stock", "etl", kind="topics")
    (access,) = (each for each in diagnose(policy, ManualClock(run.end)) if each.subject == "ACLs")
    assert access.state == "warning"
    assert "--operation Describe --cluster" in access.fix
