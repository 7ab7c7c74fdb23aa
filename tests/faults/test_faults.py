"""Each fault gives no wrong cut, a clear report, and recovery with no help."""

import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from advisor.changes import decisions
from advisor.changes.decisions import Refused
from advisor.changes.lock import command_lock, daemon_is_running, daemon_lock
from advisor.domain.clock import DAY, HOUR, MINUTE, SECOND, WEEK
from advisor.domain.errors import AdvisorError
from advisor.domain.history import Signal
from advisor.domain.journal import Happening
from advisor.domain.plan import Role
from advisor.domain.platform import Health
from advisor.domain.proposal import Origin, State
from advisor.domain.quota import NO_QUOTA
from advisor.reports.status import describe_status, read_status
from advisor.store.database import Store
from tests.support.bench import BRONZE, GOLD, SILVER, Bench, cap, megabytes

pytestmark = pytest.mark.faults

WELL, ILL = Health(1), Health(1, "broker 2 is missing", lacks_brokers=True)
ONE_STEP_ABOVE = megabytes(30, 90)  # silver


def status(bench):
    return "\n".join(describe_status(read_status(bench.store, True, bench.now), bench.now))


def test_a_lost_broker_stops_every_cut_for_an_hour_and_no_raise(tmp_path):
    bench = Bench(tmp_path, existing={"search": BRONZE})
    bench.wish("etl", cap("etl", 4))
    bench.run()
    bench.simulated.condition, lost = ILL, bench.now
    bench.clock.sleep(MINUTE)
    bench.wish("emails", "bronze")
    bench.send("search", 9)
    assert "recovering" in bench.run(9 * MINUTE).sentence
    bench.simulated.condition = WELL
    bench.skip(59 * MINUTE)
    assert bench.simulated.quotas() == {"etl": megabytes(1330), "search": megabytes(16, 12)}
    assert "quotas are only raised" in status(bench)
    assert bench.store.history.read(lost, bench.now - 5 * MINUTE).signals[Signal.RECOVERING].all()
    bench.run(3 * MINUTE)
    assert (bench.raw("etl"), bench.raw("emails")) == (megabytes(4), BRONZE)


def test_a_rolling_restart_is_one_recovery_in_which_nobody_is_blamed(tmp_path):
    bench = Bench(tmp_path)
    for _ in range(3):
        bench.simulated.condition = ILL
        bench.run(3 * MINUTE)
        bench.simulated.condition = WELL
        bench.send("checkout", 200)  # catching up
        bench.run(5 * MINUTE)
        bench.send("checkout", 10)
    (entry,) = bench.journal()
    assert (entry.kind, "broker 2 is missing" in entry.text) == (Happening.RECOVERY, True)
    assert "recovering" not in bench.skip(HOUR).sentence


def after_an_outage(folder, rate):
    bench = Bench(folder, before=3 * DAY)
    bench.send("checkout", 0)
    bench.skip(3 * HOUR)
    bench.send("checkout", rate)
    return bench


def test_a_service_that_fills_the_cluster_catching_up_is_not_capped_without_a_person(tmp_path):
    bench = after_an_outage(tmp_path, 200)
    bench.run(10 * MINUTE)
    assert "draining a backlog" in bench.pending("checkout").note
    bench.send("checkout", 10)
    bench.run(13 * MINUTE)  # an episode is over after ten calm intervals
    assert (bench.last("checkout").state, bench.cluster.landed) == (State.SUPERSEDED, [])


def test_the_step_that_is_not_stored_yet_is_no_outage(tmp_path):
    bench = Bench(tmp_path, before=5 * DAY)
    bench.send("checkout", 0)
    bench.skip(10 * MINUTE)  # the longest gap that leaves no backlog
    bench.send("checkout", 200)
    bench.run(3 * MINUTE)
    assert bench.last("checkout").approvers == ("advisor",)


def test_a_planned_cut_waits_while_a_service_is_catching_up(tmp_path):
    bench = after_an_outage(tmp_path, 40)
    bench.skip(10 * MINUTE)
    bench.wish("checkout", "silver")
    bench.run()
    assert "draining a backlog" in bench.pending("checkout").note
    bench.send("checkout", 10)
    bench.skip(HOUR)
    bench.settle()
    assert bench.raw("checkout") == SILVER


def test_a_cut_goes_ahead_after_a_moment_without_an_answer(tmp_path):
    bench = Bench(tmp_path, existing={"search": ONE_STEP_ABOVE})
    bench.cluster.is_down = True
    bench.wish("search", "silver")
    assert bench.run(troubles_expected=True).troubles == ("Cluster: No broker answers.",)
    bench.cluster.is_down = False
    bench.skip(5 * SECOND)
    assert bench.raw("search") == SILVER


def test_a_cut_waits_out_the_recovery_from_a_whole_outage(tmp_path):
    bench = Bench(tmp_path)
    bench.cluster.is_down = True
    bench.wish("search", "silver")
    bench.run(3 * MINUTE, troubles_expected=True)
    bench.cluster.is_down = False
    bench.skip(5 * SECOND)
    bench.run(55 * MINUTE)
    assert bench.raw("search") == NO_QUOTA
    bench.run(10 * MINUTE)
    assert bench.raw("search") == SILVER


@pytest.mark.parametrize(("when", "unwritten"), [("after", 0), ("before", 1)])
def test_a_write_that_times_out_lands_exactly_once(tmp_path, when, unwritten):
    bench = Bench(tmp_path, existing={"search": ONE_STEP_ABOVE})
    bench.cluster.times_out = when
    bench.wish("search", "silver")
    bench.run(troubles_expected=True)
    assert "The write timed out" in status(bench)
    assert "1 write, not yet read back" in status(bench)
    for _ in range(8):
        bench.skip(5 * SECOND)
    assert (bench.ingress_writes("search"), bench.last("search").state) == ([16], State.APPLIED)
    assert len(bench.journal(Happening.NOT_WRITTEN)) == unwritten
    assert bench.journal_agrees()


def test_a_write_that_lands_late_is_still_ours(tmp_path):
    bench = Bench(tmp_path, existing={"search": ONE_STEP_ABOVE})
    bench.cluster.times_out = "before"
    number = bench.grant("search", "silver")
    bench.run(troubles_expected=True)
    bench.skip(10 * SECOND)
    bench.cluster.write({"search": SILVER})
    bench.run(MINUTE)
    assert (bench.state(number), bench.journal(Happening.DRIFT)) == (State.APPLIED, [])
    assert bench.journal_agrees()


def test_half_a_batch_refused(tmp_path):
    bench = Bench(tmp_path)
    bench.cluster.refuses = {"search", "checkout"}
    for tenant in ("search", "emails", "checkout", "etl"):
        bench.wish(tenant, "gold")
    bench.run(2 * MINUTE)
    assert bench.simulated.quotas() == {"emails": GOLD, "etl": GOLD}
    assert [p.note for p in bench.proposals(None, State.FAILED)] == ["The cluster refused: not allowed"] * 2
    bench.cluster.refuses = set()
    bench.skip(DAY)
    assert len(bench.simulated.quotas()) == 4
    assert bench.journal_agrees()


def test_a_refused_rollback_is_tried_again(tmp_path):
    bench = Bench(tmp_path)
    number = bench.grant("search", "silver")
    bench.run()
    bench.cluster.refuses = {"search"}
    bench.decide(decisions.roll_back, number)
    bench.run(3 * MINUTE)
    assert len(bench.journal(Happening.NOT_WRITTEN)) == 1
    bench.cluster.refuses = set()
    bench.run(3 * MINUTE)
    assert (bench.raw("search"), bench.state(number)) == (NO_QUOTA, State.ROLLED_BACK)


@pytest.mark.parametrize("reads", [1, 3, 8])
def test_a_stale_read_back_is_neither_drift_nor_a_reason_to_write_again(tmp_path, reads):
    bench = Bench(tmp_path, existing={"search": ONE_STEP_ABOVE})
    bench.cluster.stale_reads = reads
    number = bench.grant("search", "silver")
    for _ in range(10):
        bench.skip(2 * SECOND)
    assert (bench.state(number), bench.ingress_writes("search")) == (State.APPLIED, [16])
    assert bench.journal(Happening.DRIFT, Happening.NOT_WRITTEN) == []


def test_a_lagging_broker_that_answers_after_the_read_back_is_not_drift(tmp_path):
    bench = Bench(tmp_path, existing={"search": ONE_STEP_ABOVE})
    number = bench.grant("search", "silver")
    bench.run()
    bench.simulated.write({"search": ONE_STEP_ABOVE})
    bench.cycle.executor.run(bench.policy, None, "daemon")
    bench.simulated.write({"search": SILVER})
    bench.run(2 * MINUTE)
    assert (bench.state(number), bench.ingress_writes("search")) == (State.APPLIED, [16])


@pytest.mark.parametrize("fault", ["down", "empty", "partial"])
def test_no_cut_starts_or_goes_on_without_whole_metrics(tmp_path, fault):
    bench = Bench(tmp_path, existing={"emails": BRONZE})
    bench.wish("etl", cap("etl", 4), role=Role.JOB)
    bench.run()
    bench.source.fault = fault
    bench.send("checkout", 300)
    bench.wish("search", "silver")
    bench.wish("emails", "silver")
    bench.run(10 * MINUTE, troubles_expected=fault == "down")
    assert bench.simulated.quotas() == {"etl": megabytes(1330), "emails": SILVER}
    assert "missing, stale or partial" in bench.last("etl").note == bench.pending("search").note
    assert "No fresh usage" in status(bench)
    bench.source.fault = None
    bench.send("checkout", 10)
    bench.run(4 * MINUTE)
    assert (bench.raw("etl"), bench.raw("search")) == (megabytes(4), SILVER)


@contextmanager
def full_disk():
    """The kernel refuses this process every write to a file. Python ignores the signal that comes with it."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_with_a_full_disk_nothing_is_written_that_cannot_be_recorded(tmp_path):
    bench = Bench(tmp_path, existing={"search": ONE_STEP_ABOVE})
    number = bench.grant("search", "silver")
    with full_disk():
        troubles = bench.run(6 * MINUTE, troubles_expected=True).troubles
    assert any("The database failed" in trouble for trouble in troubles)
    assert bench.cluster.landed == []
    bench.skip(MINUTE, troubles_expected=True)
    assert bench.skip(MINUTE).troubles == ()
    assert bench.state(number) is State.APPLIED
    assert bench.journal_agrees()


def test_a_disk_that_fills_between_the_write_and_its_record(tmp_path):
    bench, disk = Bench(tmp_path, existing={"search": ONE_STEP_ABOVE}), full_disk()
    number = bench.grant("search", "silver")
    bench.cluster.on_write = lambda quotas: disk.__enter__()
    try:
        bench.run(3 * MINUTE, troubles_expected=True)
    finally:
        disk.__exit__(None, None, None)
    assert (bench.raw("search"), bench.state(number)) == (SILVER, State.APPROVED)
    bench.skip(MINUTE, troubles_expected=True)
    assert bench.state(number) is State.APPLIED
    assert bench.journal_agrees()
    assert bench.store.connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def with_own_clock(bench):
    """The daemon gets a clock that can be wrong while the cluster's is right."""
    true = bench.clock

    class Wrong:
        by = 0 * SECOND
        sleep = staticmethod(true.sleep)

        def now(self):
            return true.now() + self.by

    bench.clock = Wrong()
    bench.restart()
    bench.run()
    return bench.clock


def test_a_clock_that_jumps_ahead_cuts_nothing_and_leaves_nothing_stuck(tmp_path):
    bench = Bench(
        tmp_path, more="guardrails: {max_changes_per_hour: 1}", existing={"etl": megabytes(40)}, after=5 * WEEK
    )
    clock, kept = with_own_clock(bench), bench.store.history.extent()
    clock.by = 30 * DAY
    bench.wish("search", "silver")
    bench.wish("etl", cap("etl", 200))
    assert "No fresh usage" in bench.run(5 * MINUTE).sentence
    assert bench.simulated.quotas() == {"etl": megabytes(200)}
    clock.by = 0 * SECOND
    bench.run(2 * MINUTE)
    assert bench.raw("search") == SILVER
    bench.send("etl", 300)
    bench.run(4 * MINUTE)
    assert (bench.last("etl").origin, bench.raw("etl")) == (Origin.EPISODE, megabytes(75))
    assert bench.store.history.extent() == (kept[0], kept[1] + 10 * MINUTE)


def test_a_clock_that_is_set_back_keeps_order_steps_and_expiry(tmp_path):
    bench = Bench(tmp_path, before=DAY)
    clock = with_own_clock(bench)
    bench.grant("search", "gold")
    bench.grant("etl", "bronze")
    override = bench.override("emails", "gold", 10 * MINUTE)
    bench.run()
    clock.by = -5 * HOUR
    bench.grant("search", "silver")
    bench.run()
    assert bench.ingress_writes("etl") == [1330]
    bench.run(11 * MINUTE)
    assert bench.simulated.quotas() == {"search": SILVER, "etl": BRONZE}
    assert bench.state(override) is State.ENDED


def test_a_second_daemon_is_refused_and_a_command_leaves_the_writing_to_the_first(tmp_path):
    database = tmp_path / "state.db"
    with daemon_lock(database):
        with pytest.raises(AdvisorError, match="Another daemon is already running"), daemon_lock(database):
            pass
        with command_lock(database) as is_ours:
            assert not is_ours
    assert not daemon_is_running(database)


def test_a_daemon_that_starts_waits_for_a_command_that_is_writing(tmp_path):
    database, running = tmp_path / "state.db", threading.Event()

    def daemon():
        with daemon_lock(database):
            running.set()

    with ThreadPoolExecutor() as pool:
        with command_lock(database) as is_ours:
            pool.submit(daemon)
            assert is_ours
            assert not running.wait(0.2)
        assert running.wait(60)


def test_a_rollback_that_comes_while_the_write_is_on_its_way(tmp_path):
    bench = Bench(tmp_path, existing={"search": ONE_STEP_ABOVE})
    number = bench.grant("search", "silver")

    def roll_back(quotas):
        bench.cluster.on_write = lambda quotas: None
        with closing(Store.open(bench.path)) as theirs:
            decisions.roll_back(theirs, number, "ann", bench.now)

    bench.cluster.on_write = roll_back
    bench.run(MINUTE)
    assert (bench.ingress_writes("search"), bench.state(number)) == ([16, 30], State.ROLLED_BACK)
    assert bench.journal_agrees()


def test_of_commands_that_race_each_other_and_the_daemon_one_wins(tmp_path):
    bench = Bench(tmp_path, "approve", existing={"search": ONE_STEP_ABOVE})
    bench.wish("search", "silver")
    bench.run()
    number, now, ready = bench.pending("search").id, bench.now, threading.Barrier(6)

    def approve(actor):
        with closing(Store.open(bench.path)) as store:
            ready.wait()
            return decisions.approve(store, number, actor, now)

    with ThreadPoolExecutor(6) as pool:
        tries = [pool.submit(approve, f"person {n}") for n in range(6)]
        while not all(one.done() for one in tries):
            bench.cycle.act(bench.policy)
    bench.run()
    assert sum(isinstance(one.exception(), Refused) for one in tries) == 5
    assert (bench.ingress_writes("search"), len(bench.journal(State.APPROVED))) == ([16], 1)
