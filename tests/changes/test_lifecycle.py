"""Approval, undo and drift."""

import pytest

from advisor.changes import decisions
from advisor.changes.decisions import Refused
from advisor.domain.clock import DAY, HOUR, MINUTE
from advisor.domain.journal import Happening
from advisor.domain.proposal import State
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.domain.units import MB
from advisor.planning.standing import InForce
from tests.support.bench import BRONZE, GOLD, SILVER, Bench, cap, megabytes

ODD = Quota(7_654_321, None, 55)


def test_the_journal_tells_the_whole_story(tmp_path):
    bench = Bench(tmp_path, "approve", existing={"search": BRONZE})
    bench.wish("search", "silver")
    bench.settle()
    bench.approve("search")
    bench.settle()
    assert [(entry.kind, entry.actor) for entry in bench.journal(tenant="search")] == [
        (State.PENDING, "advisor"),
        (State.APPROVED, "tester"),
        (Happening.INTENT, "tester"),
        (Happening.WRITTEN, "tester"),
        (State.APPLIED, "advisor"),
    ]
    (written,) = bench.journal(Happening.WRITTEN)
    assert (written.before, written.after, written.text) == (BRONZE, SILVER, "The plan says so.")


def test_a_new_plan_supersedes_only_if_a_rate_moves_by_a_fifth(tmp_path):
    bench = Bench(tmp_path, "approve")
    for rate in (50, 41, 59, 40):
        bench.wish("etl", cap("etl", rate))
        bench.settle()
    found = [(p.target.quota.ingress / MB, p.state) for p in bench.proposals()]
    assert found == [(50, State.SUPERSEDED), (40, State.PENDING)]


def test_a_rejected_proposal_returns_only_when_the_facts_change(tmp_path):
    bench = Bench(tmp_path, "approve")
    bench.wish("etl", cap("etl", 50))
    bench.settle()
    decisions.reject(bench.store, bench.pending("etl").id, "ann", bench.now, "Not now.")
    bench.wish("etl", cap("etl", 48))
    bench.skip(DAY)
    assert len(bench.proposals()) == 1
    bench.wish("etl", cap("etl", 48), victims=("checkout",))
    bench.settle()
    assert bench.pending("etl").victims == ("checkout",)


def test_expiry_says_who_was_late(tmp_path):
    bench = Bench(tmp_path, "approve", "guardrails: {proposal_expiry: 1h, freeze: [{days: [mon]}]}")
    bench.wish("search", "silver")
    bench.grant("emails", "silver")
    bench.settle()
    bench.clock.sleep(HOUR)
    with pytest.raises(Refused, match="has expired"):
        bench.approve("search")
    bench.settle()
    assert [proposal.note for proposal in bench.proposals(None, State.EXPIRED)] == [
        "It could not start in time. Changes are frozen from 00:00 to 00:00 on Mon.",
        "Nobody decided in time.",
    ]


def test_a_policy_that_contradicts_one_approval_voids_it_alone(tmp_path):
    bench = Bench(tmp_path, "approve")
    voided, kept = bench.grant("search", "silver"), bench.grant("emails", "silver")
    bench.edit_policy("approve", "tenants: [{match: search, max_tier: bronze}, {match: emails, priority: high}]")
    bench.settle()
    assert (bench.state(voided), bench.state(kept)) == (State.VOIDED, State.APPLIED)
    assert bench.simulated.quotas() == {"emails": SILVER}


@pytest.mark.parametrize("original", [NO_QUOTA, ODD])
def test_each_rollback_restores_exactly_what_was_there(tmp_path, original):
    bench = Bench(tmp_path, existing={"search": original})
    first = bench.grant("search", "silver")
    bench.settle()
    after_first, second = bench.raw("search"), bench.grant("search", "gold")
    bench.settle()
    with pytest.raises(Refused, match=f"replaced by {second}"):
        bench.decide(decisions.roll_back, first)
    for number, expected in ((second, after_first), (first, original)):
        bench.decide(decisions.roll_back, number)
        bench.run(8 * MINUTE)
        assert (bench.raw("search"), bench.state(number)) == (expected, State.ROLLED_BACK)


def test_rolling_back_a_raise_steps_down(tmp_path):
    bench = Bench(tmp_path, "approve", existing={"etl": BRONZE})
    number = bench.grant("etl", "gold")
    bench.run(2 * MINUTE)
    bench.decide(decisions.roll_back, number)
    bench.run(3 * MINUTE)
    assert bench.ingress_writes("etl") == [64, 27.1, 11.5, 4.87, 4]


def test_rollback_since_undoes_what_came_later_and_no_more(tmp_path):
    bench = Bench(tmp_path)
    bench.grant("search", "silver")
    bench.run(2 * MINUTE)
    since = bench.now
    for tenant, tier in (("search", "gold"), ("search", "bronze"), ("emails", "gold")):
        bench.grant(tenant, tier)
        bench.run(MINUTE)
    bench.override("checkout", "gold")
    bench.settle()
    assert len(bench.decide(decisions.roll_back_since, since)) == 4
    bench.run(MINUTE)
    assert bench.simulated.quotas() == {"search": SILVER}


@pytest.mark.parametrize("hindrance", ["none", "paused", "no metrics", "restart"])
def test_an_override_starts_at_once_and_ends_on_time(tmp_path, hindrance):
    bench = Bench(tmp_path, existing={"search": megabytes(40, 100)})
    if hindrance == "paused":
        bench.decide(decisions.pause)
    bench.source.fault = "empty" if hindrance == "no metrics" else None
    number = bench.override("search", "gold", 4 * HOUR)
    bench.settle()
    if hindrance == "restart":
        bench.restart()
    bench.skip(4 * HOUR - MINUTE)
    assert bench.raw("search") == GOLD
    bench.skip(MINUTE)
    assert (bench.raw("search"), bench.state(number)) == (megabytes(40, 100), State.ENDED)


def test_a_planned_change_waits_under_an_override(tmp_path):
    bench = Bench(tmp_path, more="guardrails: {cooldown: 1m}")
    bench.override("search", "gold")
    bench.wish("search", "silver")
    bench.run(3 * MINUTE)
    assert bench.raw("search") == GOLD
    bench.skip(HOUR)
    bench.run(2 * MINUTE)
    assert bench.raw("search") == SILVER


def test_someone_elses_change_is_reported_and_left(tmp_path):
    bench = Bench(tmp_path)
    bench.wish("search", "silver")
    bench.settle()
    bench.simulated.write({"search": ODD})
    bench.skip(MINUTE)
    bench.skip(2 * DAY)
    (drift,) = bench.journal(Happening.DRIFT)
    assert (drift.before, drift.after, bench.raw("search")) == (SILVER, ODD, ODD)
    assert [proposal.state for proposal in bench.proposals()] == [State.VOIDED, State.PENDING]
    assert "Someone else set this quota" in bench.pending("search").note
    number = bench.approve("search").id
    bench.settle()
    bench.decide(decisions.roll_back, number)
    bench.run(8 * MINUTE)
    assert bench.raw("search") == ODD


def test_someone_elses_write_between_two_steps_ends_the_cut(tmp_path):
    bench = Bench(tmp_path)
    bench.wish("etl", cap("etl", 2))
    bench.run()
    bench.simulated.write({"etl": GOLD})
    bench.run(5 * MINUTE)
    assert (bench.ingress_writes("etl"), bench.raw("etl")) == ([1330], GOLD)


def test_a_writer_that_keeps_reverting_ours_is_recognised(tmp_path):
    bench = Bench(tmp_path, existing={"search": BRONZE, "emails": BRONZE})
    for tenant, rivals in (("search", 0), ("emails", 1)):
        bench.wish(tenant, "silver")
        bench.settle()
        bench.simulated.write({tenant: BRONZE})
        bench.skip(2 * MINUTE)
        assert len(bench.journal(Happening.RIVAL)) == rivals
    bench.skip(2 * DAY)
    assert "Strimzi" in bench.journal(Happening.RIVAL)[0].text
    assert len(bench.cluster.landed) == 2


def test_a_share_that_rises_is_followed_at_once_and_one_that_falls_after_a_day(tmp_path):
    bench = Bench(tmp_path, brokers=3)
    bench.store.quotas.save_shares({"checkout": Quota(1 / 3, 1 / 3)})
    bench.grant("checkout", "silver")
    bench.settle()
    assert bench.raw("checkout") == megabytes(8, 24)
    bench.simulated.shares[0] = 1
    bench.run(3 * MINUTE)
    assert bench.raw("checkout") == SILVER
    bench.simulated.shares[0] = 1 / 3
    bench.clock.sleep(23 * HOUR)
    bench.replan()
    bench.settle()
    assert bench.raw("checkout") == SILVER
    bench.clock.sleep(2 * HOUR)
    bench.replan()
    bench.run(MINUTE)
    assert bench.raw("checkout") == megabytes(8, 24)
    assert [proposal.tenant for proposal in bench.proposals()] == ["checkout"]


def test_a_live_cap_does_not_change_how_the_tier_under_it_reads(tmp_path):
    bench = Bench(tmp_path, brokers=3)
    bench.store.quotas.save_shares({"etl": Quota(1 / 3, 1 / 3)})
    bench.grant("etl", "gold")
    bench.run(3 * MINUTE)
    bench.send("etl", 300)
    bench.run(3 * MINUTE)
    live = InForce(bench.store, bench.policy).live("etl")
    assert (live.ingress, live.egress) == (pytest.approx(bench.last("etl").target.quota.ingress), GOLD.egress)
