"""Whatever is temporary ends, and whatever is ours can be undone, whatever else happens to the cluster."""

from dataclasses import replace

import pytest

from advisor.changes import decisions
from advisor.domain.clock import DAY, HOUR, MINUTE
from advisor.domain.journal import Happening
from advisor.domain.plan import Role
from advisor.domain.platform import Health
from advisor.domain.proposal import State
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.tenant import DEFAULT_PAIR, DEFAULT_TENANT
from advisor.domain.units import MB
from advisor.reports.status import read_troubles
from advisor.store.facts import STUCK
from tests.support.bench import BRONZE, GOLD, SILVER, Bench, cap, megabytes
from tests.support.rig import START

ONE_PARTITION = Health(1, "1 partition is under-replicated")


@pytest.mark.parametrize("by_hand", [False, True], ids=["expiry", "rollback"])
@pytest.mark.parametrize("edit", [{"request_percentage": 55}, {"egress": 77 * MB}], ids=["another key", "one of ours"])
def test_an_outside_edit_takes_only_its_own_key_out_of_our_hands(tmp_path, edit, by_hand):
    bench = Bench(tmp_path, "approve")
    number = bench.override("search", "bronze", 20 * MINUTE)
    bench.settle()
    bench.simulated.write({"search": replace(BRONZE, **edit)})
    bench.run(2 * MINUTE)
    assert bench.state(number) is State.APPLIED
    if by_hand:
        bench.decide(decisions.roll_back, number)
    bench.run(MINUTE if by_hand else 20 * MINUTE)
    assert bench.raw("search") == Quota(**edit)
    assert len(bench.journal(Happening.DRIFT)) == 1


def test_an_edit_between_our_read_and_our_write_is_not_overwritten(tmp_path):
    bench = Bench(tmp_path, "approve", existing={"search": BRONZE})
    bench.cluster.on_write = lambda _: bench.simulated.write({"search": replace(BRONZE, request_percentage=55)})
    bench.override("search", "gold")
    bench.run()
    assert bench.raw("search") == replace(GOLD, request_percentage=55)


def test_release_lifts_caps_only_and_the_next_plan_brings_them_back(tmp_path):
    bench = Bench(tmp_path, "approve")
    bench.wish("etl", cap("etl", 20), role=Role.JOB)
    bench.run()
    planned = bench.approve("etl").id
    for tenant, tier in (("search", "silver"), (DEFAULT_TENANT, "gold")):
        bench.grant(tenant, tier)
        bench.settle()
    hour = bench.override("search", "bronze")
    bench.settle()

    bench.cluster.is_down = True
    assert {proposal.id for proposal in bench.decide(decisions.release, None)} == {planned, hour}
    bench.run(2 * MINUTE, troubles_expected=True)
    assert (bench.state(planned), bench.state(hour)) == (State.UNDOING, State.UNDOING)

    bench.cluster.is_down = False
    bench.skip(MINUTE)
    assert (bench.state(planned), bench.state(hour)) == (State.RELEASED, State.RELEASED)
    assert bench.simulated.quotas() == {"search": SILVER, DEFAULT_TENANT: GOLD}
    bench.replan()
    bench.run()
    assert bench.pending("etl").target == cap("etl", 20)


def test_auto_mode_leaves_a_released_flood_to_a_person(tmp_path):
    bench = Bench(tmp_path)
    bench.send("etl", 400)
    bench.run(4 * MINUTE)
    bench.decide(decisions.release, "etl")
    bench.run(10 * MINUTE)
    assert bench.raw("etl") == NO_QUOTA
    assert "released its cap" in bench.pending("etl").note


@pytest.mark.parametrize("burst", [60, 400])
def test_a_service_that_has_grown_is_not_left_throttled_on_a_half_empty_cluster(tmp_path, burst):
    bench = Bench(tmp_path, rates={"grown": 20, "search": 3, "etl": 0})
    bench.send("grown", 50)
    bench.send("etl", burst)
    bench.run(15 * MINUTE)
    assert bench.raw("etl") != NO_QUOTA
    bench.send("etl", 0)
    bench.run(15 * MINUTE)
    since = bench.now
    bench.run(HOUR)
    assert bench.simulated.throttled_minutes(since, bench.now)["grown"] == 0
    assert bench.simulated.quotas() == {}


def test_a_partition_that_stays_stuck_is_reported_and_holds_nothing_up_for_good(tmp_path):
    bench = Bench(tmp_path, existing={"search": BRONZE})
    raised = bench.override("search", "gold", 10 * MINUTE)
    bench.simulated.condition = ONE_PARTITION
    bench.run(HOUR)
    assert (bench.state(raised), bench.raw("search")) == (State.UNDOING, GOLD)
    bench.run(HOUR + 5 * MINUTE)
    assert (bench.state(raised), bench.raw("search")) == (State.ENDED, BRONZE)
    assert len(bench.journal(Happening.STUCK)) == 1
    bench.send("etl", 400)
    bench.run(4 * MINUTE)
    assert bench.raw("etl") == megabytes(77)

    bench.simulated.condition = Health(1)
    bench.run(HOUR + MINUTE)
    assert bench.store.facts.get(STUCK) is None


def test_new_trouble_beside_a_stuck_partition_is_a_recovery(tmp_path):
    bench = Bench(tmp_path)
    bench.simulated.condition = ONE_PARTITION
    bench.run(2 * HOUR + 5 * MINUTE)
    bench.simulated.condition = Health(1, "90 partitions are under-replicated")
    bench.send("etl", 400)
    bench.run(10 * MINUTE)
    assert bench.raw("etl") == NO_QUOTA


def test_a_missing_broker_counts_as_a_recovery_for_a_day(tmp_path):
    bench = Bench(tmp_path)
    bench.simulated.condition = Health(1, "broker 2 is missing", lacks_brokers=True)
    for _ in range(2 * 24):
        assert bench.journal(Happening.STUCK) == []
        bench.skip(DAY / 48)
    bench.skip(HOUR / 2)
    assert len(bench.journal(Happening.STUCK)) == 1


def test_a_count_of_lagging_partitions_that_keeps_changing_holds_an_expiry_for_a_day(tmp_path):
    bench = Bench(tmp_path, existing={"search": BRONZE})
    bench.override("search", "gold", 10 * MINUTE)
    bench.run()
    for half_hours in range(2 * 27):
        bench.simulated.condition = Health(1, f"{5 + half_hours // 2} partitions are catching up")
        bench.skip(HOUR / 2)
        if half_hours == 10:
            assert "is past its end, and is not undone yet" in read_troubles(bench.store, False, bench.now)[-1]
    assert bench.raw("search") == BRONZE


def test_a_cap_rises_while_only_another_resource_is_full(tmp_path):
    rules = "tenants: [{match: reader, priority: critical}]"
    bench = Bench(tmp_path, more=rules, rates={"grown": 20, "other": 30, "reader": 1})
    bench.send("grown", 75)
    bench.run(8 * MINUTE)
    assert bench.raw("grown").limit(Resource.INGRESS) < 70 * MB
    bench.simulated.demand[(bench.now - START) // MINUTE :, 1, bench.simulated.tenants.index("reader")] = 260 * MB
    bench.send("other", 0)
    bench.run(HOUR)
    assert bench.simulated.throttled_minutes(bench.now - HOUR / 2, bench.now)["grown"] == 0


def test_a_temporary_cut_ends_for_a_tenant_that_is_no_longer_managed(tmp_path):
    bench = Bench(tmp_path, "approve")
    for tenant in ("etl", DEFAULT_TENANT):
        bench.override(tenant, "silver")
        bench.settle()
    bench.edit_policy("approve", "tenants: [{match: etl, managed: false}]")
    bench.run(HOUR + 5 * MINUTE)
    assert bench.simulated.quotas() == {}


def test_release_never_lowers_a_quota(tmp_path):
    bench = Bench(tmp_path, "approve", existing={DEFAULT_PAIR: megabytes(2, 2)})
    bench.override("etl", "gold")
    bench.settle()
    assert bench.decide(decisions.release, None) == []


def test_a_quota_that_was_just_removed_still_sets_the_first_step(tmp_path):
    bench = Bench(tmp_path, "approve", existing={DEFAULT_PAIR: megabytes(2, 2)})
    number = bench.override("etl", "gold")
    bench.run(5 * MINUTE)
    bench.decide(decisions.roll_back, number)
    bench.run()
    bench.override("etl", "bronze")
    bench.settle()
    assert bench.ingress_writes("etl") == [64, None, 27.1, 11.5, 4.87, 4]


def test_an_override_that_would_end_before_it_binds_is_refused(tmp_path):
    with pytest.raises(decisions.Refused, match="Its steps take 78 seconds"):
        Bench(tmp_path, "approve").override("etl", "silver", MINUTE)


def test_a_tenant_that_had_no_quota_for_a_moment_is_cut_from_the_top(tmp_path):
    bench = Bench(tmp_path, "approve")
    number = bench.override("etl", "gold")
    bench.settle()
    bench.decide(decisions.roll_back, number)
    bench.run()
    bench.override("etl", "gold")
    bench.settle()
    assert bench.ingress_writes("etl")[4:7] == [64, None, 1330]
