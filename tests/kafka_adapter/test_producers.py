import pytest
from confluent_kafka import Consumer, TopicPartition

from advisor.clusters.kafka import audit, canary
from advisor.clusters.kafka.audit import AuditTopic
from advisor.clusters.kafka.canary import Canary
from advisor.domain.errors import ClusterError
from advisor.policy.cluster import ClusterSection
from tests.support.programs import free_ports, wait_until


def stored(kafka, topic, partition=0):
    consumer = Consumer(kafka.config() | {"group.id": "unused", "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, partition, 0)])
    _, end = consumer.get_watermark_offsets(TopicPartition(topic, partition), timeout=60)
    return [(message.key(), message.value()) for message in consumer.consume(end, timeout=60)]


@pytest.mark.kafka
def test_the_canary_probes_each_broker_once_its_topic_exists(kafka3, caplog):
    probe = Canary(ClusterSection(**kafka3.cluster_section(canary_topic="canary")))
    assert probe.measure() is None
    assert "Cannot produce to the topic canary: Broker: Unknown topic or partition" in caplog.text

    kafka3.create_topic("canary", leaders=[1, 2, 3])
    assert wait_until(probe.measure) > 0
    probe.close()
    assert [stored(kafka3, "canary", partition)[:2] for partition in range(3)] == [[(None, b"canary")] * 2] * 3


@pytest.mark.kafka
def test_audit_entries_arrive_in_order_or_the_failure_is_raised(kafka):
    topic = AuditTopic(ClusterSection(**kafka.cluster_section(audit_topic="audit")))
    with pytest.raises(ClusterError, match="Unknown topic"):
        topic.send([("etl", b"lost")])

    kafka.create_topic("audit", config={"max.message.bytes": "1000"})
    topic.send([("etl", b"proposed"), ("zoë", b"approved"), ("etl", b"applied")])
    with pytest.raises(ClusterError, match="too large"):
        topic.send([("etl", bytes(2000))])
    topic.send([("etl", b"verified")])
    topic.close()
    assert stored(kafka, "audit") == [
        (b"etl", b"proposed"),
        ("zoë".encode(), b"approved"),
        (b"etl", b"applied"),
        (b"etl", b"verified"),
    ]


def test_neither_waits_for_ever_on_a_cluster_that_is_down(monkeypatch):
    monkeypatch.setattr(canary, "TIMEOUT", 0.2)
    monkeypatch.setattr(audit, "TIMEOUT", 0.2)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    section = ClusterSection(name="test", kind="kafka", bootstrap=address, canary_topic="a", audit_topic="b")
    assert Canary(section).measure() is None
    with pytest.raises(ClusterError, match="Cannot produce to the topic b"):
        AuditTopic(section).send([("etl", b"applied")])
