"""The daemon on three real brokers, while they are stopped and restarted."""

from contextlib import contextmanager

import pytest

from advisor.domain.units import MB
from tests.support.installation import METERING, Installation
from tests.support.kafka import DEFAULT
from tests.support.programs import wait_until
from tests.support.prometheus import Prometheus
from tests.support.weeks import Weeks

pytestmark = [pytest.mark.kafka, pytest.mark.faults]

LOOSE, TIGHT = {"producer_byte_rate": 500 * MB}, {"producer_byte_rate": 1 * MB}


@pytest.fixture
def advisor(kafka3, tmp_path):
    """A running daemon that proposes a cut for `idler`, and a raise for each tenant named after a broker."""
    kafka3.create_topic("restarted", replicas=3)
    wait_until(lambda: in_sync(kafka3), "the replicas")
    growing = [f"growing-{broker}" for broker in kafka3.ids]
    kafka3.set_quota(DEFAULT, **METERING)
    kafka3.set_quota("idler", **LOOSE)
    for user in growing:
        kafka3.set_quota(user, **TIGHT)
    weeks = Weeks(days=2)
    past = weeks.series("Produce", {user: weeks.steady(0.8 * MB) for user in ("idler", *growing)}, kafka3.exporters[0])
    with Prometheus(tmp_path, past=past + weeks.scraped(kafka3.exporters)) as prometheus:
        policy = {
            "cluster": kafka3.cluster_section(),
            "history": {"url": prometheus.url, "interval": "2s", "backfill": "2d"},
            "mode": "approve",
            "tiers": {"silver": {"ingress": "10 MB/s", "egress": "30 MB/s"}},
            "guardrails": {"min_history": "1d"},
        }
        advisor = Installation(tmp_path, policy)
        with advisor.daemon():
            yield advisor
    kafka3.clear_quotas()


def test_a_cut_waits_through_a_rolling_restart_while_raises_go_ahead(advisor, kafka3):
    cut = advisor.proposal(tenant="idler", is_cut=True)["id"]
    assert advisor.status()["recovering_until"] is None

    for broker in kafka3.ids:
        with stopped(kafka3, broker):
            if broker == 1:
                advisor.wait_until(lambda: advisor.status()["recovering_until"], "the daemon to notice")
                advisor.succeeds("approve", cut)
            user = f"growing-{broker}"
            advisor.succeeds("approve", advisor.proposal(tenant=user, is_cut=False)["id"])
            advisor.proposal(tenant=user, state="applied")
            assert advisor.journal(kind="written", tenant="idler") == []

    quotas = kafka3.quotas()
    assert quotas[(("user", "idler"),)] == LOOSE
    assert [quotas[(("user", f"growing-{broker}"),)] for broker in kafka3.ids] == 3 * [{"producer_byte_rate": 10 * MB}]
    assert advisor.proposal(id=cut)["state"] == "approved"
    assert "recovery is never throttled" in advisor.succeeds("proposals", cut)
    (recovery,) = advisor.journal(kind="recovery")
    assert recovery["text"].startswith("The cluster is recovering")
    assert advisor.journal(kind="drift") == []
    assert "Traceback" not in advisor.log


@contextmanager
def stopped(kafka, broker):
    """As in a rolling restart, it is back in sync before the next one goes."""
    kafka.stop(broker)
    try:
        yield
    finally:
        kafka.start(broker)
        wait_until(lambda: in_sync(kafka), "the replicas to catch up", timeout=300)


def in_sync(kafka):
    topics = kafka.admin.list_topics(timeout=60).topics.values()
    return all(len(p.isrs) == len(p.replicas) for topic in topics for p in topic.partitions.values())
