"""The brokers in a real Prometheus, held against the cluster's. Each case is picked by a label, and none has `up`."""

from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest

from advisor.advice.coverage import cluster_doubt
from advisor.advice.readings import Readings
from advisor.checks import prometheus as prometheus_check
from advisor.checks.sample import Told
from advisor.daemon.connections import collecting
from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK, ManualClock
from advisor.domain.errors import SourceError
from advisor.domain.history import STEP, History, Signal
from advisor.domain.platform import Health
from advisor.domain.quota import Resource
from advisor.sources.known import KnownCluster
from advisor.sources.prometheus import PrometheusSource
from advisor.sources.prometheus.mixing import CLUSTER_LABELS
from advisor.store.database import Store
from advisor.store.facts import HEALTH
from tests.support.prometheus import Prometheus, Series, history_policy

pytestmark = pytest.mark.kafka

IN = Resource.INGRESS
NOW = datetime(2026, 3, 9, 12, tzinfo=UTC)
START = NOW - 2 * HOUR
BEHIND = "kafka_server_replicamanager_underreplicatedpartitions"
QUEUE = "kafka_network_requestmetrics_requestqueuetimems"


def node(case, instance, minutes=range(120), **common):
    """Makes the series of one node, each of which has a sample in these minutes."""

    def series(name, value, **labels):
        values = [(value(n) if callable(value) else value) if n in minutes else None for n in range(120)]
        return Series(name, {"case": case, "instance": instance, **common, **labels}, START, MINUTE, values)

    return series


def produce(series, user="etl", rate=1e6):
    return series("kafka_server_quota_byte_rate", rate, resource="Produce", user=user)


def topic(series, name, rate=1e6):
    return series("kafka_server_brokertopicmetrics_bytesin_total", lambda minute: 60 * rate * minute, topic=name)


def broker(*where, **labels):
    series = node(*where, **labels)
    return [series(BEHIND, 0), produce(series), produce(series, "idle", 0), topic(series, "orders")]


def controller(*where):
    """What a dedicated controller of Kafka 4.2 exports under our rules."""
    series = node(*where)
    return [
        series("kafka_server_kafkarequesthandlerpool_requesthandleravgidlepercent_count_total", lambda n: 6e10 * n),
        series("kafka_server_quota_request_time", 0.1, resource="Request", user="ANONYMOUS"),
        series(QUEUE, 0, request="FetchConsumer", quantile="0.99"),
    ]


def samples():
    for case in ("one", "controller", "no clients", "coordinator", "dropped", "proxy"):
        yield from broker(case, "b1")
    yield from controller("controller", "c1")
    yield from (node("no clients", "b2")(BEHIND, 0), topic(node("no clients", "b2"), "old", 0))
    yield from (node("coordinator", "b2")(BEHIND, 0), topic(node("coordinator", "b2"), "__consumer_offsets"))
    yield from (node("dropped", "b2")(BEHIND, 0), topic(node("dropped", "b2"), "orders"))
    yield produce(node("quotas only", "b1"))
    yield produce(node("queue", "b1"))
    yield from (node("queue", name)(QUEUE, 1, request="Produce", quantile="0.99") for name in ("b1", "b2"))
    yield from controller("queue", "c1")

    for name in ("b1", "b2"):
        yield from broker("two", name)
        yield node("renamed", f"acme-{name}")("acme_behind", 0)
        for replica in "ab":
            yield from broker("replicas", name, replica=replica, cluster="eu")
        yield from broker("two jobs", name, job="pods", namespace="kafka")
        yield from broker("two jobs", name, job="static")
        yield from broker("stretched", name, namespace=f"zone-of-{name}")
        yield from broker("relabelled", name, range(58), cluster="old")
        yield from broker("relabelled", name, range(58, 120), cluster="new")
    yield node("renamed", "acme-b1")("acme_bytes", 1e6, user="etl")
    for case in ("proxy", "proxy alone"):
        yield from (node(case, f"p{n}")("proxy_bytes", 1e6, principal="etl") for n in range(3))

    for key in CLUSTER_LABELS:
        yield from (produce(node(key, "kafka-0", **{key: value})) for value in ("production", "staging"))
    yield from (produce(node("was mixed", "kafka-0", range(70), cluster=value)) for value in "ab")
    yield from (*broker("shrunk", "b1"), *broker("shrunk", "b2", range(100)))
    yield from (*broker("grown", "b1"), *broker("grown", "b2", range(110, 120)))
    yield from (*broker("moved", "old", range(119)), *broker("moved", "new", range(117, 120)))
    yield from (*broker("fresh", "b1", [119]), *broker("fresh", "b2", [119]))


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("brokers"), past=list(samples())) as server:
        yield server


@pytest.fixture
def read(prometheus):
    def read(case, brokers, start=NOW - 3 * STEP, end=NOW, step=STEP, **settings):
        policy = history_policy(prometheus.url, **{"labels": {"case": case}} | settings)
        with closing(PrometheusSource(policy, KnownCluster(lambda: brokers, clock=ManualClock(NOW)))) as source:
            return source.read(start, end, step)

    return read


@pytest.fixture
def check(prometheus, monkeypatch):
    def check(case, brokers, **settings):
        monkeypatch.setattr(prometheus_check, "ask_brokers", lambda policy: Told(brokers))
        found = prometheus_check.diagnose(
            history_policy(prometheus.url, labels={"case": case}, **settings), ManualClock(NOW)
        )
        return "\n".join(f"{each.state}: {each.detail} {each.fix}" for each in found if each.subject == "scraping")

    return check


def partial(history):
    return history.signals[Signal.PARTIAL].tolist()


def ingress(history, tenant="etl"):
    return history.usage[IN].mean[history.rows[tenant]].tolist()


@pytest.mark.parametrize("step", [MINUTE, STEP])
@pytest.mark.parametrize("case", ["one", "quotas only", "controller", "dropped"])
def test_fewer_brokers_than_the_cluster_has_is_partial(read, check, case, step):
    history = read(case, 2, NOW - 3 * step, step=step)
    assert partial(history) == [1, 1, 1]
    assert ingress(history) == [1e6] * 3
    assert np.isnan(history.usage[IN].share).all()
    assert not (history.usage[IN].mean == 0).any()
    assert check(case, 2).startswith("failed: The metrics cover 1 of the cluster's 2 brokers")


@pytest.mark.parametrize("case", ["two", "no clients", "coordinator", "queue", "replicas", "two jobs", "stretched"])
def test_each_broker_counts_once_with_or_without_clients(read, check, case):
    assert partial(read(case, 2)) == [0, 0, 0]
    assert "failed" not in check(case, 2)
    assert partial(read(case, 3)) == [1, 1, 1]


def test_a_broker_that_drops_its_quota_series_shows_whatever_the_size(read, check):
    assert partial(read("dropped", None)) == [1, 1, 1]
    assert "The topics on b2 carry bytes, but there is no quota series." in check("dropped", None)


def test_the_time_before_a_broker_was_scraped_is_partial(read, check):
    assert partial(read("grown", 2)) == [1, 0, 0]
    assert check("grown", 2).startswith("ok")


def test_a_query_of_brokers_is_held_against_the_cluster(read):
    queries = {"ingress": 'sum by (user, instance) (kafka_server_quota_byte_rate{case="dropped"})'}
    assert partial(read("dropped", 2, queries=queries)) == [1, 1, 1]
    queries = {"ingress": "acme_bytes"}
    assert partial(read("renamed", 2, queries=queries)) == [1, 1, 1]
    queries["under_replicated"] = "acme_behind"
    assert partial(read("renamed", 2, queries=queries)) == [0, 0, 0]
    assert partial(read("renamed", 2, queries=queries, labels={}))[-1] == 0


def test_proxies_are_not_counted_as_brokers(read, check):
    def queries(case):
        return {"ingress": f'sum by (principal, instance) (proxy_bytes{{case="{case}"}})'}

    assert partial(read("proxy", 1, queries=queries("proxy"))) == [0, 0, 0]
    assert partial(read("proxy", 2, queries=queries("proxy"))) == [1, 1, 1]
    for brokers in (2, 4):
        assert partial(read("proxy alone", brokers, queries=queries("proxy alone"))) == [0, 0, 0]
    assert check("proxy alone", 2, queries=queries("proxy alone")).startswith("warning: The policy's queries name no")


@pytest.mark.parametrize("case", ["two", "grown", "fresh"])
def test_more_brokers_than_the_cluster_has_now_are_refused(read, check, case):
    message = r"has 2 brokers by instance \(b1, b2\), but the cluster has 1\.\n.*history\.labels"
    with pytest.raises(SourceError, match=message):
        read(case, 1, NOW - HOUR)
    with pytest.raises(SourceError, match=message):
        check(case, 1)


@pytest.mark.parametrize(("case", "brokers"), [("shrunk", 1), ("moved", 1), ("relabelled", 2), ("relabelled", None)])
def test_a_larger_past_a_new_address_and_a_new_label_are_one_cluster(read, case, brokers):
    assert not any(partial(read(case, brokers, START)))


@pytest.mark.parametrize("brokers", [1, None])
@pytest.mark.parametrize("key", CLUSTER_LABELS)
def test_brokers_of_one_name_in_two_clusters_are_no_replicas(read, key, brokers):
    with pytest.raises(SourceError, match=rf"differ in {key} \(production, staging\)\.\n.*history\.labels"):
        read(key, brokers)
    assert ingress(read(key, brokers, labels={"case": key, key: "production"})) == [1e6] * 3


def test_a_backfill_is_refused_where_it_mixes_clusters(read):
    with pytest.raises(SourceError, match="differ in cluster"):
        read("was mixed", 1, START)


def test_labels_that_differ_are_refused_unless_the_size_is_known(read):
    with pytest.raises(SourceError, match="differ in namespace"):
        read("stretched", None)
    assert ingress(read("replicas", None)) == ingress(read("two jobs", None)) == [2e6] * 3


def test_the_daemon_follows_the_size_that_it_last_saw(prometheus, tmp_path):
    cluster = {"name": "test", "kind": "kafka", "bootstrap": "127.0.0.1:1"}
    policy = history_policy(prometheus.url, cluster, labels={"case": "one"}, backfill="1h")
    with (
        closing(Store.open(tmp_path / "test.db", create=True)) as store,
        collecting(store, policy, ManualClock(NOW)) as collector,
    ):
        with pytest.raises(SourceError, match="waits for the cluster's first answer"):
            collector.keep(NOW)
        for brokers in (1, 2):
            store.facts.set(HEALTH, Health(brokers))
            assert Readings(collector.look(NOW, MINUTE), NOW).is_fresh(NOW) == (brokers == 1)
        collector.keep(NOW)
        assert "did not report" in cluster_doubt(store.history.read(*store.history.extent()), NOW, WEEK)


@pytest.mark.parametrize(
    ("whole", "min_history", "is_doubted"),
    [(WEEK, WEEK, False), (6 * DAY, WEEK, True), (DAY, HOUR, False), (23 * HOUR, HOUR, True)],
)
def test_cuts_resume_once_the_least_history_is_whole(whole, min_history, is_doubted):
    steps = 4 * WEEK // STEP
    signals = {Signal.PARTIAL: np.float32(np.arange(steps) < steps - whole // STEP)}
    history = History(NOW - 4 * WEEK, STEP, steps, (), {}, signals)
    assert bool(cluster_doubt(history, NOW, min_history)) == is_doubted


def test_check_fails_with_two_of_three_real_brokers(kafka3, tmp_path):
    with Prometheus(tmp_path, kafka3.exporters[:2], interval="2s") as prometheus:
        prometheus.wait_for(f"count({BEHIND}) == 2")
        clock = ManualClock(datetime.now(UTC) + MINUTE)
        found = prometheus_check.diagnose(history_policy(prometheus.url, kafka3.cluster_section()), clock)
        assert any(each.state == "failed" and "2 of the cluster's 3 brokers" in each.detail for each in found)
