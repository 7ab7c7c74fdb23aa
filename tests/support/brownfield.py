"""A cluster with a past: three brokers, quotas set by hand at all eight levels, and clients that nobody has tuned.

The daemon approves a first wave and caps a flood. In the middle of that cut it is killed, and someone edits another
key of the same tenant. It ends the cap once the flood is over, and then a person rolls everything back. At each
stage, clients press against every quota that the advisor says is in force.
"""

import re
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np

from advisor.domain.history import STEP
from advisor.domain.units import MB, format_rate, parse_rate
from tests.support.commands import Result
from tests.support.installation import Installation
from tests.support.kafka import DEFAULT, Kafka
from tests.support.programs import wait_until
from tests.support.prometheus import Prometheus, quota_series
from tests.support.weeks import Weeks

PRODUCE, FETCH = "producer_byte_rate", "consumer_byte_rate"

# By user and client id, strongest first. Each key is resolved apart, so the fifth level hides the last three from
# producers only. What it hides is set low, so that it would show if it bound anyone.
SET_BY_HAND = {
    ("billing", "invoices"): {PRODUCE: 1.1 * MB},
    ("mobile", DEFAULT): {PRODUCE: 1.3 * MB},
    ("billing", None): {PRODUCE: 2.8 * MB},
    ("checkout", None): {PRODUCE: 0.7 * MB, FETCH: 0.9 * MB},
    ("etl", None): {PRODUCE: 1e12},  # an exemption, so its cut has the longest way to go
    (DEFAULT, "backup"): {PRODUCE: 0.9 * MB},
    (DEFAULT, DEFAULT): {PRODUCE: 1.8 * MB},
    (DEFAULT, None): {PRODUCE: 0.2 * MB, "controller_mutation_rate": 7},
    (None, "dashboard"): {PRODUCE: 0.2 * MB, FETCH: 0.8 * MB},
    (None, DEFAULT): {FETCH: 1.5 * MB},
}
OUTSIDE_EDIT = {FETCH: 1.1 * MB}  # of etl

EVERY_BROKER = (1, 2, 3)
PRODUCERS = (  # user, client id, library, and the brokers that lead its topic
    ("checkout", "till", "Java", EVERY_BROKER),
    ("search", "indexer", "librdkafka", EVERY_BROKER),
    ("apps", "web", "Java", EVERY_BROKER),
    ("apps", "cron", "librdkafka", EVERY_BROKER),
    ("billing", "invoices", "librdkafka", (1,)),
    ("billing", "statements", "librdkafka", (1,)),
    ("mobile", "ios", "librdkafka", (2,)),
    ("mobile", "android", "librdkafka", (2,)),
    ("reports", "backup", "librdkafka", (3,)),
    ("reports", "adhoc", "librdkafka", (3,)),
    ("etl", "loader", "Java", EVERY_BROKER),
)
CONSUMERS = (("checkout", "orders"), ("mobile", "dashboard"), ("mobile", "feed"), ("etl", "extractor"))
USERS = tuple(dict.fromkeys(user for user, *_ in PRODUCERS))

POLICY = {
    "mode": "auto",
    "lending": False,  # clients press against each quota to see that it binds, and a loan would move it
    "tiers": {"bronze": {"ingress": "2 MB/s", "egress": "2 MB/s"}, "gold": {"ingress": "8 MB/s", "egress": "8 MB/s"}},
    "tenants": [
        {"match": "apps", "shared": True},
        {"match": "checkout", "max_tier": "bronze"},
        {"match": "etl", "class": "batch", "producer_buffer": "64 MiB"},  # two Java producers
        *({"match": match, "managed": False} for match in ("mobile", "reports", "client-id=*")),
    ],
}
CAPACITY = "6 MB/s"  # as the policy states it; the brokers can take far more
FLOOD_RATE, USUAL_RATE = 10 * MB, 0.1 * MB
MESSAGE = 40_000  # bytes

PRESSURE = 2  # times its quota, which a client tries to send or fetch while it is measured
TOLERANCE = 0.3  # a broker lets a request through before it counts it, and one request can be a second's quota
LONGEST_MUTE = 30  # seconds, after which a Java client gives a request up

_BINDING = ("applied", "verified", "unverified")
_WHOLE = re.compile(r"In force: (?P<quota>.+?)(?: for .+)?\.")
_BY_CLIENT = re.compile(
    r"(?:Its client id (?P<client>\S+)|Each client id .+) "
    r"is held to (?P<quota>.+) per broker, by the entry (?P<entry>.+)\."
)


@dataclass(frozen=True)
class Timing:
    """In seconds. The defaults are Kafka's, the advisor's, and Prometheus's example configuration's."""

    window: int = 11
    interval: int = 60
    scrape: int = 15

    @property
    def broker_settings(self):
        """By default a broker goes on reporting a throttle for a minute, and a cap stays for as long."""
        shorter = {"quota.window.num": self.window, "metrics.sample.window.ms": 1000 * self.window}
        return {} if self.window == Timing.window else shorter

    @property
    def fetch_size(self):
        """The default of 1 MiB, in proportion to the window. Consumers fall short of a quota that fits few replies."""
        return 2**20 * self.window // Timing.window


@dataclass(frozen=True)
class Claim:
    """A quota that the advisor says is in force: cluster-wide on a user, or per broker on an entry for client ids."""

    entry: str
    direction: str
    rate: str

    @property
    def is_per_broker(self):
        return "client-id=" in self.entry


@dataclass(eq=False)
class Client:
    user: str
    name: str
    library: str
    direction: str
    brokers: tuple[int, ...]
    load: object
    throttles: list[float] = field(default_factory=list)  # a consumer's; a producer's load keeps its own

    def __str__(self):
        return f"{self.user}/{self.name}"

    @property
    def longest_mute(self):
        return self.load.longest_throttle if self.direction == "in" else max(self.throttles, default=0.0)

    @property
    def unacknowledged(self):
        return self.load.sent - self.load.messages if self.direction == "in" else 0


@dataclass(frozen=True)
class Bucket:
    """The clients that share one claim, and what it allows them over all the brokers that they use."""

    claim: Claim
    clients: tuple[Client, ...]
    allowed: float

    @property
    def bytes(self):
        return sum(client.load.bytes for client in self.clients)


@dataclass(frozen=True)
class Measurement:
    stage: str
    bucket: Bucket
    rate: float
    seconds: float

    def __str__(self):
        return f"{self.stage}: {self.bucket.claim} let {format_rate(self.rate)} through"

    @property
    def binds(self):
        return abs(self.rate / self.bucket.allowed - 1) <= TOLERANCE

    @property
    def exceeds(self):
        return self.rate > self.bucket.allowed and not self.binds


@dataclass
class Outcome:
    """Filled in as the scene goes."""

    clients: list[Client]
    before: dict  # the brokers' stored quotas
    after: dict = None
    claims: set[Claim] = field(default_factory=set)
    measurements: list[Measurement] = field(default_factory=list)
    wave: list[dict] = None  # its proposals, before a person has approved any
    refusal: Result = None  # of an override for billing
    killed_at: float = None  # etl's stored ingress quota while the daemon was dead
    cap: dict = None  # its proposal, once it has ended
    proposals: list[dict] = None
    journal: list[dict] = None
    log: str = ""

    @property
    def expected(self):
        """The quotas as they began, but for the outside edit."""
        etl = (("user", "etl"),)
        return self.before | {etl: self.before[etl] | OUTSIDE_EDIT}

    @property
    def unmeasured(self):
        return self.claims - {measurement.bucket.claim for measurement in self.measurements}

    @property
    def steps(self):
        """The stored ingress quotas by which the flood was cut."""
        written = (e for e in self.journal if (e["kind"], e.get("proposal")) == ("written", self.cap["id"]))
        return [e["after"]["ingress"] for e in written if e["after"]["ingress"] < e["before"]["ingress"]]


def play(folder, timing, tell=lambda news: None):
    """Runs the whole scene, and calls `tell` with a sentence at each turn."""
    with ExitStack() as stack:
        kafka = stack.enter_context(Kafka(brokers=3, settings=timing.broker_settings, users=USERS))
        clients = _populate(kafka, timing, stack)
        past = _past(kafka)
        prometheus = stack.enter_context(Prometheus(folder, kafka.exporters, past, interval=f"{timing.scrape}s"))
        sections = {
            "cluster": kafka.cluster_section(capacity={"ingress": CAPACITY}),
            "history": {"url": prometheus.url, "interval": f"{timing.interval}s", "backfill": "9d"},
        }
        tell("The brokers and their clients are running.")
        return _Scene(kafka, Installation(folder, POLICY | sections), clients, timing, tell).play()


def _populate(kafka, timing, stack):
    """Sets the quotas and starts the clients. Producers keep every default; consumers prefetch only 2 MB."""
    kafka.create_topic("archive", leaders=[1])
    small_batches = {"batch.size": 50_000}  # a fetch ends in part of a batch, which is counted but never delivered
    enough = 50 * MB * timing.window
    with kafka.producer("advisor", "archive", size=MESSAGE, config=small_batches, total=enough) as filling:
        for user, name, _, brokers in PRODUCERS:
            kafka.create_topic(f"{user}.{name}", leaders=brokers)
        wait_until(lambda: filling.done, "something for the consumers to read")
    for (user, name), quota in SET_BY_HAND.items():
        kafka.set_quota(user, name, **quota)

    clients = []
    for user, name, library, brokers in PRODUCERS:
        sending = (user, f"{user}.{name}", USUAL_RATE)
        if user == "etl":  # in large messages, or a busy machine could not carry its flood
            load = kafka.java_producer(*sending, 5 * MESSAGE, client=name, producers=2)
        elif library == "Java":
            load = kafka.java_producer(*sending, MESSAGE, client=name)
        else:
            load = kafka.producer(*sending, MESSAGE, client=name, defaults=True)
        clients.append(Client(user, name, library, "in", brokers, load))
    for user, name in CONSUMERS:
        throttles = []
        config = {"client.id": name, "throttle_cb": lambda event, seen=throttles: seen.append(event.throttle_time)}
        config["max.partition.fetch.bytes"] = timing.fetch_size
        load = kafka.consumer(user, "archive", USUAL_RATE, group=name, config=config)
        clients.append(Client(user, name, "librdkafka", "out", (1,), load, throttles))
    for client in clients:
        stack.enter_context(client.load)
    for broker in kafka.ids:
        kafka.metrics(broker)  # the first scrape is slow, and one that timed out would support no cut
    return clients


def _past(kafka):
    """Nine quiet days. etl came only three days ago, which is too late for the plan to cut it."""
    weeks = Weeks(days=9)
    past = weeks.scraped(kafka.exporters)
    for user, name in CONSUMERS:
        # The brokers measure a consumer by its user only if that has a quota for fetching, and else by its client id.
        user, labels = (user, {}) if FETCH in SET_BY_HAND.get((user, None), ()) else ("", {"clientId": name})
        rates = {user: weeks.steady(USUAL_RATE)}
        past += quota_series("Fetch", rates, weeks.start, STEP, instance=kafka.exporters[0], **labels)
    for broker, exporter in zip(kafka.ids, kafka.exporters, strict=True):
        for user in USERS:
            parts = [1 / len(brokers) for owner, *_, brokers in PRODUCERS if owner == user and broker in brokers]
            rates = weeks.steady(USUAL_RATE * sum(parts))
            if user == "etl":
                rates[: len(rates) * 2 // 3] = np.nan
            past += weeks.series("Produce", {user: rates}, exporter) if parts else []
    return past


class _Scene:
    """One method for each act, in order."""

    def __init__(self, kafka, advisor, clients, timing, tell):
        self.kafka, self.advisor, self.clients, self.timing, self.tell = kafka, advisor, clients, timing, tell
        self.flood = next(client for client in clients if client.name == "loader")
        self.outcome = Outcome(clients, before=kafka.quotas())

    def play(self):
        advisor, outcome = self.advisor, self.outcome
        with advisor.daemon() as daemon:
            self.first_wave()
            number = self.flood_until_mid_cut()
            daemon.kill()
            daemon.wait()
        outcome.log += advisor.log
        self.edit_from_outside()
        with advisor.daemon():
            self.finish_the_cut(number)
            self.measure_the_changes()
            self.end_the_flood()
            self.roll_back()
        outcome.log += advisor.log
        outcome.after, outcome.proposals, outcome.journal = self.kafka.quotas(), advisor.proposals(), advisor.journal()
        (outcome.cap,) = advisor.proposals(id=number)
        return outcome

    def first_wave(self):
        advisor = self.advisor
        self.wait_for(lambda: advisor.proposals(tenant="search", state="applied") and self.is_settled(), "the wave")
        self.outcome.wave = advisor.proposals(origin="plan")
        self.tell("The daemon has applied its first wave.")
        advisor.succeeds("approve", advisor.proposal(tenant="apps", state="pending")["id"], "--yes")
        self.outcome.refusal = advisor.run("override", "billing", "--tier", "bronze", "--for", "1h", "--yes")

    def flood_until_mid_cut(self):
        self.flood.load.rate = FLOOD_RATE
        self.tell(f"A person has approved the shared principal's cut, and etl floods at {format_rate(FLOOD_RATE)}.")
        number = self.wait_for(lambda: self.advisor.proposals(tenant="etl", origin="episode"), "a cap")[0]["id"]
        self.tell("The daemon has proposed a cap.")
        self.wait_for(lambda: self.advisor.journal(kind="written", proposal=number)[1:], "two steps of the cut")
        return number

    def edit_from_outside(self):
        self.kafka.set_quota("etl", **OUTSIDE_EDIT)
        self.outcome.killed_at = self.kafka.quotas()[(("user", "etl"),)][PRODUCE]
        self.tell(f"The daemon was killed with etl at {format_rate(self.outcome.killed_at)}, and etl's entry edited.")

    def finish_the_cut(self, number):
        self.wait_for(lambda: self.advisor.journal(kind="applied", proposal=number), "the rest of the cut")
        self.tell("The cap is applied.")

    def measure_the_changes(self):
        advisor = self.advisor
        # To the daemon, a client that is being measured is one to raise or to cap. A pause keeps the quotas still.
        advisor.succeeds("pause")
        while not self.is_settled():  # it had just begun something else
            advisor.succeeds("resume")
            self.wait_for(self.is_settled, "the changes that were under way")
            advisor.succeeds("pause")
        buckets = self.buckets()
        with _pressing([bucket for bucket in buckets if self.flood not in bucket.clients]):
            self.measure("changed", buckets)

    def end_the_flood(self):
        self.flood.load.rate = USUAL_RATE
        self.tell("The flood is over.")
        self.wait_for(lambda: not self.in_force(tenant="etl", origin="episode") and self.is_settled(), "the cap to end")
        self.tell("The daemon has ended the cap.")

    def roll_back(self):
        """To undo a raise is to cut, so it is done while every client takes all that it may."""
        with _pressing(self.buckets()):
            time.sleep(self.timing.window)
            self.advisor.succeeds("rollback", "--since", "1d", "--yes")
            self.wait_for(self.is_settled, "the rollback")
        self.tell("Everything is rolled back.")
        buckets = self.buckets()
        with _pressing(buckets):
            self.measure("rolled back", buckets)

    def measure(self, stage, buckets):
        """Over whole quota windows, since bursts repeat with them. A stall on a busy machine takes more to even out."""
        window = self.timing.window
        time.sleep(max(1.5 * window, 5))  # a client that was quiet may first send a whole window's quota
        start, before = time.monotonic(), [bucket.bytes for bucket in buckets]
        for windows in range(1, 10):
            time.sleep(window)
            seconds = time.monotonic() - start
            found = [
                Measurement(stage, bucket, (bucket.bytes - earlier) / seconds, seconds)
                for bucket, earlier in zip(buckets, before, strict=True)
            ]
            if windows >= 3 and all(measurement.binds for measurement in found):
                break
        self.outcome.measurements += found

    def buckets(self):
        """Asks the advisor what binds each client, and notes all else that it says is in force."""
        said = {user: _explained(user, self.advisor.explain(user)) for user in USERS}
        applied = self.in_force()
        caps = {claim for proposal in applied if proposal["origin"] == "episode" for claim in _proposed(proposal)}
        self.outcome.claims |= {claim for claims in said.values() for claim, _ in claims}
        self.outcome.claims |= {claim for proposal in applied for claim in _proposed(proposal)}

        sharing = defaultdict(list)
        for client in self.clients:
            for claim, name in said[client.user]:
                if claim.direction == client.direction and name in (client.name, None):
                    sharing[claim, client if claim.is_per_broker else None].append(client)
                    break
        return [
            Bucket(claim, tuple(members), _allowed(claim, len(members[0].brokers), is_cap=claim in caps))
            for (claim, _), members in sharing.items()
        ]

    def in_force(self, **wanted):
        return [proposal for proposal in self.advisor.proposals(**wanted) if proposal["state"] in _BINDING]

    def is_settled(self):
        return not any(proposal["state"] in ("approved", "undoing") for proposal in self.advisor.proposals())

    def wait_for(self, condition, what):
        return self.advisor.wait_until(condition, what, timeout=240 + 6 * self.timing.interval)


def _explained(user, explanation):
    """What `explain` says is in force, strongest first, each with the one client id that it is for, if any."""
    lines = [reason["text"] for reason in explanation["reasons"]]
    found = [(m["entry"], m["quota"], m["client"]) for m in map(_BY_CLIENT.fullmatch, lines) if m]
    found.sort(key=lambda one: one[-1] is None)
    found += [(user, m["quota"], None) for m in map(_WHOLE.fullmatch, lines) if m]
    return [
        (Claim(entry, direction, rate), client)
        for entry, quota, client in found
        for rate, direction in re.findall(r"(\S+ \w?B/s) (in|out)", quota)
    ]


def _proposed(proposal):
    target = proposal["target"]
    return [
        Claim(proposal["tenant"], direction, format_rate(target["quota"][resource]))
        for resource, direction in (("ingress", "in"), ("egress", "out"))
        if resource not in target["keep"]
    ]


def _allowed(claim, brokers, is_cap):
    """Over all of these brokers. A tier leaves room to lose one of them, so each of three allows half of it."""
    rate = parse_rate(claim.rate)
    if claim.is_per_broker:
        return rate * brokers
    return rate if is_cap or brokers == 1 else rate * brokers / (brokers - 1)


@contextmanager
def _pressing(buckets):
    """Each bucket's clients ask for more than it allows. A producer holds off while it is a few seconds behind."""
    done = threading.Event()

    def press():
        while not done.wait(0.1):
            for bucket in buckets:
                for client in bucket.clients:
                    is_behind = client.unacknowledged * MESSAGE > 4 * bucket.allowed
                    client.load.rate = 0 if is_behind else PRESSURE * bucket.allowed / len(bucket.clients)

    thread = threading.Thread(target=press, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        for bucket in buckets:
            for client in bucket.clients:
                client.load.rate = USUAL_RATE
