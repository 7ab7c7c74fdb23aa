"""Strimzi's real quota plugin, and what `check` says of the brokers' settings."""

import pytest

from advisor.checks.kafka import diagnose
from advisor.clusters.kafka import KafkaCluster
from advisor.domain.clock import SystemClock
from advisor.domain.quota import Quota
from advisor.policy.cluster import ClusterSection
from advisor.policy.schema import Policy
from tests.support.kafka import STRIMZI_PLUGIN
from tests.support.programs import wait_until

pytestmark = pytest.mark.kafka


def checked(kafka, mode="auto", **cluster):
    tiers = {"only": {"ingress": "2 MB/s", "egress": "2 MB/s"}}
    policy = Policy(cluster=kafka.cluster_section(**cluster), mode=mode, tiers=tiers)
    return {found.subject: found for found in diagnose(policy, SystemClock())}


def throttling_under_a_stored_quota(kafka):
    """Of one message that is a hundred seconds' worth of the quota."""
    cluster = KafkaCluster(ClusterSection(**kafka.cluster_section()))
    assert cluster.write({"plugged": Quota(5000)}) == {}
    wait_until(lambda: cluster.quotas() == {"plugged": Quota(5000)})
    with kafka.producer("plugged", kafka.create_topic("under-a-quota"), size=500_000, total=500_000) as job:
        wait_until(lambda: job.done)
    kafka.clear_quotas()
    assert job.messages == 1
    return job.longest_throttle


@pytest.mark.usefixtures("cluster")
def test_a_stored_quota_does_not_bind_under_strimzis_plugin(kafka, unusual):
    assert throttling_under_a_stored_quota(kafka) > 60
    assert throttling_under_a_stored_quota(unusual) == 0


@pytest.mark.parametrize(
    ("mode", "honours", "state", "words"),
    [
        ("auto", False, "failed", "so the advisor sets none"),
        ("approve", False, "failed", "so the advisor sets none"),
        ("advise", False, "warning", "so the advisor sets none"),
        ("auto", True, "ok", "The policy says that it enforces stored quotas"),
    ],
)
def test_check_names_the_plugin(unusual, mode, honours, state, words):
    found = checked(unusual, mode, plugin_honours_quotas=honours)["quota plugin"]
    assert found.state == state
    assert found.detail.startswith(f"The plugin {STRIMZI_PLUGIN} decides")
    assert words in found.detail


def test_check_mentions_only_settings_that_are_unusual(kafka, unusual):
    assert "over 4 to 6 s. Kafka's default is 10 to 11 s." in checked(unusual)["quota window"].detail
    assert not {"quota plugin", "quota window", "broker settings"} & set(checked(kafka))
