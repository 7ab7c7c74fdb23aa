import pytest

from advisor.changes import decisions
from advisor.domain.clock import HOUR, MINUTE
from advisor.domain.journal import Happening
from advisor.domain.plan import Role
from advisor.domain.proposal import Origin, State
from advisor.domain.quota import NO_QUOTA
from tests.support.bench import BRONZE, RATES, Bench, cap, megabytes


def test_a_flood_is_capped_within_three_intervals_and_freed_afterwards(tmp_path):
    bench = Bench(tmp_path)
    bench.send("etl", 400)
    bench.run(3 * MINUTE)
    assert bench.simulated.quotas() == {"etl": megabytes(77)}  # 93% of capacity, less what the starved others need
    bench.run(70 * MINUTE)
    assert bench.ingress_goals("etl") == [77]
    bench.send("etl", 30)
    bench.run(4 * MINUTE)
    assert (bench.raw("etl"), bench.last("etl").note) == (NO_QUOTA, "It is no longer needed.")
    told = bench.journal(Happening.EPISODE, Happening.EPISODE_OVER)
    assert [(entry.kind, entry.tenant) for entry in told] == [
        (Happening.EPISODE, "etl"),
        (Happening.EPISODE_OVER, None),
    ]


def test_a_cap_binds_on_a_newcomer_whose_spread_over_the_brokers_has_not_settled(tmp_path):
    bench = Bench(tmp_path, brokers=3)
    bench.send("etl", 400)
    bench.run(5 * MINUTE)
    assert bench.ingress_goals("etl") == [pytest.approx(77 / 3, rel=0.01)]


def test_one_bad_reading_is_no_episode(tmp_path):
    bench = Bench(tmp_path)
    bench.send("etl", 400)
    bench.run(MINUTE)
    bench.send("etl", 30)
    bench.run(5 * MINUTE)
    assert bench.journal() == []


def test_nobody_is_capped_when_everyone_is_at_their_usual_peak(tmp_path):
    bench = Bench(tmp_path, rates={"large": 70, "small": 35})
    bench.run(5 * MINUTE)
    assert "No tenant stands out" in bench.journal(Happening.EPISODE)[0].text
    assert bench.proposals() == []


def test_in_approve_mode_a_cap_is_proposed_and_withdrawn(tmp_path):
    bench = Bench(tmp_path, "approve")
    bench.send("etl", 400)
    bench.run(5 * MINUTE)
    assert bench.pending("etl").origin is Origin.EPISODE
    bench.send("etl", 30)
    bench.run(2 * MINUTE)
    assert bench.last("etl").state is State.PENDING  # it may be only a lull
    bench.run(10 * MINUTE)
    assert (bench.last("etl").state, bench.cluster.landed) == (State.SUPERSEDED, [])


def test_a_cap_ends_on_time_when_paused(tmp_path):
    bench = Bench(tmp_path)
    bench.send("etl", 400)
    bench.run(4 * MINUTE)
    bench.decide(decisions.pause)
    bench.skip(40 * MINUTE)
    bench.skip(20 * MINUTE)
    assert bench.ingress_goals("etl") == [77, None]


def test_a_live_cap_does_not_keep_a_window_open(tmp_path):
    bench = Bench(tmp_path)
    bench.wish("etl", cap("etl", 40, raised=200, hours=(1, 2)), role=Role.JOB)
    bench.settle()
    bench.skip(50 * MINUTE)
    bench.send("etl", 400)
    bench.run(11 * MINUTE)
    assert bench.ingress_goals("etl") == [200, 75, 40]


def test_a_throttled_service_is_raised_through_freeze_cooldown_and_budget(tmp_path):
    bench = Bench(tmp_path, more="guardrails: {max_changes_per_hour: 1, freeze: [{start: '01:01', end: '09:00'}]}")
    bench.wish("search", "bronze")
    bench.run(5 * MINUTE)
    bench.send("search", 9)
    bench.run(3 * MINUTE)
    assert bench.raw("search") == megabytes(16, 12)
    bench.send("search", 1)
    bench.skip(24 * HOUR)
    bench.skip(MINUTE)
    assert bench.raw("search") == BRONZE


@pytest.mark.parametrize(("others", "role"), [(84, Role.SERVICE), (30, Role.JOB)])
def test_no_raise_without_room_or_for_a_job(tmp_path, others, role):
    bench = Bench(tmp_path, existing={"search": BRONZE}, rates=RATES | {"etl": others})
    bench.wish("search", "bronze", role=role)
    bench.send("etl", others)
    bench.send("search", 9)
    bench.run(5 * MINUTE)
    assert bench.proposals() == []


def test_a_planned_tier_is_raised_even_if_the_tenant_looks_like_a_job(tmp_path):
    bench = Bench(tmp_path)
    bench.wish("search", "bronze", role=Role.JOB)
    bench.run(3 * MINUTE)
    bench.send("search", 9)
    bench.run(3 * MINUTE)
    assert bench.ingress_goals("search") == [4, 16]


def test_no_raise_undoes_a_cap_that_protects_others(tmp_path):
    bench = Bench(tmp_path)
    bench.wish("etl", cap("etl", 20), victims=("checkout",))
    bench.run(10 * MINUTE)
    assert bench.ingress_goals("etl") == [20]


def test_a_rollback_takes_away_the_raise_that_rested_on_it(tmp_path):
    bench = Bench(tmp_path)
    number = bench.grant("search", "bronze")
    bench.send("search", 9)
    bench.run(5 * MINUTE)
    assert bench.last("search").origin is Origin.THROTTLING
    bench.decide(decisions.roll_back, number)
    bench.settle()
    assert bench.raw("search") == NO_QUOTA


def test_a_persons_override_is_neither_raised_nor_capped(tmp_path):
    bench = Bench(tmp_path)
    bench.override("checkout", "bronze")
    bench.run(10 * MINUTE)
    assert bench.raw("checkout") == BRONZE
