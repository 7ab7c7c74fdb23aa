"""Damage inside rows, which SQLite's own check does not see."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from advisor.daemon.troubles import Troubles
from advisor.domain.history import STEP, History, Usage
from advisor.domain.quota import Resource
from advisor.store import backup
from advisor.store.database import Store
from advisor.store.integrity import verify
from advisor.store.version import FORMAT_VERSION
from tests.operations.test_backup import scribble
from tests.support.commands import cli
from tests.support.rig import START

POLICY = "cluster: {name: test}\ntiers: {gold: {ingress: 64 MB/s, egress: 192 MB/s}}"
ADVICE = "go back to a backup with `quota-advisor restore FILE`"


@pytest.fixture(autouse=True)
def installed(saved, monkeypatch):
    Path("policy.yaml").write_text(POLICY)
    monkeypatch.setenv("QUOTA_ADVISOR_DATABASE", str(saved))


def spoil(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def failure(*arguments):
    result = cli(*arguments)
    assert result.status
    return f"{result.status} {result.out} {result.err}"


def test_a_sound_database_passes():
    assert cli("check").status == 0


@pytest.mark.parametrize(
    ("statement", "command"),
    [
        ("UPDATE journal SET body = substr(body, 2) WHERE id = (SELECT max(id) FROM journal)", "audit"),
        ("UPDATE journal SET body = CAST('{}' AS BLOB)", "audit"),
        ("UPDATE proposals SET body = x'ff'", "proposals"),
        ("UPDATE facts SET value = CAST('7' AS BLOB) WHERE key = 'heartbeat'", "status"),
        ("UPDATE facts SET value = CAST('{}' AS BLOB) WHERE key = 'plan'", None),
        ("UPDATE facts SET value = x'00' WHERE key = 'collected until'", None),
        ("UPDATE advice SET body = x''", None),
        ("UPDATE outbox SET body = x''", None),
        ("UPDATE quotas SET body = x''", None),
        ("UPDATE writes SET body = x''", None),
        ("UPDATE series SET name = CAST(x'ff' AS TEXT)", "plan"),
        ("UPDATE tiles SET mean = substr(mean, 2)", "plan"),
        ("UPDATE tiles SET mean = CAST(x'dededede' || substr(mean, 5) AS BLOB)", "plan"),
        ("UPDATE tiles SET members = CAST(x'f0' || substr(members, 2) AS BLOB)", "plan"),
        ("UPDATE tiles SET metric = 'ingrass' WHERE metric = 'ingress'", "plan"),
        ("ALTER TABLE journal RENAME COLUMN body TO bodx", "audit"),
    ],
)
def test_damage_is_found_and_every_command_points_to_restore(saved, statement, command):
    spoil(saved, statement)
    assert ADVICE in failure("check")
    assert ADVICE in failure("backup", "copy.db")
    assert "saved.db is damaged" in failure("restore", saved, "--database", "new.db")
    assert [path.name for path in Path().glob("*.db")] == ["saved.db"]
    assert command is None or ADVICE in failure(command)


def test_a_damaged_page_is_told_the_same_way(saved):
    scribble(saved)
    assert ADVICE in failure("check")
    assert ADVICE in failure("plan")
    troubles = Troubles()
    with closing(Store.open(saved)) as store, troubles.caught("history"):
        store.history.read(*store.history.extent())
    assert ADVICE in troubles.current()["history"]


def test_a_backup_in_an_older_format_is_verified_too(saved, monkeypatch):
    monkeypatch.setattr(backup, "FORMAT_VERSION", FORMAT_VERSION + 1)
    assert cli("backup", "sound.db").status == 0
    spoil(saved, "UPDATE journal SET body = x''")
    assert ADVICE in failure("backup", "copy.db")


def test_impossible_traffic_from_a_source_is_stored_as_unknown():
    usage = Usage.of(np.array([[-1, np.inf, 5]], np.float32))
    with closing(Store.open(Path("new.db"), create=True)) as store:
        store.history.write(History(START, STEP, 3, ("etl",), {Resource.INGRESS: usage}))
        verify(store)
        stored = store.history.read(START, START + 3 * STEP).usage[Resource.INGRESS]
    np.testing.assert_equal(stored.mean, [[np.nan, np.nan, 5]])
