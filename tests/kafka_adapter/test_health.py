"""Which cluster the adapter talks to, and what it knows of the brokers' settings."""

from types import SimpleNamespace

import pytest

from advisor.clusters.kafka import KafkaCluster, settings
from advisor.clusters.kafka.metadata import Condition
from advisor.clusters.kafka.settings import KnownBrokers, combine
from advisor.domain.errors import ClusterError
from advisor.domain.platform import BrokerSettings
from advisor.domain.quota import Quota
from advisor.policy.cluster import ClusterSection
from tests.support.kafka import STRIMZI_PLUGIN
from tests.support.relay import Relay


@pytest.mark.kafka
@pytest.mark.usefixtures("cluster")
def test_another_cluster_at_the_same_address_is_refused_until_health_has_shown_it(kafka, unusual):
    unusual.clear_quotas()
    with Relay(kafka.address()) as relay:
        cluster = KafkaCluster(ClusterSection(**kafka.cluster_section(bootstrap=relay.address)))
        assert cluster.health().cluster_id == kafka.cluster_id
        assert cluster.quotas() == {}

        relay.target = unusual.address()
        for call in (cluster.quotas, lambda: cluster.write({"etl": Quota(2e6)})):
            with pytest.raises(ClusterError, match=f"the cluster {unusual.cluster_id}, not to {kafka.cluster_id}"):
                call()
        assert kafka.quotas() == unusual.quotas() == {}

        health = cluster.health()
        assert (health.cluster_id, health.settings) == (unusual.cluster_id, BrokerSettings(4, 6, STRIMZI_PLUGIN))
        assert cluster.quotas() == {}


def config(samples=11, seconds=1, plugin=None):
    window = {"quota.window.num": str(samples), "quota.window.size.seconds": str(seconds)}
    return window | {"client.quota.callback.class": plugin}


def read(known, configs, silent=(), missing=()):
    alive = frozenset([*configs, *silent])
    condition = Condition(len(alive) + len(missing), missing=missing)
    return combine(known.refresh(SimpleNamespace(alive=alive, condition=condition, broker_configs=lambda: configs)))


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        ([config()], BrokerSettings()),
        ([config(3), config(5, 4), config(plugin="a.Plugin")], BrokerSettings(2, 20, "a.Plugin")),
        ([config(1, 2, plugin="")], BrokerSettings(2, 2)),
        ([{"quota.window.num": None}, {}], None),
    ],
)
def test_the_settings_cover_every_broker(configs, expected):
    assert read(KnownBrokers(), dict(enumerate(configs))) == expected


def test_settings_are_read_again_in_time_or_when_the_brokers_change_and_kept_through_silence(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(settings, "time", SimpleNamespace(monotonic=lambda: clock.now))
    known = KnownBrokers()
    assert read(known, {}, silent=[1]) is None
    clock.now += settings.RETRY_AFTER
    assert read(known, {1: config()}) == BrokerSettings()

    clock.now += settings.KEPT_FOR - 1
    assert read(known, {1: config(21)}) == BrokerSettings()
    clock.now += 1
    assert read(known, {1: config(21)}) == BrokerSettings(20, 21)
    assert read(known, {1: config(21), 2: config(3)}) == BrokerSettings(2, 21)

    clock.now += settings.KEPT_FOR
    assert read(known, {}, silent=[1, 2]) == BrokerSettings(2, 21)
    clock.now += settings.RETRY_AFTER
    assert read(known, {1: config()}, silent=[2]) == BrokerSettings(2, 11)
    assert read(known, {1: config()}, missing=(2,)) == BrokerSettings(2, 11)
    assert read(known, {1: config(), 3: config()}) == BrokerSettings()  # broker 2 was taken out
