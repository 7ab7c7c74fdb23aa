from dataclasses import replace

import pytest

from advisor.changes import decisions
from advisor.domain.clock import DAY, HOUR, MINUTE
from advisor.domain.journal import Happening
from advisor.domain.plan import Episode, Replay, Role
from advisor.domain.platform import Health
from advisor.domain.proposal import State
from advisor.domain.quota import NO_QUOTA, Resource
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.store.facts import PAUSE
from tests.support.bench import BRONZE, Bench, cap
from tests.support.rig import START

HARMLESS = Replay(days=7, starved_before=0, starved_after=0)
NO_RAISES = "tenants: [{match: '*', max_tier: bronze}]"


def squeezed(folder, tenants=("search",), **how):
    """They are given bronze, and outgrow it at once."""
    bench = Bench(folder, rates=dict.fromkeys(("search", "a", "b", "c"), 3), **how)
    for tenant in tenants:
        bench.wish(tenant, "bronze", replay=HARMLESS)
    bench.settle()
    for tenant in tenants:
        bench.send(tenant, 9)
    return bench


def test_a_harmless_change_is_verified_after_a_day(tmp_path):
    bench = Bench(tmp_path)
    bench.wish("search", "silver", replay=HARMLESS)
    bench.settle()
    bench.skip(DAY)
    assert bench.last("search").state is State.APPLIED  # the settling time does not count
    bench.skip(5 * MINUTE)
    assert (bench.last("search").state, bench.last("search").note) == (State.VERIFIED, "The tenant was not throttled.")


@pytest.mark.parametrize(("tier", "state"), [("gold", State.VERIFIED), ("silver", State.UNVERIFIED)])
def test_a_default_is_judged_by_the_tenants_that_inherit_it(tmp_path, tier, state):
    bench = Bench(tmp_path, "approve")
    number = bench.grant(DEFAULT_TENANT, tier)
    bench.settle()
    bench.skip(DAY + 10 * MINUTE)
    assert bench.state(number) is state
    assert ("It throttled etl for" in bench.last(DEFAULT_TENANT).note) == (state is State.UNVERIFIED)


def test_a_harmful_change_is_rolled_back_and_not_proposed_again(tmp_path):
    bench = squeezed(tmp_path, more=NO_RAISES)
    bench.run(20 * MINUTE)
    assert bench.raw("search") == BRONZE
    bench.run(5 * MINUTE)
    assert bench.raw("search") == NO_QUOTA
    bench.skip(2 * DAY)
    (proposal,) = bench.proposals()
    assert proposal.state is State.ROLLED_BACK
    assert "throttled for 20 minutes in a day, where the replay predicted 0" in proposal.note


def test_a_raise_that_falls_short_does_not_hide_the_harm(tmp_path):
    bench = squeezed(tmp_path, more="tenants: [{match: '*', max_tier: silver}]")
    bench.send("search", 40)
    bench.run(25 * MINUTE)
    assert bench.ingress_goals("search") == [4, 16, None]


def test_throttling_that_the_replay_predicted_is_no_harm(tmp_path):
    bench = Bench(tmp_path)
    bench.wish("etl", cap("etl", 20), role=Role.JOB, replay=replace(HARMLESS, throttled_minutes=120))
    bench.settle()
    bench.skip(3 * HOUR)
    bench.send("etl", 0)
    bench.skip(DAY)
    assert bench.last("etl").state is State.VERIFIED


def test_throttling_under_an_override_is_not_held_against_the_change_beneath(tmp_path):
    bench = Bench(tmp_path)
    bench.wish("checkout", "silver", replay=HARMLESS)
    bench.settle()
    bench.override("checkout", "bronze")
    bench.run(3 * MINUTE)
    bench.skip(HOUR)
    bench.skip(DAY + HOUR)
    assert [proposal.state for proposal in bench.proposals()] == [State.VERIFIED, State.ENDED]


def test_throttling_during_recovery_is_not_held_against_a_change(tmp_path):
    bench = squeezed(tmp_path, more=NO_RAISES)
    bench.simulated.condition = Health(1, "broker 2 is missing")
    bench.run(40 * MINUTE)
    assert bench.last("search").state is State.APPLIED


def test_three_rollbacks_pause_auto_mode_until_someone_resumes(tmp_path):
    bench = squeezed(tmp_path, ("a", "b", "c"), more=NO_RAISES)
    assert bench.run(25 * MINUTE).sentence.startswith("Paused.")
    assert "after 3 rollbacks in a week" in bench.store.facts.get(PAUSE).why
    bench.wish("search", "bronze", replay=HARMLESS)
    bench.settle()
    assert bench.simulated.quotas() == {}
    bench.decide(decisions.resume)
    bench.send("search", 9)
    bench.run(30 * MINUTE)
    assert (bench.last("search").state, bench.store.facts.get(PAUSE)) == (State.ROLLED_BACK, None)


@pytest.mark.parametrize(("starved_after", "reports"), [(590, 1), (100, 0)])
def test_a_cap_that_helps_nobody_is_reported_and_kept(tmp_path, starved_after, reports):
    bench = Bench(tmp_path)
    nights = ((START, 600), (START + DAY, starved_after))
    episodes = tuple(Episode(Resource.INGRESS, at, at + HOUR, starved_minutes=minutes) for at, minutes in nights)
    bench.plan = replace(bench.plan, episodes=episodes)
    bench.wish("etl", cap("etl", 50), victims=("checkout",), replay=HARMLESS)
    bench.settle()
    bench.skip(DAY + HOUR)
    assert (bench.last("etl").state, len(bench.journal(Happening.NO_HELP))) == (State.VERIFIED, reports)
