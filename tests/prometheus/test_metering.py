"""The `per-user metrics` line of `check`: the series decide it, and the stored quotas choose a safe fix."""

import json
from datetime import UTC, datetime

import pytest

from advisor.checks import prometheus as prometheus_check
from advisor.checks.sample import Told
from advisor.domain.clock import HOUR, MINUTE, ManualClock, SystemClock
from advisor.domain.platform import BrokerSettings
from advisor.domain.quota import Quota
from tests.support.programs import wait_until
from tests.support.prometheus import Prometheus, Series, history_policy

pytestmark = pytest.mark.kafka

NOW = datetime(2026, 3, 9, 12, tzinfo=UTC)
SUBJECT = "per-user metrics"
ALL = Quota(1e6, 1e6, 100)
PRODUCE, FETCH, REQUEST = "producer_byte_rate", "consumer_byte_rate", "request_percentage"
BEANS = {"Produce": "byte_rate", "Fetch": "byte_rate", "Request": "request_time"}
PLAIN, PLUGIN = BrokerSettings(), BrokerSettings(quota_plugin="io.strimzi.kafka.quotas.StaticQuotaCallback")


def series(case, rate, beans=BEANS, **labels):
    for bean in beans:
        named = {"case": case, "instance": "b1", "resource": bean, **labels}
        yield Series(f"kafka_server_quota_{BEANS[bean]}", named, NOW - HOUR, MINUTE, [rate] * 60)


def samples():
    behind = "kafka_server_replicamanager_underreplicatedpartitions"
    yield Series(behind, {"case": "none", "instance": "b1"}, NOW - HOUR, MINUTE, [0] * 60)
    yield from series("zeros", 0, user="etl")
    yield from series("producers", 5, ["Produce"], user="etl")
    yield from series("bytes", 5, ["Produce", "Fetch"], user="etl")
    yield from series("client ids", 5, clientId="a")
    yield from series("nameless", 5)
    for case in ("users", "both", "left over"):
        yield from series(case, 5, user="etl")
    yield from series("both", 5, ["Produce"], clientId="a")
    yield from series("left over", 0, ["Produce"], clientId="a")


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("metering"), past=list(samples())) as server:
        yield server


@pytest.fixture
def check(prometheus, monkeypatch):
    def check(case, quotas, settings=PLAIN, subjects=(SUBJECT,)):
        told = Told(1, settings, quotas, "kafka-configs.sh")
        monkeypatch.setattr(prometheus_check, "ask_brokers", lambda policy: told)
        found = prometheus_check.diagnose(history_policy(prometheus.url, labels={"case": case}), ManualClock(NOW))
        return [each for each in found if each.subject in subjects]

    return check


@pytest.mark.parametrize(
    ("case", "quotas", "states", "keys"),
    [
        ("none", {}, ["failed"], [PRODUCE, FETCH, REQUEST]),
        ("zeros", {}, ["failed"], [PRODUCE, FETCH, REQUEST]),  # Kafka 4, after the last quota was removed
        ("zeros", {"etl": ALL}, ["ok"], []),
        ("producers", {"etl": Quota(1e6)}, ["failed"], [FETCH, REQUEST]),
        ("producers", {"etl": ALL}, ["warning"], []),
        ("bytes", {"etl": Quota(1e6, 1e6)}, ["warning"], [REQUEST]),
        ("users", {"etl": ALL}, ["ok"], []),
        ("users", {"user=etl,client-id=a": ALL}, ["ok"], []),
        ("users", {"<default>": ALL, "client-id=a": ALL}, ["ok"], []),
        ("users", {}, ["ok"], [PRODUCE, FETCH, REQUEST]),  # Kafka 3.9, until it restarts
        ("both", {"etl": ALL, "user=web,client-id=a": Quota(1e6)}, ["warning"], [PRODUCE]),
        ("both", {"etl": ALL}, ["warning"], [PRODUCE]),  # Kafka 3.9 remembers a pair's quota
        ("client ids", {"etl": ALL}, ["failed"], [PRODUCE, FETCH, REQUEST]),
        ("both", {"<default>": ALL}, ["warning"], []),  # that default must not be replaced
        ("left over", {"<default>": ALL}, ["ok"], []),
        ("left over", {"etl": ALL, "client-id=a": ALL}, ["warning"], []),
        ("both", {"etl": ALL, "client-id=<default>": ALL}, ["warning"], []),
        ("none", {"client-id=a": Quota(1e6)}, ["failed", "warning"], [FETCH, REQUEST]),
        ("client ids", None, ["warning"], []),  # unread quotas may be on client ids
    ],
)
def test_a_default_is_advised_for_the_keys_that_lack_users_where_it_is_safe(check, case, quotas, states, keys):
    found = check(case, quotas)
    assert [diagnosis.state for diagnosis in found] == states
    added = "".join(line.partition("--add-config ")[2] for d in found for line in d.fix.splitlines())
    assert [setting.partition("=")[0] for setting in added.split(",") if setting] == keys


def test_strimzi_gets_a_patch_only_where_it_is_known_to_have_no_plugin(check):
    (found,) = check("producers", {"etl": Quota(1e6)})
    declared = {"type": "kafka", "consumerByteRate": 10**12, "requestPercentage": 10**6}
    assert json.loads(found.fix.split("'")[1]) == {"spec": {"kafka": {"quotas": declared}}}
    for settings in (None, PLUGIN):
        for case in ("producers", "users"):
            assert "kubectl" not in check(case, {"etl": Quota(1e6)}, settings)[0].fix


@pytest.mark.parametrize("quotas", [{}, {"<default>": ALL}])
@pytest.mark.parametrize("case", ["none", "nameless"])
def test_a_plugin_is_blamed_and_not_the_exporter(check, case, quotas):
    metering, *others = check(case, quotas, PLUGIN, (SUBJECT, "usage", "throttling"))
    assert (metering.state, PLUGIN.quota_plugin in metering.detail) == ("failed", True)
    assert "history.kind: topics" in metering.fix
    assert not any("jmx-exporter.yaml" in each.fix or "--alter" in each.fix for each in (metering, *others))


def test_a_plugin_that_measures_users_passes(check):
    assert [(found.state, found.fix) for found in check("users", {}, PLUGIN)] == [("ok", "")]


def test_the_command_makes_the_metrics_appear_and_they_end_with_the_last_quota(kafka, tmp_path):
    kafka.clear_quotas()
    series = 'kafka_server_quota_byte_rate{resource="Produce",user="unseen%40acme.example"}'
    with (
        Prometheus(tmp_path, kafka.exporters) as prometheus,
        kafka.producer("unseen@acme.example", kafka.create_topic("unmeasured"), rate=100_000) as load,
    ):
        policy = history_policy(prometheus.url, kafka.cluster_section(), interval="2s")

        def complaints():
            found = prometheus_check.diagnose(policy, SystemClock())
            return [each for each in found if each.subject == SUBJECT and each.state != "ok" and PRODUCE in each.detail]

        wait_until(lambda: load.messages)
        assert series not in kafka.metrics()
        (found,) = complaints()
        assert found.state == "failed"
        try:
            kafka.run_pasted(found.fix.splitlines()[1])
            prometheus.wait_for(f"{series} > 0")
            wait_until(lambda: not complaints(), "the check to pass", every=1)
        finally:
            kafka.clear_quotas()
        assert [each.state for each in wait_until(complaints, "the series to fall to 0", every=1)] == ["failed"]
        assert series in kafka.metrics()
