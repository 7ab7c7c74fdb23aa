"""Scenes in which a careless quota would lose messages: real brokers, the daemon, and clients with their defaults.

Each scene has a tenant and a topic of its own, so any number can run side by side on one cluster.
"""

import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import uuid4

from advisor.domain.tenant import Entity
from advisor.domain.units import MB
from tests.support.installation import METERING, Installation
from tests.support.kafka import DEFAULT
from tests.support.programs import wait_until
from tests.support.prometheus import Prometheus
from tests.support.weeks import Weeks

BRONZE, GOLD = 1 * MB, 64 * MB
JAVA, LIBRDKAFKA = "Java", "librdkafka"

_CAPACITY = 6 * MB  # as the policy states it; the brokers can take far more
_DAYS = 8
_MESSAGE = 100_000  # bytes. With small ones, a busy machine would hold a Java producer back more than any quota.
_PATIENCE = 900  # seconds
_READING = threading.Lock()  # commands that only read run in this process, and borrow its standard output


@dataclass(frozen=True)
class Sender:
    """Has a base quota of BRONZE, for its user or else for the pair of its user and `client`."""

    user: str
    library: str
    rate: float | None = 17 * MB  # None is flat out
    client: str | None = None


@dataclass(frozen=True)
class Job:
    """Sends `total` bytes every night, when the cluster has room. By day it has none."""

    user: str
    library: str
    total: float
    producers: int = 1
    delivery_timeout: int | None = None  # seconds, in place of the library's default; the job's rule then says so


@dataclass(frozen=True)
class Outcome:
    sent: int
    lost: int
    longest_mute: float  # seconds, as the broker told the client

    @classmethod
    def of(cls, producer):
        return cls(producer.sent, producer.sent - producer.messages, producer.longest_throttle)


@dataclass(frozen=True)
class Cut:
    steps: list[float]  # each value that the daemon wrote, per broker
    seconds: float  # until the last of them was on the broker


@contextmanager
def advised(folder, kafka, senders=(), jobs=(), readers=(), default=None):
    """Begins once a daemon in approve mode has planned from eight days of history.

    `readers` are users that fetch a night's export evenly from all brokers. `default` is the default user's
    rate on each broker, from which a first cut starts; without it, nothing limits a tenant.
    """
    kafka.set_quota(DEFAULT, **(_raw(default) if default else METERING))
    for sender in senders:
        kafka.set_quota(sender.user, sender.client, **_raw(BRONZE))
    for user in (*(tenant.user for tenant in (*senders, *jobs)), *readers):
        kafka.create_topic(user, leaders=[1])
        kafka.config(user)  # makes its login
    hasty = (job for job in jobs if job.delivery_timeout)
    with Prometheus(folder, past=_past(kafka.exporters, jobs, readers)) as prometheus:
        policy = {
            "cluster": kafka.cluster_section(capacity=_both_ways(_CAPACITY)),
            # The daemon looks for what has expired once in each interval, and a sender has to wake just before that.
            "history": {"url": prometheus.url, "interval": "2s", "backfill": f"{_DAYS}d"},
            "mode": "approve",
            "tiers": {"bronze": _both_ways(BRONZE), "gold": _both_ways(GOLD)},
            "tenants": [{"match": job.user, "delivery_timeout": f"{job.delivery_timeout}s"} for job in hasty],
        }
        advisor = Installation(folder, policy)
        with advisor.daemon():
            advisor.proposal(origin="plan")
            yield Scenes(kafka, advisor)


class Scenes:
    """Its methods may be called from several threads at once."""

    def __init__(self, kafka, advisor):
        self.kafka = kafka
        self.advisor = advisor

    def expire(self, sender, lasts, lead, stays):
        """An override to gold ends after `lasts` seconds. The sender starts `lead` seconds before that.

        It goes on for `stays` seconds under its base quota. Then the quota is lifted, since no way of cutting could
        save a backlog that grows for ever. Lifting a quota unmutes nobody.

        Gives the rate that it had reached, the cut, and what became of its messages.
        """
        tenant = Entity(sender.user, sender.client).tenant
        with self.producer(sender.user, sender.library, rate=0, client=sender.client) as producer:
            self.advisor.succeeds("override", tenant, "--tier", "gold", "--for", f"{lasts}s")
            override = self._proposal(tenant=tenant, origin="override")
            expiry = datetime.fromisoformat(override["until"])
            time.sleep(max((expiry - datetime.now(UTC)).total_seconds() - lead, 0))
            producer.rate = sender.rate
            woken = producer.measure(lead)
            self._proposal(id=override["id"], state="ended")
            cut = Cut(self._written(tenant, "ingress")[1:], (datetime.now(UTC) - expiry).total_seconds())
            time.sleep(stays)
            producer.rate = 0
            self.kafka.set_quota(sender.user, sender.client, producer_byte_rate=None)
        return woken, cut, Outcome.of(producer)

    def approve(self, user, direction="ingress"):
        """Approves the plan's proposal, and waits for its last step. Any window of it is hours away."""
        number, start = self._proposal(tenant=user, origin="plan")["id"], time.monotonic()
        self.advisor.succeeds("approve", number)
        self._proposal(id=number, state="applied")
        return Cut(self._written(user, direction), time.monotonic() - start)

    def override(self, user, tier):
        """Waits until it is in force, and gives what the command warned of."""
        warning = self.advisor.run("override", user, "--tier", tier, "--for", "1h").err
        self._proposal(tenant=user, origin="override", state="applied")
        return warning

    def run(self, job):
        """Flat out, under whatever quota it has."""
        config = job.delivery_timeout and {"delivery.timeout.ms": 1000 * job.delivery_timeout}
        with self.producer(job.user, job.library, job.producers, total=job.total, config=config) as producer:
            wait_until(lambda: producer.done, "the job to finish", _PATIENCE)
        return Outcome.of(producer)

    def delivers(self, reader, size, patience=120):
        """Whether the reader receives a new message of this size within `patience` seconds."""
        topic = self.kafka.create_topic(f"{reader}-{uuid4()}", leaders=[1])
        with self.kafka.producer("advisor", topic, size=size, total=size, defaults=True) as producer:
            wait_until(lambda: producer.messages, "the message to be stored")
        with self.kafka.consumer(reader, topic) as consumer, suppress(TimeoutError):
            wait_until(lambda: consumer.messages, timeout=patience)
        return consumer.bytes == size

    def producer(self, user, library, producers=1, **more):
        if library == JAVA:
            return self.kafka.java_producer(user, user, size=_MESSAGE, producers=producers, **more)
        return self.kafka.producer(user, user, size=_MESSAGE, defaults=True, **more)

    def _proposal(self, **wanted):
        def found():
            with _READING:
                return self.advisor.proposals(**wanted)

        return self.advisor.wait_until(found, f"a proposal with {wanted}", _PATIENCE)[0]

    def _written(self, tenant, direction):
        with _READING:
            return [entry["after"][direction] for entry in self.advisor.journal(kind="written", tenant=tenant)]


def _raw(rate):
    return {"producer_byte_rate": rate, "consumer_byte_rate": rate}


def _both_ways(rate):
    return dict.fromkeys(("ingress", "egress"), f"{rate:.0f} B/s")


def _past(brokers, jobs, readers):
    """A shop nearly fills the cluster, but for a night that is eight hours from now. Jobs use the first broker."""
    weeks = Weeks(_DAYS)
    shop = (weeks.steady(0.2 * _CAPACITY) + weeks.daily(0.7 * _CAPACITY, first_hour=16, hours=16)) / len(brokers)
    fetched = {reader: weeks.daily(2 * MB / len(brokers), first_hour=10, hours=0.5) for reader in readers}
    runs = {job.user: weeks.burst(job.total, hour=10 + place) for place, job in enumerate(jobs)}
    past = weeks.scraped(brokers) + weeks.series("Produce", runs, brokers[0])
    for broker in brokers:
        past += weeks.series("Produce", {"shop": shop}, broker) + weeks.series(
            "Fetch", {"shop": shop} | fetched, broker
        )
    return past
