"""The whole daemon against the stand-in."""

import subprocess
from itertools import pairwise
from math import inf

import pytest

from advisor.clusters.http import JsonClient
from advisor.domain.clock import DAY, HOUR, MINUTE, SECOND, SystemClock
from advisor.domain.history import STEP
from advisor.domain.journal import Happening
from advisor.domain.plan import FindingKind
from advisor.domain.proposal import State
from advisor.domain.quota import Quota, Resource
from advisor.domain.units import MB
from advisor.planning.plans import compute_plan
from advisor.planning.subject import FileSubject
from advisor.reports.gitops import patch_for
from tests.support.commands import COMMAND, cli
from tests.support.confluent import DROP, HANG, KEYS
from tests.support.confluent_rig import CloudRig
from tests.support.programs import wait_until

pytestmark = pytest.mark.confluent

BRONZE, SILVER, GOLD = Quota(2e6, 6e6), Quota(10e6, 30e6), Quota(50e6, 150e6)
MEMBERS = ["sa-checkout", "sa-other", "sa-search"]
SHORT_HISTORY = "guardrails: {min_history: 6d}\n"


@pytest.fixture
def shared(cloud):
    return cloud.quotas.add(MEMBERS, 50e6, 150e6, "tier-gold")


@pytest.fixture
def rig(folder, cloud, shared):
    """Running, with too little history for ideas of its own."""
    rig = CloudRig(folder, cloud, cloud.policy(), reach=HOUR)
    rig.run()
    return rig


def is_whole(cloud, shared):
    return sorted(cloud.quotas.members(shared)) == MEMBERS and cloud.quotas.in_force() == dict.fromkeys(MEMBERS, GOLD)


def test_auto_mode_finds_the_noisy_job_and_caps_it_in_one_write(folder, cloud):
    cloud.queries_per_minute = 100
    rig = CloudRig(folder, cloud, cloud.policy(SHORT_HISTORY, mode="auto"))
    began = rig.now
    rig.run(MINUTE)
    assert 429 in {call.status for call in cloud.calls}
    plan = rig.store.plans.latest()
    assert plan.capacity[Resource.EGRESS].rate == 360 * MB  # two CKUs
    assert [f.principal for f in plan.findings if f.kind is FindingKind.NOISY_TENANT] == ["sa-etl"]
    assert (rig.raw("sa-checkout"), rig.raw("sa-search")) == (GOLD, SILVER)
    assert rig.raw("sa-etl").ingress < 100 * MB
    assert cloud.writes == ["POST"] * 3
    rig.skip(DAY + HOUR)
    assert [proposal.state for proposal in rig.proposals("sa-etl")] == [State.VERIFIED]
    assert rig.simulated.starved_minutes(began - DAY, began)["sa-checkout"] > 30
    assert rig.simulated.starved_minutes(began, rig.now)["sa-checkout"] == 0


def test_the_same_traffic_gets_the_same_tiers_as_when_it_is_read_directly(folder, cloud):
    policy = cloud.policy(SHORT_HISTORY, mode="advise")
    rig = CloudRig(folder, cloud, policy, lambda t: [t.service(f"sa-{peak}", peak * MB) for peak in (0.6, 3.5, 18)])
    rig.run()
    through_confluent = rig.store.plans.latest()
    direct = compute_plan(FileSubject(rig.simulated.read(through_confluent.start, through_confluent.end, STEP)), policy)
    for plan in (through_confluent, direct):
        tiers = {tenant: advice.target.tier for tenant, advice in plan.advice.items()}
        assert tiers == {"sa-0.6": "bronze", "sa-3.5": "silver", "sa-18": "gold"}
    assert cloud.writes == []


@pytest.mark.parametrize("has_metric", [True, False])
def test_a_throttled_service_is_raised_with_or_without_the_throttle_metric(folder, cloud, has_metric):
    if not has_metric:
        del cloud.metrics.labels["client_limit_milliseconds"]
    rig = CloudRig(folder, cloud, cloud.policy("lending: false", mode="auto"), reach=HOUR)
    rig.run()
    rig.ask_for("sa-checkout", "silver")  # it needs 18 MB/s
    rig.run(30 * MINUTE)
    history = rig.store.history.read(rig.now - 30 * MINUTE, rig.now, 5 * MINUTE, ["sa-checkout"])
    assert history.usage[Resource.INGRESS].throttled.any()
    assert rig.raw("sa-checkout").ingress > SILVER.ingress


def test_a_tenant_borrows_in_few_writes_that_are_far_apart(folder, cloud):
    rig = CloudRig(folder, cloud, cloud.policy(SHORT_HISTORY, mode="auto"))
    rig.run()
    for minutes, rate in enumerate([20, 70, 30, 90, 25, 60] * 2):
        rig.simulated.demand[rig.timeline.during(rig.now + 5 * minutes * MINUTE, 5 * MINUTE), 0, 1] = rate * MB
    for _ in range(20):
        rig.skip(5 * MINUTE)
    _, *written = rig.journal(Happening.WRITTEN, tenant="sa-search")
    assert (written[0].after.ingress > 60 * MB, written[0].after.egress) == (True, SILVER.egress)
    assert len(written) <= 3
    assert all(later.at - earlier.at >= 10 * MINUTE for earlier, later in pairwise(written))


def test_a_member_of_a_shared_quota_does_not_borrow(folder, cloud, shared):
    rig = CloudRig(folder, cloud, cloud.policy("lending: true", mode="approve"), reach=HOUR)
    rig.simulated.demand[:, 0, 0] = 70 * MB
    for _ in range(5):
        rig.skip(5 * MINUTE)
    assert [proposal.origin for proposal in rig.proposals("sa-checkout") if proposal.is_loan] == []
    assert rig.simulated.throttled_minutes(rig.now - 5 * MINUTE, rig.now)["sa-checkout"] == 5
    assert is_whole(cloud, shared)


def test_a_deep_cut_is_one_write_and_its_first_five_minutes_are_not_judged(folder, cloud, monkeypatch):
    judged = []
    monkeypatch.setattr("advisor.changes.verifying.judge", lambda proposal, since, *_: judged.append(since.start))
    cloud.quotas.add(["sa-checkout"], 500e6, 500e6)
    rig = CloudRig(folder, cloud, cloud.policy(), reach=HOUR)
    rig.run()
    rig.ask_for("sa-checkout", "bronze")
    written = rig.now
    rig.run(25 * MINUTE)
    assert (cloud.writes, rig.raw("sa-checkout")) == (["PATCH"], BRONZE)
    assert min(judged) >= written + 5 * MINUTE


@pytest.mark.parametrize("lag", [0, 25])
def test_a_member_moves_out_and_rollback_returns_it(rig, cloud, shared, lag):
    cloud.quotas.lag = lag * SECOND
    number = rig.ask_for("sa-search", "silver")
    rig.run(2 * MINUTE)
    assert rig.state(number) is State.APPLIED
    assert cloud.quotas.in_force() == {"sa-checkout": GOLD, "sa-other": GOLD, "sa-search": SILVER}
    rig.roll_back(number)
    rig.run(2 * MINUTE)
    assert (rig.state(number), is_whole(cloud, shared)) == (State.ROLLED_BACK, True)
    assert cloud.writes == ["PATCH", "POST", "DELETE", "PATCH"]
    assert rig.journal(Happening.DRIFT) == []


@pytest.mark.faults
@pytest.mark.parametrize(("outcome", "applied"), [(DROP, False), (DROP, True), (500, False), (429, False)])
@pytest.mark.parametrize(("undo", "method"), [(False, "PATCH"), (False, "POST"), (True, "DELETE"), (True, "PATCH")])
def test_a_move_survives_a_failure_and_a_restart_at_either_call(rig, cloud, shared, undo, method, outcome, applied):
    number = rig.ask_for("sa-search", "silver")
    if undo:
        rig.run()
        rig.roll_back(number)
    cloud.fail(method, outcome, "client-quotas", applied=applied, headers=[("Retry-After", 600)])
    rig.cycle.act(rig.policy)
    assert "cluster" in rig.cycle.troubles.current()
    rig.restart()
    rig.run(3 * MINUTE)
    assert rig.state(number) is (State.ROLLED_BACK if undo else State.APPLIED)
    assert is_whole(cloud, shared) if undo else rig.raw("sa-search") == SILVER
    assert cloud.writes == ["PATCH", "POST", "DELETE", "PATCH"][: 4 if undo else 2]
    assert rig.journal(Happening.DRIFT) == []


@pytest.mark.faults
def test_a_create_that_times_out_but_was_applied_is_not_repeated(rig, cloud, monkeypatch):
    number = rig.ask_for("sa-search", "silver")
    cloud.fail("POST", HANG, "client-quotas", applied=True)
    with monkeypatch.context() as impatient:
        impatient.setitem(JsonClient.__init__.__kwdefaults__, "timeout", SECOND)
        rig.cycle.act(rig.policy)
    assert "timed out" in rig.cycle.troubles.current()["cluster"]
    cloud.faults.clear()
    rig.restart()
    rig.run(3 * MINUTE)
    assert (rig.state(number), cloud.writes) == (State.APPLIED, ["PATCH", "POST"])


@pytest.mark.faults
@pytest.mark.parametrize("lag", [0, 20])
def test_a_refused_move_fails_with_the_member_back_in_place(rig, cloud, shared, lag):
    cloud.quotas.lag, cloud.quotas.most = lag * SECOND, 1
    number = rig.ask_for("sa-search", "silver")
    rig.run(2 * MINUTE)
    assert (rig.state(number), is_whole(cloud, shared)) == (State.FAILED, True)
    assert "as many quotas as it may" in rig.store.proposals.get(number).note
    assert rig.journal(Happening.DRIFT) == []


@pytest.mark.faults
def test_a_move_that_is_refused_after_a_restart_puts_the_member_back(rig, cloud, shared):
    number = rig.ask_for("sa-search", "silver")
    cloud.fail("POST", DROP, "client-quotas")
    rig.cycle.act(rig.policy)
    cloud.quotas.most = 1
    rig.restart()
    rig.run(3 * MINUTE)
    assert (rig.state(number), is_whole(cloud, shared)) == (State.FAILED, True)
    assert rig.journal(Happening.DRIFT) == []


@pytest.mark.faults
def test_a_command_that_is_killed_between_the_calls_of_a_move(folder, cloud, shared):
    cloud.clock = cloud.quotas.clock = cloud.metrics.clock = SystemClock()
    (folder / "policy.yaml").write_text(cloud.policy_text().replace("history: {kind: confluent-cloud}", ""))
    assert cli("run", "--once").status == 0
    cloud.fail("POST", HANG)
    with subprocess.Popen([*COMMAND, "override", "sa-search", "--tier", "silver", "--for", "1h"]) as command:
        wait_until(lambda: any(call.status == HANG for call in cloud.calls), "the second call")
        command.kill()
    assert "sa-search" not in cloud.quotas.in_force()
    assert "is applied" in cli("apply").out
    assert (cloud.quotas.in_force()["sa-search"], cloud.writes) == (SILVER, ["PATCH", "POST"])
    assert "is rolled back" in cli("rollback", 1).out
    assert is_whole(cloud, shared)


def test_with_git_as_the_writer_a_patch_lands_and_is_verified(folder, cloud, shared):
    rig = CloudRig(folder, cloud, cloud.policy(writer="git"), reach=HOUR)
    rig.run()
    number = rig.ask_for("sa-search", "silver")
    rig.run(5 * MINUTE)
    assert rig.state(number) is State.APPROVED
    assert 'principals   = ["sa-checkout", "sa-other"]' in patch_for(rig.store, rig.policy, rig.proposals("sa-search"))
    cloud.quotas.edit(shared, principals=[{"id": "sa-checkout"}, {"id": "sa-other"}])
    rig.run(MINUTE)  # Terraform is halfway
    cloud.quotas.add(["sa-search"], 10e6, 30e6)
    rig.run(MINUTE)
    assert rig.state(number) is State.APPLIED
    rig.source.reach = 2 * DAY
    rig.skip(DAY + HOUR)
    assert (rig.state(number), rig.journal(Happening.DRIFT)) == (State.VERIFIED, [])
    assert {call.key for call in cloud.calls} == {"READ"}


@pytest.mark.faults
def test_a_spell_of_403s_is_reported_and_is_neither_drift_nor_a_hole(rig, cloud, shared, caplog):
    began = rig.now
    cloud.fail("*", 403, times=inf)
    troubles = rig.run(15 * MINUTE, troubles_expected=True).troubles
    assert any("refused to give request_bytes" in trouble for trouble in troubles)
    assert any("refused to describe the cluster" in trouble for trouble in troubles)
    cloud.faults.clear()
    rig.skip(MINUTE)
    assert (rig.store.history.read(began, began + 10 * MINUTE, 5 * MINUTE).total(Resource.INGRESS) > 0).all()
    assert (rig.journal(Happening.DRIFT), cloud.writes) == ([], [])
    kept = caplog.text.encode() + b"".join(file.read_bytes() for file in rig.path.parent.iterdir())
    assert not any(KEYS[f"CONFLUENT_{use}_SECRET"].encode() in kept for use in ("READ", "WRITE"))


def test_over_a_thousand_principals_and_over_a_hundred_quotas(folder, cloud):
    tenants = [f"sa-{number:04d}" for number in range(1_050)]
    for tenant in tenants[-120:]:
        cloud.quotas.add([tenant], 2e6, 6e6)
    rig = CloudRig(folder, cloud, cloud.policy(), lambda t: [t.service(name, 50e3) for name in tenants], 15 * MINUTE)
    rig.run()
    assert (rig.store.history.tenants(), len(rig.store.quotas.seen())) == (tenants, 120)
    numbers = [rig.ask_for(tenant, "silver") for tenant in (tenants[0], tenants[-1])]
    rig.run()
    assert [rig.state(number) for number in numbers] == [State.APPLIED] * 2
    assert (cloud.writes, rig.raw(tenants[-1])) == (["POST", "PATCH"], SILVER)
