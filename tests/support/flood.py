"""A real noisy neighbour: a flood that keeps a broker's one I/O thread busy, and a daemon left alone with it."""

import random
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from confluent_kafka import Producer

from advisor.domain.units import MB
from tests.support.installation import METERING, Installation
from tests.support.kafka import DEFAULT, Kafka
from tests.support.prometheus import Prometheus
from tests.support.weeks import Weeks
from tests.support.workloads import ProducerLoad

USUAL_RATE = 0.1 * MB


class Flood:
    """Many producers of one user, flat out. A broker takes one request at a time from each, so one could do no harm."""

    def __init__(self, config, topic, producers=48, size=50_000):
        self.topic = topic
        self.sent = self.messages = self.bytes = 0
        self.errors = []
        self._value = random.Random(0).randbytes(size // 2).hex().encode()  # costly to compress
        unbatched = {"batch.num.messages": 1, "queue.buffering.max.messages": 2, "linger.ms": 0}
        self._producers = [Producer(config | unbatched) for _ in range(producers)]
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stopping.set()
        self._thread.join()
        for producer in self._producers:
            producer.flush(300)

    def _run(self):
        while not self._stopping.wait(0.05):
            for producer in self._producers:
                producer.poll(0)
                with suppress(BufferError):
                    while True:
                        producer.produce(self.topic, self._value, partition=0, on_delivery=self._delivered)
                        self.sent += 1

    def _delivered(self, error, message):
        if error:
            self.errors.append(error)
            return
        self.messages += 1
        self.bytes += len(self._value)


@dataclass
class Scene:
    kafka: Kafka
    prometheus: Prometheus
    advisor: Installation
    checkout: ProducerLoad
    flood: Flood  # not started

    def latencies(self, seconds):
        """Of checkout's messages that are acknowledged in the coming seconds."""
        first = len(self.checkout.latencies)
        time.sleep(seconds)
        return self.checkout.latencies[first:]


@contextmanager
def bottleneck(folder, timing, canary=False):
    """Begins once the daemon has a plan and fresh usage. Its policy names no capacity and no tenant."""
    with ExitStack() as stack:
        kafka = stack.enter_context(Kafka(settings={"num.io.threads": 1, "quota.window.num": timing.window}))
        for topic in ("orders", "canary", "audit"):
            kafka.create_topic(topic)
        kafka.create_topic("logs", config={"compression.type": "gzip"})  # the broker has to compress what it is sent
        kafka.set_quota(DEFAULT, **METERING)
        checkout = kafka.producer("checkout", "orders", USUAL_RATE, size=1000, config={"max.in.flight": 5})
        stack.enter_context(checkout)
        flood = Flood(kafka.config("etl"), "logs")  # it logs in now, so that this is over by the quiet time

        weeks = Weeks(days=2)
        usual = {user: weeks.steady(USUAL_RATE) for user in ("checkout", "etl")}
        past = weeks.series("Produce", usual, kafka.exporters[0])
        # Request time is by the wall clock, so on a busy machine it is high for everyone.
        request_time = {user: weeks.steady(40) for user in (*usual, "advisor", "ANONYMOUS")}
        past += weeks.series("Request", request_time, kafka.exporters[0])
        prometheus = stack.enter_context(Prometheus(folder, kafka.exporters, past, interval=f"{timing.scrape}s"))
        probing = {"canary_topic": "canary"} if canary else {}
        policy = {
            "cluster": kafka.cluster_section(audit_topic="audit", **probing),
            "history": {"url": prometheus.url, "interval": f"{timing.interval}s", "backfill": "2d"},
            "mode": "auto",
            "tiers": {"bronze": {"ingress": "2 MB/s", "egress": "6 MB/s"}},
            "tenants": [{"match": "*", "producer_buffer": "5 MB"}],  # the flood's 48 producers hold two messages each
        }
        advisor = Installation(folder, policy)
        stack.enter_context(advisor.daemon())
        advisor.wait_until(lambda: advisor.status()["planned_at"] and " tenants at " in advisor.log, "live usage")
        yield Scene(kafka, prometheus, advisor, checkout, flood)
