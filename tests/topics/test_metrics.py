"""Bytes per topic from a real Prometheus: as Google names them, behind a strict stand-in, and as exporters do."""

import re
from contextlib import closing
from datetime import UTC, datetime
from itertools import accumulate
from urllib.parse import parse_qs

import numpy as np
import pytest
from numpy.testing import assert_allclose

from advisor.domain.clock import MINUTE, ManualClock
from advisor.domain.errors import InputError, SourceError
from advisor.domain.history import STEP, Signal
from advisor.domain.quota import DIRECTIONS
from advisor.sources.known import KnownCluster
from advisor.sources.prometheus import PrometheusSource
from advisor.sources.topics import TopicsSource
from advisor.sources.topics.evidence import Access
from tests.support.google_tokens import TokenServer
from tests.support.prometheus import Prometheus, Series, history_policy, quota_series, serving

pytestmark = [pytest.mark.kafka, pytest.mark.filterwarnings("ignore:.*load_credentials_from_file")]

IN, OUT = DIRECTIONS
START = datetime(2026, 3, 2, tzinfo=UTC)
BASE = "/v1/projects/test-project/location/global/prometheus"
SHOP = "shop@test-project.iam.gserviceaccount.com"
OWNERS = {"topics": [{"match": "orders", "writer": SHOP, "reader": "bi"}]}
RATES = {"0": [100, 100, 600, 100, 100, 300, 300, 300, 300, 300], "1": [100] * 10}  # each broker's, by the minute


class NoAcls:
    def read(self):
        return Access()

    def close(self):
        pass


def counter(rates):
    return list(accumulate((60 * rate for rate in rates), initial=10**9))


def google(metric, resource, values, cluster_id="payments", **labels):
    labels |= {"monitored_resource": f"managedkafka.googleapis.com/{resource}", "cluster_id": cluster_id}
    return Series(f"managedkafka_googleapis_com:{metric}", labels, START, MINUTE, values)


def samples():
    yield google("cpu_limit", "Cluster", [4] * 11, broker_index="2")  # it has no clients
    for location in ("europe-west1", "us-east1"):
        yield google("cpu_limit", "Cluster", [4] * 11, "twins", broker_index="0", location=location)
    for broker, rates in RATES.items():
        yield google("byte_in_count", "Topic", counter(rates), topic_id="orders", broker_index=broker)
        yield google("byte_in_count", "Topic", counter([1e6] * 10), "other", topic_id="orders", broker_index=broker)
        yield google("byte_out_count", "Topic", counter([50] * 10), topic_id="orders", broker_index=broker)
        yield google("cpu_core_usage_time", "Cluster", counter([1 + 2 * int(broker)] * 10), broker_index=broker)
        yield google("cpu_limit", "Cluster", [4] * 11, broker_index=broker)
        for labels in ({"topic": "orders", "replica": "a"}, {"topic": "orders", "replica": "b"}, {}):
            name = "kafka_server_brokertopicmetrics_bytesin_total"
            yield Series(name, labels | {"instance": broker}, START, MINUTE, counter(rates))
        yield from quota_series("Produce", {SHOP: rates}, START, MINUTE, instance=broker)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("topics"), past=list(samples())) as server:
        yield server


@pytest.fixture
def cloud(prometheus, tmp_path):
    """Cloud Monitoring, which wants a token of its own scope and a monitored resource for each metric."""

    def answer(request, form):
        if request.headers["Authorization"] != f"Bearer access-{len(tokens.scopes)}":
            return 401, {"error": {"code": 401, "status": "UNAUTHENTICATED"}}
        if request.path != f"{BASE}/api/v1/query_range":
            return 404, {"error": {"code": 404, "status": "NOT_FOUND"}}
        if set(parse_qs(form)) - {"query", "start", "end", "step", "timeout"}:
            return 400, {"error": {"code": 400, "status": "INVALID_ARGUMENT"}}
        selectors = re.findall(r"[\w:]*\{.*?\}", parse_qs(form)["query"][0])
        if not all(
            each.startswith("managedkafka_googleapis_com:") and "monitored_resource=" in each for each in selectors
        ):
            return 400, {"status": "error", "errorType": "bad_data", "error": "must specify a monitored resource"}
        return prometheus.relay("POST", request.path.removeprefix(BASE), form)

    with TokenServer(tmp_path) as tokens, serving(answer) as url:
        account = {"credentials": str(tokens.credentials)}
        cluster = {"name": "payments", "kind": "google-managed", "bootstrap": "127.0.0.1:1", "google": account}
        yield url + BASE, cluster, tokens


def read(url, cluster=None, brokers=None, **settings):
    policy = history_policy(url, cluster, kind="topics", owners=OWNERS, **settings)
    clock = ManualClock(START + 2 * STEP)
    known = KnownCluster(lambda: brokers, clock=clock)
    with closing(TopicsSource(policy, clock, access=NoAcls(), cluster=known)) as source:
        return source.read(START, START + 2 * STEP, STEP)


def test_googles_metrics(cloud):
    url, cluster, tokens = cloud
    history = read(url, cluster, labels={"cluster_id": "payments"})
    assert history.tenants == ("bi", SHOP)
    assert_allclose(history.usage[IN].mean, [[0, 0], [300, 400]])
    assert_allclose(history.usage[IN].peak, [[0, 0], [700, 400]])
    assert_allclose(history.usage[IN].share[1, 1], 0.75)
    assert_allclose(history.usage[OUT].mean, [[100, 100], [0, 0]])
    assert_allclose(history.signals[Signal.LOAD], [0.75, 0.75])
    assert tokens.scopes == ["https://www.googleapis.com/auth/monitoring.read"]


@pytest.mark.parametrize(("brokers", "partial"), [(3, 0), (4, 1)])
def test_googles_brokers_are_held_against_the_clusters(cloud, brokers, partial):
    history = read(*cloud[:2], brokers, labels={"cluster_id": "payments"})
    assert history.signals[Signal.PARTIAL].tolist() == [partial, partial]


def test_clusters_of_one_name_in_two_regions_are_not_mixed(cloud):
    with pytest.raises(SourceError, match="differ in location"):
        read(*cloud[:2], 3, labels={"cluster_id": "twins"})


def test_an_exporters_brokers_are_held_against_the_clusters(prometheus):
    assert read(prometheus.url, brokers=2).signals[Signal.PARTIAL].tolist() == [0, 0]
    history = read(prometheus.url, brokers=3)
    assert history.signals[Signal.PARTIAL].tolist() == [1, 1]
    assert np.isnan(history.usage[IN].share).all()
    with pytest.raises(SourceError, match=r"has 2 brokers .* but the cluster has 1"):
        read(prometheus.url, brokers=1)


def test_a_revoked_key_is_a_failure_of_the_source(cloud):
    url, cluster, tokens = cloud
    tokens.revoked = True
    with pytest.raises(SourceError, match="Google gave no access token"):
        read(url, cluster, labels={"cluster_id": "payments"})


def test_a_whole_projects_clusters_are_not_mixed(cloud):
    with pytest.raises(InputError, match="cluster_id"):
        read(*cloud[:2])


def test_an_exporters_topics_give_what_its_users_give(prometheus):
    """The sum of all topics, and a second replica, are there to be counted twice."""
    by_topic = read(prometheus.url)
    with closing(PrometheusSource(history_policy(prometheus.url))) as source:
        by_user = source.read(START, START + 2 * STEP, STEP)
    assert by_topic.tenants == by_user.tenants == (SHOP,)
    assert_allclose(by_topic.usage[IN].mean, by_user.usage[IN].mean)
    assert_allclose(by_topic.usage[IN].peak, by_user.usage[IN].peak)
    assert_allclose(by_topic.total(IN), [300, 400])
    assert OUT not in by_topic.usage


def test_a_custom_query(prometheus):
    query = 'label_replace(kafka_server_quota_byte_rate * 2, "topic", "orders", "", "")'
    assert_allclose(read(prometheus.url, queries={"topic_egress": query}).usage[OUT].mean[0], [600, 800])
