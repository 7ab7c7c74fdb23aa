"""From real clients to real quotas and back, on one broker that a real Prometheus scrapes."""

import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from advisor.domain.units import MB
from tests.support.installation import METERING, Installation
from tests.support.kafka import DEFAULT, Kafka
from tests.support.programs import free_ports, wait_until
from tests.support.prometheus import Prometheus
from tests.support.weeks import Weeks

pytestmark = pytest.mark.kafka

WINDOW = 3  # seconds, over which the broker measures. With Kafka's default of 11, cuts would take minutes.
PRODUCE, FETCH = "producer_byte_rate", "consumer_byte_rate"
HEAVY = {"etl": PRODUCE, "CN=etl,O=Acme": PRODUCE, "etl@acme.example": FETCH}
ROOMY = {PRODUCE: 60 * MB, FETCH: 60 * MB}  # the default quota. It slows nobody, and is a step or two from any tier.
SET_BY_HAND = {PRODUCE: 77_777_777, "controller_mutation_rate": 7}
JOB_RATE, JOB_SECONDS, JOB_CAP = 3 * MB, 20, 1 * MB


@pytest.fixture(scope="module")
def broker():
    """Not the shared one, whose metrics remember other tests' users."""
    with Kafka(users=("reindex", "backup"), settings={"quota.window.num": WINDOW}) as kafka:
        for topic in ("orders", "bulk", "other"):
            kafka.create_topic(topic)
        kafka.set_quota(DEFAULT, **METERING | ROOMY)
        kafka.set_quota("etl", **SET_BY_HAND)
        kafka.set_quota("backup", producer_byte_rate=JOB_CAP)
        kafka.metrics()  # the first scrape is slow, and one that timed out would leave a step that supports no cut
        yield kafka


@pytest.fixture(scope="module")
def capped_job(broker):
    """The seconds that a job takes under its cap. It runs beside the other tests, since that is a minute."""

    def run():
        with broker.producer("backup", "other", JOB_RATE, config={"queue.buffering.max.kbytes": 200}) as job:
            start = time.monotonic()
            wait_until(lambda: job.bytes >= JOB_RATE * JOB_SECONDS, "the job to finish", timeout=600)
            return time.monotonic() - start

    with ThreadPoolExecutor() as pool:
        yield pool.submit(run)


@pytest.fixture(scope="module")
def policy(broker, capped_job, tmp_path_factory):
    """Three tenants have each filled the cluster daily, hours from now. `reindex` runs about now, and fits."""
    weeks, exporter = Weeks(days=14), broker.exporters[0]
    checkout = weeks.steady(1 * MB) + weeks.daily(4 * MB, first_hour=4, hours=16)
    ingress = {
        "checkout": checkout,
        "etl": weeks.daily(8 * MB, first_hour=7, hours=1),
        "CN=etl,O=Acme": weeks.daily(8 * MB, first_hour=14, hours=1),
        "reindex": weeks.daily(5 * MB, first_hour=-1, hours=2),
    }
    egress = {"checkout": checkout, "etl@acme.example": weeks.daily(8 * MB, first_hour=10, hours=1)}
    past = weeks.series("Produce", ingress, exporter, 8 * MB) + weeks.series("Fetch", egress, exporter, 8 * MB)
    with (
        broker.producer("checkout", "orders", 0.1 * MB),
        Prometheus(tmp_path_factory.mktemp("metrics"), broker.exporters, past, interval="2s") as prometheus,
    ):
        yield {
            "cluster": broker.cluster_section(capacity={"ingress": "8 MB/s", "egress": "8 MB/s"}),
            "history": {"url": prometheus.url, "interval": "2s", "backfill": "2w"},
            "mode": "approve",
            "tiers": {
                "bronze": {"ingress": "2 MB/s", "egress": "3 MB/s"},
                "gold": {"ingress": "12 MB/s", "egress": "15 MB/s"},
            },
            "tenants": [{"match": "backup", "managed": False}, {"match": "*", "producer_buffer": "2 MB"}],
        }


@pytest.fixture(scope="module")
def collected(policy, tmp_path_factory):
    """Where a daemon has started from nothing, and has been stopped once it had proposals."""
    advisor = Installation(tmp_path_factory.mktemp("collected"), policy)
    with advisor.daemon():
        advisor.proposal(origin="plan")
    return advisor


@pytest.fixture
def advisor(collected, broker, tmp_path):
    """A copy for one test, after which the broker's quotas are put back."""
    shutil.copytree(collected.folder, tmp_path, dirs_exist_ok=True)
    yield Installation(tmp_path, collected.policy)
    for user in (*HEAVY, "reindex", "checkout"):
        broker.set_quota(user, **dict.fromkeys(METERING) | (SET_BY_HAND if user == "etl" else {}))


def test_the_heavy_tenants_are_flagged(advisor):
    findings = advisor.run("plan", "--format", "json").json["findings"]

    noisy = {f["principal"]: (f["direction"], f["victims"]) for f in findings if f["kind"] == "noisy_tenant"}
    assert noisy == {
        "etl": ("ingress", ["checkout"]),
        "CN=etl,O=Acme": ("ingress", ["checkout"]),
        "etl@acme.example": ("egress", ["checkout"]),
    }


def test_approved_caps_hold_real_clients_and_roll_back_exactly(advisor, broker):
    before, rate = broker.quotas(), 6 * MB
    proposals = [advisor.proposal(tenant=user, origin="plan") for user in HEAVY]
    numbers = [proposal["id"] for proposal in proposals]
    caps = [p["target"]["quota"]["egress" if HEAVY[p["tenant"]] == FETCH else "ingress"] for p in proposals]
    assert max(caps) < rate / 2

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        small_requests = {"batch.size": 100_000, "queue.buffering.max.kbytes": 500}
        producers = [broker.producer(user, "bulk", rate, config=small_requests) for user in ("etl", "CN=etl,O=Acme")]
        consumer = broker.consumer("etl@acme.example", "bulk", rate, config={"max.partition.fetch.bytes": 200_000})
        clients = [stack.enter_context(client) for client in (*producers, consumer)]
        stack.enter_context(advisor.daemon())
        wait_until(lambda: min(client.bytes for client in clients) > WINDOW * rate, "a full window", 300)
        assert broker.quotas() == before

        assert "The daemon is carrying it out" in advisor.succeeds("approve", *numbers)
        for number in numbers:
            advisor.proposal(id=number, state="applied")
        described = pool.submit(broker.config_command, "--describe", "--entity-type", "users")
        time.sleep(WINDOW)
        for _ in range(8):  # until they have paid off their excess. Their bursts repeat with the window.
            rates = list(pool.map(lambda client: client.measure(2 * WINDOW), clients))
            if rates == pytest.approx(caps, rel=0.2):
                break
        assert rates == pytest.approx(caps, rel=0.2)

        advisor.succeeds("rollback", *numbers)
        for number in numbers:
            advisor.proposal(id=number, state="rolled_back")
        assert broker.quotas() == before

    for (user, key), cap in zip(HEAVY.items(), caps, strict=True):
        (line,) = (line for line in described.result().splitlines() if f"'{user}'" in line)
        assert f"{key}={cap:.1f}" in line
        direction = "egress" if key == FETCH else "ingress"
        *steps, _ = (entry["after"][direction] for entry in advisor.journal(kind="written", tenant=user))
        assert len(set(steps)) > 1
        assert steps[-1] == cap
        mutes = [(earlier / later - 1) * WINDOW for earlier, later in pairwise(steps)]  # of a client at its limit
        assert all(0 <= mute <= 15 for mute in mutes)
    assert all(0 < producer.longest_throttle <= 30 for producer in producers)
    assert [client.errors for client in clients] == [[], [], []]
    assert [producer.messages for producer in producers] == [producer.sent for producer in producers]
    assert "Traceback" not in advisor.log


def test_with_no_daemon_a_command_does_the_writing(advisor, broker):
    before = broker.quotas()
    number = advisor.proposal(tenant="checkout", origin="plan")["id"]

    assert f"Proposal {number} for checkout is applied" in advisor.succeeds("approve", number)
    assert quota_of(broker, "checkout") == {PRODUCE: 12 * MB, FETCH: 15 * MB}

    said = advisor.succeeds("override", "checkout", "--tier", "bronze", "--for", "4h")
    assert "only a daemon ends it on time" in said
    assert quota_of(broker, "checkout") == {PRODUCE: 2 * MB, FETCH: 3 * MB}

    advisor.succeeds("rollback", advisor.proposal(origin="override")["id"])
    assert quota_of(broker, "checkout") == {PRODUCE: 12 * MB, FETCH: 15 * MB}
    advisor.succeeds("rollback", number)
    assert broker.quotas() == before


def test_the_daemon_runs_alone_follows_its_policy_and_closes_windows(advisor, broker):
    proposal = advisor.proposal(tenant="reindex", origin="plan")
    base, (window,) = proposal["target"]["quota"]["ingress"], proposal["target"]["windows"]

    def wait_for_reload(times, kind="policy"):
        return advisor.wait_until(lambda: advisor.journal(kind=kind)[times - 1 :], "the policy")[0]["text"]

    with advisor.daemon() as daemon:
        assert "Another daemon is already running" in one_message(advisor.run("run"), status=1)

        daemon.send_signal(signal.SIGHUP)
        assert wait_for_reload(1) == "The policy was reloaded."
        advisor.edit_policy(mode="yolo")
        assert wait_for_reload(1, "policy_refused").startswith("The new policy is refused, and the old one stays.")

        advisor.succeeds("approve", proposal["id"])
        advisor.proposal(id=proposal["id"], state="applied")
        assert quota_of(broker, "reindex")[PRODUCE] == window["quota"]["ingress"] > base

        advisor.edit_policy(tenants=[{"match": "checkout", "max_tier": "bronze"}, *advisor.policy["tenants"]])
        assert wait_for_reload(2) == "The policy was reloaded."
        advisor.proposal(tenant="checkout", state="voided")

        daemon.terminate()
        assert daemon.wait(300) == 0
    assert quota_of(broker, "reindex")[PRODUCE] == base
    assert "Traceback" not in advisor.log


def test_a_bad_policy_gives_one_message(advisor):
    stored = dump(advisor.database)
    advisor.edit_policy(tiers={"bronze": {"ingress": 2, "egress": "6 MB/s"}})
    line = advisor.policy_file.read_text().splitlines().index("    ingress: 2") + 1

    assert f"line {line}" in one_message(advisor.run("run"), status=2)
    assert dump(advisor.database) == stored


def test_a_bad_file_gives_one_message(advisor):
    stored = dump(advisor.database)
    (advisor.folder / "usage.csv").write_text("dear diary\nnothing happened\n")

    assert "usage.csv" in one_message(advisor.run("import", "usage.csv"), status=2)
    assert dump(advisor.database) == stored


def test_an_unreachable_broker_gives_one_message_and_keeps_the_decision(advisor, broker):
    closed = f"127.0.0.1:{free_ports(1)[0]}"
    number = advisor.proposal(tenant="checkout", origin="plan")["id"]
    advisor.edit_policy(cluster=advisor.policy["cluster"] | {"bootstrap": closed})

    assert closed in one_message(advisor.run("run", "--once"), status=1)
    refused = advisor.run("approve", number)
    assert refused.status == 1
    cause, fix = refused.err.splitlines()
    assert closed in cause
    assert "`apply` or the daemon will carry it out" in fix

    advisor.edit_policy()
    advisor.succeeds("apply")
    assert quota_of(broker, "checkout") == {PRODUCE: 12 * MB, FETCH: 15 * MB}


def test_an_unreachable_prometheus_gives_one_message(advisor):
    closed = f"127.0.0.1:{free_ports(1)[0]}"
    stored = dump(advisor.database)
    advisor.edit_policy(history=advisor.policy["history"] | {"url": f"http://{closed}"})

    assert closed in one_message(advisor.run("run", "--once"), status=1)
    assert dump(advisor.database) == stored


def test_replay_predicts_when_a_capped_job_finishes(collected, capped_job, tmp_path):
    rules = [{"match": "backup", "class": "batch"}]  # one run alone does not show that it is a job
    advisor, step = Installation(tmp_path, collected.policy | {"tenants": rules}), 10
    start = datetime(2027, 3, 1, tzinfo=UTC)
    rows = (
        f"{(start + timedelta(seconds=second)).isoformat()},backup,{JOB_RATE * (0 <= second - 600 < JOB_SECONDS)}\n"
        for second in range(0, 3600, step)
    )
    (tmp_path / "job.csv").write_text("timestamp,principal,ingress\n" + "".join(rows))

    replayed = advisor.run("replay", "--history", "job.csv", "--set", f"backup={JOB_CAP:.0f}B/s", "--format", "json")

    (job,) = replayed.json["tenants"]
    assert 60 * job["run_minutes_before"] == pytest.approx(JOB_SECONDS)
    assert 60 * job["run_minutes_after"] == pytest.approx(capped_job.result(), rel=0.15)


def quota_of(kafka, user):
    return kafka.quotas().get((("user", user),))


def one_message(result, status):
    assert (result.status, result.out) == (status, ""), result.err
    (message,) = result.err.splitlines()
    return message


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())
