import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from advisor.clusters.kafka import KafkaCluster, metadata, wire
from advisor.clusters.kafka.metadata import assess
from advisor.domain.errors import ClusterError
from advisor.domain.platform import BrokerSettings
from advisor.domain.quota import Quota, Spread
from advisor.policy.cluster import ClusterSection
from tests.support.programs import wait_until

WINDOW = 11  # seconds; a new client may burst at the start of it, and the burst echoes once each window


@pytest.mark.kafka
def test_a_tenant_gets_its_tier_however_its_partitions_lie(kafka3):
    tier = Quota(2e6)
    cluster = KafkaCluster(ClusterSection(**kafka3.cluster_section()))
    brokers = cluster.health().brokers
    kafka3.create_topic("on-one-broker", leaders=[2, 2, 2])
    kafka3.create_topic("on-all-brokers", leaders=[1, 2, 3])
    shares = {"lopsided": Quota(1.0), "even": Quota(1 / 3)}
    assert cluster.write({user: Spread.across(brokers, share).to_raw(tier) for user, share in shares.items()}) == {}

    greedy = {"rate": 10e6, "config": {"batch.size": 100_000, "queue.buffering.max.kbytes": 500}}
    with (
        kafka3.producer("lopsided", "on-one-broker", **greedy) as lopsided,
        kafka3.producer("even", "on-all-brokers", **greedy) as even,
        ThreadPoolExecutor() as pool,
    ):
        time.sleep(1.5 * WINDOW)
        rates = list(pool.map(lambda load: load.measure(WINDOW), (lopsided, even)))
    kafka3.clear_quotas()

    assert rates == pytest.approx([2e6, 3e6], rel=0.2)  # the even tenant has room to lose one broker of three
    assert (lopsided.messages, even.messages) == (lopsided.sent, even.sent)


@pytest.mark.kafka
@pytest.mark.faults
def test_losing_brokers(kafka3, monkeypatch):
    def through(broker):
        return KafkaCluster(ClusterSection(**kafka3.cluster_section(bootstrap=kafka3.address(broker=broker))))

    kafka3.create_topic("replicated", replicas=3)
    cluster = through(1)
    wait_until(lambda: cluster.health().trouble is None)

    kafka3.stop(1)  # the only one that the policy names
    try:
        wait_until(lambda: answer(lambda: cluster.health().trouble) == "broker 1 is missing")
        health = cluster.health()
        assert (health.brokers, health.lacks_brokers, health.settings) == (3, True, BrokerSettings())
        wait_until(lambda: answer(lambda: cluster.write({"etl": Quota(2e6)})) == {})
        wait_until(lambda: cluster.quotas() == {"etl": Quota(2e6)})

        # No quorum: the write is neither refused nor confirmed. It removes the quota, so it may land at any time.
        with kafka3.frozen(2), monkeypatch.context() as impatient:
            impatient.setattr(wire, "REQUEST_TIMEOUT", 1)
            with pytest.raises(ClusterError, match=r"did not (answer|confirm)"):
                through(3).write({"etl": Quota()})
    finally:
        kafka3.start(1)
    wait_until(lambda: answer(lambda: cluster.health().trouble) is None)
    assert not cluster.health().lacks_brokers
    kafka3.clear_quotas()


@pytest.mark.kafka
@pytest.mark.faults
def test_a_frozen_broker_does_not_keep_the_others_settings_from_being_read(kafka3, monkeypatch):
    monkeypatch.setattr(metadata, "CONFIG_TIMEOUT", 1.5)
    section = ClusterSection(**kafka3.cluster_section(bootstrap=kafka3.address(broker=1)))
    with kafka3.frozen(3):
        assert wait_until(lambda: KafkaCluster(section).health().settings) == BrokerSettings()


def answer(call):
    """While leaders are elected, a call may fail."""
    try:
        return call()
    except ClusterError as error:
        return error


@pytest.mark.parametrize(
    ("alive", "in_sync", "expected"),
    [
        ([1, 2, 3, 4], [[1, 2, 3]], (4, None, ())),
        ([1, 2, 3], [[1, 2], [1, 2, 3]], (3, "1 partition is catching up", ())),
        ([1, 2, 3], [[1, 2], [3]], (3, "2 partitions are catching up", ())),
        ([1], [[1]], (3, "brokers 2, 3 are missing", (2, 3))),
    ],
)
def test_trouble_is_read_from_the_replicas(alive, in_sync, expected):
    assert assess(alive, [SimpleNamespace(replicas=[1, 2, 3], isrs=isrs) for isrs in in_sync]) == expected
