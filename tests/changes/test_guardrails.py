"""What holds a change back, and what it says of why."""

import pytest

from advisor.changes import decisions
from advisor.changes.decisions import Refused
from advisor.domain.clock import DAY, HOUR, MINUTE, SECOND
from advisor.domain.journal import Happening
from advisor.domain.proposal import State
from advisor.domain.quota import NO_QUOTA
from advisor.domain.tenant import DEFAULT_TENANT
from tests.support.bench import BRONZE, GOLD, SILVER, Bench, cap, megabytes

FROZEN = "guardrails: {freeze: [{days: [mon], start: '00:00', end: '03:00'}]}"
CRITICAL = "tenants: [{match: search, priority: critical}]\n"


def test_a_cut_takes_a_step_each_quota_window_and_counts_once(tmp_path):
    bench = Bench(tmp_path, more="guardrails: {max_changes_per_hour: 2}", existing={"etl": megabytes(64)})
    bench.wish("etl", cap("etl", 2))
    bench.run()
    bench.skip(12 * SECOND)
    assert bench.ingress_writes("etl") == [27.1]
    bench.skip(SECOND)
    bench.run(MINUTE)
    assert bench.ingress_writes("etl") == [27.1, 11.5, 4.87, 2.07, 2]
    bench.wish("emails", "bronze")
    bench.settle()
    assert bench.raw("emails") == BRONZE
    assert bench.journal_agrees()


def test_a_raise_between_two_steps_does_not_hurry_the_second(tmp_path):
    bench = Bench(tmp_path, existing={"etl": megabytes(64, 1)})
    bench.wish("etl", cap("etl", 2))
    bench.run()
    bench.grant("etl", "bronze")
    bench.skip(SECOND)
    bench.skip(SECOND)
    assert bench.raw("etl") == megabytes(27.1, 12)


def test_advise_mode_proposes_nothing_and_refuses_an_override(tmp_path):
    bench = Bench(tmp_path, "advise")
    bench.wish("search", "silver")
    bench.send("etl", 300)
    bench.run(5 * MINUTE)
    with pytest.raises(Refused, match="its mode is advise"):
        bench.override("etl", "bronze")
    assert bench.proposals() == bench.cluster.landed == []
    assert "etl surged" in bench.journal(Happening.EPISODE)[0].text


def test_a_switch_to_advise_mode_stops_a_cut_between_its_steps(tmp_path):
    bench = Bench(tmp_path)
    bench.wish("etl", cap("etl", 2))
    bench.run()
    bench.edit_policy("advise")
    bench.run(5 * MINUTE)
    assert bench.ingress_writes("etl") == [1330]
    assert "no longer lets the advisor write" in bench.last("etl").note


def test_each_tenant_can_have_a_mode(tmp_path):
    bench = Bench(tmp_path, "approve", "tenants: [{match: emails, mode: auto}, {match: etl, mode: advise}]")
    for tenant in ("emails", "search", "etl"):
        bench.wish(tenant, "gold")
    bench.settle()
    assert {p.tenant: p.state for p in bench.proposals()} == {"emails": State.APPLIED, "search": State.PENDING}


@pytest.mark.parametrize(
    ("tenant", "more", "existing", "advice", "why"),
    [
        ("search", CRITICAL, {}, {}, "A first quota for a critical tenant"),
        ("search", CRITICAL, {"search": GOLD}, {}, "A cut for a critical tenant"),
        ("search", "tenants: [{match: search, shared: true}]", {}, {}, "many applications share"),
        ("ANONYMOUS", "", {}, {}, "many applications share"),
        ("pool-a1", "", {}, {}, "many applications share"),
        (
            DEFAULT_TENANT,
            "",
            {DEFAULT_TENANT: megabytes(15, 40), "etl": GOLD},
            {},
            "The default quota always needs a person",
        ),
        ("search", "guardrails: {raise_only: true}", {}, {}, "raise_only"),
        ("search", "", {}, {"no_cut": "its usage is inferred"}, "its usage is inferred"),
    ],
)
def test_what_auto_mode_may_not_do_waits_for_a_person(tmp_path, tenant, more, existing, advice, why):
    bench = Bench(tmp_path, more=more, existing=existing)
    bench.wish(tenant, "silver", **advice)
    bench.run(2 * MINUTE)
    assert why in bench.pending(tenant).note
    assert (len(bench.journal(Happening.HELD)), bench.cluster.landed) == (1, [])
    bench.approve(tenant)
    bench.settle()
    assert bench.raw(tenant) == SILVER


@pytest.mark.parametrize("more", [CRITICAL, "guardrails: {raise_only: true}"])
def test_a_raise_needs_nobody(tmp_path, more):
    bench = Bench(tmp_path, more=more, existing={"search": BRONZE})
    bench.wish("search", "silver")
    bench.settle()
    assert bench.raw("search") == SILVER


def test_a_raise_that_has_become_a_cut_is_void(tmp_path):
    bench = Bench(tmp_path, more=CRITICAL + "guardrails: {cooldown: 10m}", existing={"search": BRONZE})
    bench.decide(decisions.pause)
    bench.wish("search", "silver")
    bench.settle()
    bench.grant("search", "gold")
    bench.decide(decisions.resume)
    bench.run(12 * MINUTE)
    assert bench.ingress_writes("search") == [64]
    assert "would be a cut" in bench.proposals("search", State.VOIDED)[0].note


def test_cooldown(tmp_path):
    bench = Bench(tmp_path, existing={"search": BRONZE})
    bench.wish("search", "silver")
    bench.settle()
    bench.wish("search", "gold")
    bench.skip(6 * HOUR - MINUTE)
    assert "less than 6 hours ago (cooldown)" in bench.pending("search").note
    bench.skip(MINUTE)
    assert bench.raw("search") == GOLD


def test_the_budget_goes_first_to_what_stops_starvation(tmp_path):
    bench = Bench(tmp_path, more="guardrails: {max_changes_per_hour: 1}")
    bench.wish("search", "silver")
    bench.wish("etl", cap("etl", 20), victims=("search",))
    bench.settle()
    assert list(bench.simulated.quotas()) == ["etl"]
    assert "max_changes_per_hour" in bench.pending("search").note
    bench.skip(HOUR)
    bench.settle()
    assert bench.raw("search") == SILVER


@pytest.mark.parametrize(("rate", "proposed"), [(41, 0), (40, 1), (59, 0), (60, 1)])
def test_a_move_of_less_than_a_fifth_is_not_worth_a_proposal(tmp_path, rate, proposed):
    bench = Bench(tmp_path, existing={"etl": megabytes(50)})
    bench.wish("etl", cap("etl", rate))
    bench.settle()
    assert len(bench.proposals()) == proposed


def test_a_freeze_holds_plans_and_approvals_but_no_override_or_rollback(tmp_path):
    bench = Bench(tmp_path, more=FROZEN)
    bench.wish("search", "silver")
    bench.grant("emails", "bronze")
    override = bench.override("checkout", "gold")
    bench.settle()
    assert bench.simulated.quotas() == {"checkout": GOLD}
    assert bench.last("search").note == bench.last("emails").note == "Changes are frozen from 00:00 to 03:00 on Mon."
    bench.decide(decisions.roll_back, override)
    bench.settle()
    assert bench.simulated.quotas() == {}
    bench.skip(2 * HOUR)
    bench.settle()
    assert bench.simulated.quotas() == {"search": SILVER, "emails": BRONZE}


def test_pause_stops_the_daemons_own_cut_and_nobody_elses(tmp_path):
    bench = Bench(tmp_path)
    bench.wish("etl", cap("etl", 2))
    bench.run()
    bench.decide(decisions.pause)
    bench.wish("emails", "bronze")
    bench.grant("checkout", "bronze")
    assert bench.run(4 * MINUTE).sentence.startswith("Paused.")
    assert bench.simulated.quotas() == {"etl": megabytes(1330), "checkout": BRONZE}
    assert bench.last("etl").note == bench.last("emails").note == "The daemon is paused."
    bench.decide(decisions.resume)
    bench.run(3 * MINUTE)
    assert (bench.raw("etl"), bench.raw("emails")) == (megabytes(2), BRONZE)


def test_two_approvers_must_be_two_people(tmp_path):
    bench = Bench(tmp_path, more="guardrails: {two_approvers: cuts}")
    bench.wish("search", "silver")
    bench.settle()
    assert bench.pending("search").note == "The policy asks for two approvers."
    number = bench.approve("search").id
    with pytest.raises(Refused, match="tester has already approved"):
        bench.approve("search")
    bench.settle()
    assert bench.raw("search") == NO_QUOTA
    bench.decide(decisions.approve, number)
    bench.settle()
    assert {entry.actor for entry in bench.journal(Happening.WRITTEN)} == {"tester, ann"}
    assert bench.raw("search") == SILVER


def test_a_default_never_changes_what_an_unmanaged_tenant_gets(tmp_path):
    bench = Bench(tmp_path, more="tenants: [{match: etl, managed: false}]")
    bench.wish("etl", "gold")
    bench.grant(DEFAULT_TENANT, "gold")
    bench.run(2 * MINUTE)
    assert "the quota of etl, which is not managed" in bench.last(DEFAULT_TENANT).note
    assert bench.proposals("etl") == bench.cluster.landed == []
    with pytest.raises(Refused, match="not managed"):
        bench.override("etl", "gold")
    bench.simulated.write({"etl": SILVER})
    bench.run(3 * MINUTE)
    assert bench.simulated.quotas() == {"etl": SILVER, DEFAULT_TENANT: GOLD}


def test_a_default_and_a_tenant_that_falls_back_on_it_are_not_cut_in_the_same_window(tmp_path):
    bench = Bench(tmp_path, existing={DEFAULT_TENANT: megabytes(30, 90)})
    override = bench.override("etl", "gold")
    bench.run()
    bench.decide(decisions.roll_back, override)
    bench.grant(DEFAULT_TENANT, "silver")
    bench.run()
    assert bench.simulated.quotas() == {DEFAULT_TENANT: megabytes(30, 90)}
    bench.skip(13 * SECOND)
    assert bench.simulated.quotas() == {DEFAULT_TENANT: SILVER}


def test_an_old_plan_supports_no_cut(tmp_path):
    bench = Bench(tmp_path, existing={"emails": BRONZE})
    bench.wish("search", "silver")
    bench.wish("emails", "silver")
    bench.plans_fail = True
    bench.skip(3 * DAY)
    assert bench.simulated.quotas() == {"emails": SILVER}
    assert bench.pending("search").note == "The last plan is too old to support a cut."
