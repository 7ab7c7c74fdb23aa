"""Auto mode against a real noisy neighbour. `benchmarks/closed_loop.py` measures the latency of the same scene."""

import json

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.support.brownfield import Timing
from tests.support.flood import bottleneck

pytestmark = [pytest.mark.kafka, pytest.mark.faults]


def test_the_daemon_alone_names_a_flooder_and_caps_it(tmp_path):
    with bottleneck(tmp_path, Timing(window=2, interval=2, scrape=2), canary=True) as scene:
        kafka, advisor, checkout, flood = scene.kafka, scene.advisor, scene.checkout, scene.flood
        with flood:
            cap = advisor.proposal(tenant="etl", state="applied")
            stored = kafka.quotas()
        journal = advisor.journal()
        audited = read(kafka, "audit", len(journal))
        checkout.rate = 0
        advisor.wait_until(lambda: checkout.messages + len(checkout.errors) == checkout.sent, "the last messages")
        kept = [length(kafka, topic) for topic in ("orders", "logs", "canary")]

    assert (cap["origin"], cap["approvers"]) == ("episode", ["advisor"])
    assert cap["until"] is not None
    assert "etl takes" in cap["summary"]
    written = [entry["after"]["ingress"] for entry in journal if entry["kind"] == "intent"]
    assert cap["target"]["quota"]["ingress"] in written
    assert stored[(("user", "etl"),)]["producer_byte_rate"] in written  # it may have cut again since
    assert {entry["tenant"] for entry in journal if entry["kind"] in ("pending", "written")} == {"etl"}
    assert [(entry["id"], entry["text"]) for entry in audited] == [(entry["id"], entry["text"]) for entry in journal]

    assert (checkout.errors, flood.errors) == ([], [])
    assert kept[:2] == [checkout.sent, flood.sent] == [checkout.messages, flood.messages]
    assert kept[2] > 0
    assert "Traceback" not in advisor.log


def length(kafka, topic):
    consumer = Consumer(kafka.config() | {"group.id": "counting"})
    _, end = consumer.get_watermark_offsets(TopicPartition(topic, 0), timeout=120)
    consumer.close()
    return end


def read(kafka, topic, count):
    consumer = Consumer(kafka.config() | {"group.id": "reading"})
    consumer.assign([TopicPartition(topic, 0, 0)])
    messages = consumer.consume(count, timeout=120)
    consumer.close()
    return [json.loads(message.value()) for message in messages]
