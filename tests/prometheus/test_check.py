"""What `check` says of set-ups that are subtly wrong. The exporters' rules are in test_exporters.py."""

from datetime import UTC, datetime

import pytest

from advisor.checks.prometheus import diagnose
from advisor.domain.clock import DAY, HOUR, MINUTE, ManualClock
from tests.support.prometheus import Prometheus, Series, history_policy, quota_series

pytestmark = pytest.mark.kafka

NOW = datetime(2026, 3, 9, 12, tzinfo=UTC)
START = NOW - HOUR


def produce(case, user="etl", **labels):
    return quota_series("Produce", {user: [1e6] * 60}, START, MINUTE, case=case, **labels)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    topic = {"case": "dropped", "instance": "broker-1", "topic": "orders"}
    past = [
        *quota_series("Produce", {"etl": [1e6] * 7 * 1440}, NOW - 7 * DAY, MINUTE, case="sound"),
        *produce("replicas", replica="a"),
        *produce("replicas", replica="b"),
        *produce("jobs", job="staging", instance="s1"),
        *produce("jobs", job="production", instance="p1"),
        *produce("joined", "etl, client-id=loader"),
        *produce("dropped"),
        Series("kafka_server_brokertopicmetrics_bytesin_total", topic, START, MINUTE, [3e8 * n for n in range(60)]),
        Series("confluent_kafka_server_request_bytes", {"case": "cloud"}, START, MINUTE, [1] * 60),
    ]
    with Prometheus(tmp_path_factory.mktemp("check"), past=past) as server:

        def check(case, now=NOW, **settings):
            found = diagnose(history_policy(server.url, labels={"case": case}, **settings), ManualClock(now))
            return "\n".join(f"{each.state}: {each.detail} {each.fix}" for each in found)

        yield check


def test_what_is_there_and_what_is_not(check):
    said = check("sound")
    assert "ok: 1 tenant, from kafka_server_quota_byte_rate, with about 7 days of history." in said
    assert "warning: There is no recent metric of egress or request_percentage" in said
    assert "warning: There is no throttle time" in said
    assert "warning: The brokers' load is not measured" in said
    assert "failed" not in said


@pytest.mark.parametrize(
    ("case", "settings", "expected"),
    [
        ("replicas", {}, "warning: Series that differ only in replica count once"),
        ("jobs", {}, "warning: The series differ in job, and are added up as one cluster."),
        ("joined", {}, "failed: The exporter folds the client id into the user"),
        ("dropped", {}, "warning: Topics receive 5 MB/s, but tenants account for only 1 MB/s."),
        ("sound", {"broker_label": "pod"}, "failed: Some series have no label pod"),
        ("mistyped", {}, "failed: Prometheus has Kafka's metrics, but none with these labels."),
        ("cloud", {}, "Set cluster.kind to confluent-cloud."),
        ("sound", {"now": NOW + 30 * DAY}, "failed: Prometheus has no metric of Kafka's."),
        ("sound", {"queries": {"ingress": "nothing"}}, "failed: The policy's queries find nothing."),
    ],
)
def test_troubles(check, case, settings, expected):
    assert expected in check(case, **settings)


def test_harm_queries_are_tried(check):
    queries = {"a": "vector(12)", "b": "nothing", "c": "sum("}
    rules = [{"match": match, "harm": {"query": query, "above": 1}} for match, query in queries.items()]
    said = check("sound", policy={"tenants": rules})
    assert "ok: The query for a reads 12." in said
    assert "warning: The query for b finds nothing." in said
    assert "failed: For c:" in said
