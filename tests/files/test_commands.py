"""`import`, and what `usage` shows."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from advisor.domain.clock import DAY, HOUR
from advisor.domain.history import STEP, History, Usage, unattributed
from advisor.domain.quota import Resource
from advisor.store.database import Store
from advisor.store.history import StoredHistory
from tests.support.commands import cli
from tests.support.history_files import IN, PLAIN, T, confluent, iso, plain, rates, save, usage

DATABASE = Path("quota-advisor.db")
START = datetime.fromtimestamp(T, UTC)


def dump():
    with closing(sqlite3.connect(DATABASE)) as connection:
        return list(connection.iterdump())


@pytest.fixture
def full_disk(monkeypatch):
    """Once called, each write fails after it has changed the database."""
    write = StoredHistory.write

    def write_and_fail(self, history):
        write(self, history)
        raise sqlite3.OperationalError("database or disk is full")

    return lambda: monkeypatch.setattr(StoredHistory, "write", write_and_fail)


def test_importing_twice_changes_nothing():
    files = save(PLAIN, plain([1, 2, 3], step=3600))
    assert "Imported ingress of 1 tenant from 2025-03-03 09:00 to 2025-03-03 09:10 UTC" in cli("import", *files).out
    before = dump()
    assert cli("import", *files).status == 0
    assert dump() == before
    assert cli("usage", "007", "--format", "csv").out == PLAIN


def test_a_failed_write_leaves_no_new_database(folder, full_disk):
    full_disk()
    assert "disk is full" in cli("import", *save(PLAIN)).status
    assert [path.name for path in folder.iterdir()] == ["h0"]


def test_a_failed_write_leaves_an_old_database_as_it_was(full_disk):
    cli("import", *save(PLAIN))
    before = dump()
    full_disk()
    assert "disk is full" in cli("import", *save(plain([5, 6]))).status
    assert dump() == before


def test_a_bad_file_is_refused_without_waiting_for_a_daemon_that_is_writing():
    with closing(Store.open(DATABASE, create=True)) as daemon, daemon.transaction():
        assert "'lots'" in cli("import", *save(PLAIN, plain(["lots"]))).err


def test_dates_in_the_future_do_not_push_out_true_history():
    cli("import", *save(PLAIN))
    assert "2125-03-03, which is in the future" in cli("import", *save(PLAIN.replace("2025", "2125"))).err
    assert cli("usage", "--format", "csv").out == PLAIN


def test_days_imported_beside_minutes_are_still_known_as_days():
    cli("import", *save(plain([50, 60], step=86400), plain([1, 2])))
    with closing(Store.open(DATABASE)) as store:
        history = store.history.read(START, START + HOUR)
    assert history.coarsest == DAY
    assert history.usage[Resource.INGRESS].mean[0, :3].tolist() == [1, 2, 50]


def test_a_display_name_is_imported_and_shown():
    cli("import", *save(json.dumps(confluent([3e5, 6e5], principal_id="sa-1", principal_name="orders"))), *IN)
    assert cli("usage").out.splitlines()[-1].split()[:7] == ["orders", "(sa-1)", "ingress", "1.5", "kB/s", "2", "kB/s"]


def test_unattributed_traffic_is_shown_unless_tenants_are_named():
    used = {Resource.INGRESS: Usage.of(np.float32([[10, 30]]), np.array([[False, True]]))}
    with closing(Store.open(DATABASE, create=True)) as store:
        store.history.write(History(START, STEP, 2, ("a",), used, {unattributed(Resource.INGRESS): np.float32([4, 6])}))
    assert [" ".join(line.split()) for line in cli("usage").out.splitlines()[3:]] == [
        "a ingress 20 B/s 30 B/s 5 minutes 100%",
        "(unattributed) ingress 5 B/s 6 B/s unknown 100%",
    ]
    assert [row["principal"] for row in cli("usage", "--format", "json").json["usage"]] == ["a", None]
    assert "unattributed" not in cli("usage", "a").out


def test_a_policy_sets_the_zone_that_is_shown_but_not_that_of_a_file():
    Path("policy.yaml").write_text(
        "cluster: {name: c}\ntimezone: Asia/Tokyo\ntiers: {t: {ingress: 1 MB/s, egress: 1 MB/s}}"
    )
    assert "from 2025-03-03 18:00 to 2025-03-03 18:10 Asia/Tokyo" in usage(PLAIN, form="table").out
    assert usage(PLAIN).out == PLAIN
    assert "--timezone" in usage(PLAIN.replace("Z", ""), form="table").err


def test_last_keeps_the_newest_steps():
    assert rates(usage(plain([1, 2, 3]), options=["--last", "10m"])) == [2, 3]


def test_a_formula_stays_text_and_reads_back():
    printed = usage(plain([1], tenant="=1+1")).out
    assert printed.endswith(f"{iso(0)},'=1+1,1\n")
    assert usage(printed, options=["=1+1"]).out == printed
