"""Lending on three real brokers: a service triples, a job starts off schedule, and another service needs its room.

The capacity is the policy's. The brokers can take more, so a service's latency shows how its own quota holds it back.
"""

import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from advisor.domain.units import MB
from tests.support.installation import METERING, Installation
from tests.support.kafka import DEFAULT, Kafka
from tests.support.prometheus import Prometheus
from tests.support.weeks import Weeks

CAPACITY = 18 * MB
TIER = 2 * MB  # it leaves room to lose a broker, so the three together allow half as much again
USUAL_RATE = 0.9 * MB  # of each service, in the past
BUSY_RATE = 1.8 * MB  # of each service today; at three times its usual rate, it would still fit its quota
SURGE = 3 * BUSY_RATE
SERVICES, JOB = ("checkout", "search"), "etl"

_MESSAGE = 20_000  # bytes
_DAYS = 9
_POLICY = {
    "mode": "auto",
    "tiers": {"bronze": {"ingress": "2 MB/s", "egress": "2 MB/s"}, "gold": {"ingress": "8 MB/s", "egress": "8 MB/s"}},
    "tenants": [
        {"match": JOB, "class": "batch", "producer_buffer": "32 MiB"},  # one Java producer
        {"match": "*", "delivery_timeout": "5m"},  # one of librdkafka's each, which buffers 1 GiB
    ],
}
# A run sends several gigabytes, which nobody reads.
_RETENTION = {"segment.bytes": 20_000_000, "retention.bytes": 1, "file.delete.delay.ms": 0}
_CLEANING = {"log.retention.check.interval.ms": 5000, "log.initial.task.delay.ms": 0}


@dataclass(frozen=True)
class Sample:
    at: float
    bytes: dict[str, int]  # acknowledged, by user
    messages: dict[str, int]


class Scene:
    """Moments are those of `time.monotonic`. Clients have their libraries' default settings."""

    def __init__(self, kafka, advisor, stack):
        self.kafka, self.advisor = kafka, advisor
        self.mutes = {user: [] for user in SERVICES}  # the start and end of each
        self.clients = {user: self._service(user) for user in SERVICES}
        self.clients[JOB] = kafka.java_producer(JOB, JOB, rate=0, size=5 * _MESSAGE)
        self.daemon = self.base = None  # the process, and the brokers' quotas without loans
        for client in self.clients.values():
            stack.enter_context(client)
        self._samples = []
        stack.enter_context(self._sampling())

    def rate(self, users, start, end):
        """Of these users together, as acknowledged."""
        first, last = self._sample(start), self._sample(end)
        return sum(last.bytes[user] - first.bytes[user] for user in users) / (last.at - first.at)

    def p99(self, user, start, end):
        """In seconds, of the messages that were acknowledged meanwhile. It is infinite if none was."""
        latencies = self.clients[user].latencies[self._sample(start).messages[user] : self._sample(end).messages[user]]
        return float(np.quantile(latencies, 0.99)) if latencies else np.inf

    def quota(self, user):
        """Its ingress on each broker, as the brokers have it."""
        return self.kafka.quotas()[(("user", user),)]["producer_byte_rate"]

    def is_borrowing(self, user):
        return self.quota(user) > self.base[(("user", user),)]["producer_byte_rate"]

    def terminate(self):
        """Sends the daemon SIGTERM, and gives its exit status."""
        self.daemon.terminate()
        return self.daemon.wait(300)

    def _service(self, user):
        def note(event):
            if event.throttle_time:
                self.mutes[user].append((time.monotonic(), time.monotonic() + event.throttle_time))

        return self.kafka.producer(user, user, BUSY_RATE, _MESSAGE, {"throttle_cb": note}, defaults=True)

    def _sample(self, moment):
        return min(self._samples, key=lambda sample: abs(sample.at - moment))

    @contextmanager
    def _sampling(self):
        done = threading.Event()

        def sample():
            while not done.wait(0.25):
                counts = ({u: getattr(c, unit) for u, c in self.clients.items()} for unit in ("bytes", "messages"))
                self._samples.append(Sample(time.monotonic(), *counts))

        thread = threading.Thread(target=sample, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


@contextmanager
def shared_cluster(folder, timing):
    """Begins once the daemon has capped the job. On leaving, each message is acknowledged or lost."""
    with ExitStack() as stack:
        settings = timing.broker_settings | _CLEANING
        kafka = stack.enter_context(Kafka(brokers=3, settings=settings, users=SERVICES))
        kafka.set_quota(DEFAULT, **METERING)
        for user in (*SERVICES, JOB):
            kafka.create_topic(user, config=_RETENTION)
            kafka.set_quota(user, producer_byte_rate=TIER / 2, consumer_byte_rate=TIER / 2)
        for broker in kafka.ids:
            kafka.metrics(broker)  # the first scrape is slow, and one that timed out would leave a gap
        past = _past(kafka.exporters)
        prometheus = stack.enter_context(Prometheus(folder, kafka.exporters, past, interval=f"{timing.scrape}s"))
        sections = {
            "cluster": kafka.cluster_section(capacity={"ingress": f"{CAPACITY:.0f} B/s"}),
            "history": {"url": prometheus.url, "interval": f"{timing.interval}s", "backfill": f"{_DAYS}d"},
        }
        advisor = Installation(folder, _POLICY | sections)
        scene = Scene(kafka, advisor, stack)
        before = kafka.quotas()
        scene.daemon = stack.enter_context(advisor.daemon())
        advisor.wait_until(lambda: advisor.status()["planned_at"] and " tenants at " in advisor.log, "live usage")
        advisor.proposal(tenant=JOB, origin="plan", state="applied")
        job = (("user", JOB),)
        scene.base = before | {job: kafka.quotas()[job]}
        yield scene


def _past(brokers):
    """The job runs for an hour each day, ten hours from now, within its quota."""
    weeks = Weeks(_DAYS)
    rates = {user: weeks.steady(USUAL_RATE) for user in SERVICES} | {JOB: weeks.daily(TIER, first_hour=10, hours=1)}
    past = weeks.scraped(brokers)
    for broker in brokers:
        past += weeks.series("Produce", {user: rate / len(brokers) for user, rate in rates.items()}, broker)
    return past
