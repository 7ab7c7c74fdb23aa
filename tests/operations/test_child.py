"""Work in a child process that does not end well."""

import json
import logging
import os
import signal
import time
import warnings
from contextlib import closing

import pytest

from advisor.daemon.logs import start_logging
from advisor.daemon.schedule import PlanSchedule
from advisor.domain.clock import MINUTE, SECOND
from advisor.domain.errors import AdvisorError
from advisor.planning import refresh
from advisor.planning.child import Child
from advisor.store.database import Store
from tests.support.programs import wait_until
from tests.support.rig import policy


def is_killed(store):
    os.kill(os.getpid(), signal.SIGKILL)


def is_terminated(store):
    os.kill(os.getpid(), signal.SIGTERM)


def exits(store):
    os._exit(3)


def runs_out(store):
    raise MemoryError


def cannot_write(store):
    store.connection.executescript("PRAGMA query_only = 1; DELETE FROM facts")


def crashes(store):
    warnings.warn("A library's remark.", stacklevel=1)
    return 1 / 0


def hangs(store, **_):
    time.sleep(600)


@pytest.mark.parametrize(
    ("work", "patience", "message"),
    [
        (is_killed, 2 * MINUTE, "SIGKILL, which usually means too little memory"),
        (runs_out, 2 * MINUTE, "ran out of memory"),
        (is_terminated, 2 * MINUTE, "signal 15"),
        (exits, 2 * MINUTE, "status 3"),
        (cannot_write, 2 * MINUTE, "The database failed: attempt to write"),
        (hangs, SECOND / 10, "was stopped"),
    ],
)
def test_it_is_one_message(saved, work, patience, message):
    with pytest.raises(AdvisorError, match=message) as raised:
        Child(saved, work).result(patience)
    assert ("memory" in str(raised.value)) == ("memory" in message)


def test_a_crash_is_named_and_its_traceback_goes_through_the_log(saved, capfd, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    start_logging(as_json=True, level=logging.NOTSET)
    with pytest.raises(AdvisorError, match=r"^Unexpected ZeroDivisionError; the log has the details\.$"):
        Child(saved, crashes).result(2 * MINUTE)
    (line,) = map(json.loads, capfd.readouterr().err.splitlines())
    assert "in crashes" in line["traceback"]


def test_a_plan_that_hangs_is_stopped_and_made_again(saved, monkeypatch):
    seconds, rules = [0.0], policy("approve")
    with closing(Store.open(saved)) as store:
        now = store.history.extent()[1] + 120 * MINUTE
        schedule = PlanSchedule(store, refresh.ChildPlanner(lambda: seconds[0]))
        with monkeypatch.context() as patch:
            patch.setattr(refresh, "refresh_plan", hangs)
            schedule.refresh(rules, now)
        seconds[0] = refresh.PLAN_LIMIT.total_seconds()
        assert schedule.planner.is_busy()
        seconds[0] += 1
        now += refresh.PLAN_LIMIT
        for _ in range(2):  # the first stops it, and the second begins another
            with pytest.raises(AdvisorError, match=r"The last plan failed: It took over 30 ?m"):
                schedule.refresh(rules, now)
        wait_until(lambda: not schedule.planner.is_busy(), "the second plan")
        schedule.refresh(rules, now)
    assert schedule.latest.made_at == now
