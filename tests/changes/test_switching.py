"""Windows on the cluster: on time, whatever else is going on."""

from datetime import UTC, datetime

import pytest

from advisor.changes import decisions
from advisor.daemon.finishing import finish
from advisor.domain.clock import DAY, HOUR, MINUTE
from advisor.domain.plan import Role
from advisor.domain.platform import Health
from tests.support.bench import Bench, cap, megabytes
from tests.support.rig import START

BASE, RAISED = megabytes(10), megabytes(60)


def with_window(folder, **how):
    """A minute before it opens."""
    bench = Bench(folder, **how)
    bench.wish("etl", cap("etl", 10, raised=60), role=Role.JOB)
    bench.send("etl", 60)
    bench.run(3 * MINUTE)
    bench.skip(56 * MINUTE)
    assert bench.raw("etl") == BASE
    bench.cluster.landed.clear()
    return bench


def finish_as(bench, holder):
    finish(bench.cycle.executor, bench.cycle.watcher.collector, bench.policy, bench.clock, holder)


@pytest.mark.parametrize("hindrance", ["none", "paused", "no metrics", "frozen", "restarts"])
def test_a_window_opens_at_once_and_closes_in_steps(tmp_path, hindrance):
    bench = with_window(tmp_path, more="guardrails: {freeze: [{start: '01:30'}]}" * (hindrance == "frozen"))
    if hindrance == "paused":
        bench.decide(decisions.pause)
    bench.source.fault = "empty" if hindrance == "no metrics" else None
    for wait, rate in ((1, 60), (119, 60), (1, 25.4), (1, 10.8), (1, 10)):
        if hindrance == "restarts":
            bench.restart()
        bench.skip(wait * MINUTE)
        assert bench.raw("etl") == megabytes(rate)
    assert bench.ingress_writes("etl") == [60, 25.4, 10.8, 10]


def test_a_window_that_a_crash_left_open_is_closed_by_the_next_holder_of_the_lock(tmp_path):
    bench = with_window(tmp_path)
    bench.skip(MINUTE)
    bench.restart()
    bench.clock.sleep(9 * HOUR)
    assert bench.raw("etl") == RAISED
    finish_as(bench, "command")
    assert bench.ingress_writes("etl") == [60, 25.4, 10.8, 10]


def test_a_clean_shutdown_closes_windows_and_the_next_start_opens_them(tmp_path):
    bench = with_window(tmp_path)
    bench.run(3 * MINUTE)
    finish_as(bench, "closing")
    assert bench.ingress_writes("etl") == [60, 25.4, 10.8, 10]
    bench.restart()
    bench.settle()
    assert bench.raw("etl") == RAISED


def test_a_shutdown_during_recovery_closes_windows_and_cuts_nothing_else(tmp_path):
    bench = with_window(tmp_path)
    bench.run(3 * MINUTE)
    bench.grant("checkout", "bronze")
    bench.run()
    bench.simulated.condition = Health(1, "3 partitions are catching up")
    finish_as(bench, "closing")
    assert (bench.raw("etl"), bench.ingress_writes("checkout")) == (BASE, [1330])


@pytest.mark.parametrize(
    ("mode", "more"),
    [
        ("approve", ""),
        ("auto", "tenants: [{match: etl, priority: critical, finish_by: '06:00', owner: U1}]"),
        ("auto", "guardrails: {two_approvers: cuts}"),
    ],
)
def test_a_policy_change_that_does_not_contradict_a_window_keeps_it(tmp_path, mode, more):
    bench = with_window(tmp_path)
    bench.edit_policy(mode, more)
    bench.run(5 * MINUTE)
    assert (bench.raw("etl"), len(bench.proposals())) == (RAISED, 1)


def test_going_from_approve_to_auto_keeps_approved_windows(tmp_path):
    bench = Bench(tmp_path, "approve")
    bench.wish("etl", cap("etl", 10, raised=60), role=Role.JOB)
    bench.run()
    bench.approve("etl")
    bench.settle()
    bench.edit_policy("auto")
    bench.skip(HOUR)
    assert (bench.raw("etl"), len(bench.proposals())) == (RAISED, 1)


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ("timezone: Asia/Tokyo", "time zone is now Asia/Tokyo"),
        ("tenants: [{match: etl, max_tier: silver}]", "max_tier"),
    ],
)
def test_a_policy_that_contradicts_a_window_ends_it_and_keeps_the_base(tmp_path, more, why):
    bench = with_window(tmp_path)
    bench.edit_policy("approve", more)
    bench.run(5 * MINUTE)
    assert (bench.cluster.landed, bench.raw("etl")) == ([], BASE)
    assert why in bench.proposals()[0].note


def test_a_window_follows_the_wall_clock_into_summer_time(tmp_path):
    saturday = datetime(2027, 3, 27, tzinfo=UTC)
    bench = Bench(tmp_path, more="timezone: Europe/Berlin", rates={"etl": 1}, before=saturday - START, after=2 * DAY)
    bench.wish("etl", cap("etl", 10, raised=60, hours=(4, 6)), role=Role.JOB)
    bench.settle()
    open_at = []
    for _ in range(36):
        bench.skip(HOUR - bench.now.minute * MINUTE)
        open_at += [(bench.now.day, bench.now.hour)] * (bench.raw("etl") == RAISED)
    assert open_at == [(27, 3), (27, 4), (28, 2), (28, 3)]
