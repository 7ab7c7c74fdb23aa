"""A database of each format that was ever released must open whole."""

import lzma
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from advisor.domain.clock import DAY
from advisor.domain.journal import Happening
from advisor.domain.proposal import State
from advisor.domain.quota import Resource
from advisor.domain.units import MB
from advisor.store.database import Store
from advisor.store.facts import CLUSTER_NAME, HEALTH, HEARTBEAT, PAUSE
from advisor.store.outbox import Kind, Outbox
from advisor.store.version import FORMAT_VERSION
from tests.operations.make_database import sample
from tests.support.commands import cli
from tests.support.rig import START, Rig, policy

TENANTS = ["checkout", "emails", "etl", "search"]


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def store(request, folder):
    path = folder / "quota-advisor.db"
    path.write_bytes(lzma.decompress(sample(request.param).read_bytes()))
    with closing(Store.open(path)) as store:
        yield store


def test_its_tables_become_those_of_a_new_database(store, folder):
    query = "SELECT name, sql FROM sqlite_schema ORDER BY name"
    with closing(Store.open(folder / "new.db", create=True)) as new:
        assert store.connection.execute(query).fetchall() == new.connection.execute(query).fetchall()
    assert store.connection.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)


def test_history_and_plan_are_whole(store):
    history = store.history.read(*store.history.extent())
    ingress = history.usage[Resource.INGRESS].mean
    assert (history.start, history.tenants) == (START, tuple(TENANTS))
    assert history.end - history.start > 10 * DAY
    assert not np.isnan(ingress).any()
    assert ingress[history.rows["search"]].max() == pytest.approx(6 * MB, rel=0.3)
    assert sorted(store.plans.latest().advice) == sorted(store.quotas.shares()) == TENANTS


def test_decisions_and_messages_are_whole(store):
    proposals = store.proposals.find()
    assert {(proposal.tenant, proposal.state) for proposal in proposals} >= {
        ("etl", State.VERIFIED),
        ("search", State.ROLLED_BACK),
        ("emails", State.REJECTED),
        ("emails", State.APPLIED),
        ("checkout", State.PENDING),
    }
    entries = store.journal.find()
    assert Counter(entry.kind for entry in entries) == store.journal.counts()
    written = {entry.tenant: entry.after for entry in entries if entry.kind is Happening.WRITTEN}
    assert store.quotas.seen() == {tenant: written[tenant] for tenant in ("etl", "emails")}
    assert store.quotas.last_write("etl").after == written["etl"]
    assert (store.facts.get(CLUSTER_NAME), store.facts.get(PAUSE).why) == ("test", "A migration.")
    assert (store.facts.get(HEARTBEAT).mode, store.facts.get(HEALTH).brokers) == ("approve", 3)
    outbox = Outbox(store.connection)
    assert outbox.get(1).ts
    assert outbox.get(1) in outbox.showing([proposals[0].id])
    assert [message.kind for message in outbox.due(START + 365 * DAY)] == [Kind.REMINDER]


def test_the_daemon_carries_on_from_it(store, folder):
    rig = Rig(folder, policy("approve"), before=store.facts.get(HEARTBEAT).at - START, brokers=3)
    rig.simulated.write(store.quotas.seen())
    assert rig.run().sentence.startswith("Paused. 4 tenants")
    assert rig.journal(Happening.DRIFT) == []


def test_impossible_traffic_in_format_1_becomes_missing_and_is_no_damage(folder):
    path = folder / "quota-advisor.db"
    path.write_bytes(lzma.decompress(sample(1).read_bytes()))
    with closing(sqlite3.connect(path)) as old, old:
        row, blob = old.execute("SELECT rowid, mean FROM tiles WHERE metric = 'ingress' ORDER BY step").fetchone()
        spoilt = np.array([-1, np.inf], "<f4").tobytes() + blob[8:]
        old.execute("UPDATE tiles SET mean = ? WHERE rowid = ?", (spoilt, row))
    with closing(Store.open(path)) as store:
        assert np.isnan(store.history.read(*store.history.extent()).usage[Resource.INGRESS].mean).sum() == 2
    assert cli("backup", "copy.db").status == 0
