"""Troubles that the daemon cannot record."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from advisor.changes.lock import daemon_lock, daemon_started_at
from advisor.daemon.heartbeat import beat
from advisor.daemon.troubles import Troubles
from advisor.domain.clock import MINUTE
from advisor.domain.journal import Heartbeat
from advisor.reports.status import describe_status, read_status
from advisor.store.database import Store
from advisor.store.facts import HEARTBEAT
from tests.support.commands import cli
from tests.support.rig import START, policy


def test_a_full_disk_is_shown(saved, monkeypatch):
    assert cli("status", "--database", saved, "--format", "json").json["troubles"] == []
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=10**9, free=4096))
    assert "Trouble:     The database's disk is full" in cli("status", "--database", saved).out
    assert "disk is full" in cli("status", "--database", saved, "--format", "json").json["troubles"][0]
    Path("policy.yaml").write_text("cluster: {name: test}\ntiers: {gold: {ingress: 2 MB/s, egress: 2 MB/s}}")
    assert "disk is full" in cli("check", "--database", saved).out


@pytest.mark.parametrize(
    ("last_cycle", "now", "is_running", "is_stalled"),  # in minutes since the daemon started
    [
        (60, 70, True, False),
        (60, 76, True, True),
        (60, 76, False, False),
        (-600, 1, True, False),
        (-600, 16, True, True),
        (None, 16, True, True),
    ],
)
def test_a_daemon_that_records_no_cycle_is_shown(saved, last_cycle, now, is_running, is_stalled):
    with daemon_lock(saved), closing(Store.open(saved)) as store:
        started = daemon_started_at(saved)
        store.facts.set(HEARTBEAT, last_cycle and Heartbeat(started + last_cycle * MINUTE, "Fine.", "auto", "advisor"))
        now = started + now * MINUTE
        lines = describe_status(read_status(store, is_running, now), now)
    assert any("has recorded no cycle for 16" in line for line in lines) == is_stalled


def test_a_restart_is_not_taken_for_silence(saved):
    with daemon_lock(saved), closing(Store.open(saved)) as store:
        store.facts.set(HEARTBEAT, None)
        os.utime(f"{saved}-daemon.lock", (0, 0))
        assert "recorded no cycle" in cli("status", "--database", saved).out
    with daemon_lock(saved):
        assert "recorded no cycle" not in cli("status", "--database", saved).out


def test_a_heartbeat_that_cannot_be_stored_reaches_the_log(saved, caplog):
    troubles = Troubles()
    with closing(Store.open(saved)) as store:
        store.connection.execute("PRAGMA query_only = 1")
        beat(store, policy("advise"), None, troubles, START)
        troubles.set("database", None)  # as the main thread does whenever it had nothing to write
        beat(store, policy("advise"), None, troubles, START)
    assert "The database failed" in caplog.text


def test_status_imports_nothing_heavy(saved):
    command = [sys.executable, "-X", "importtime", "-m", "advisor", "status", "--database", saved]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert not {"numpy", "pandas", "requests", "sqlite_utils"} & set(imports)
