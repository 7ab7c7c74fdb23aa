"""The plan and the live path agree on what is saturated, what is usual and who is to blame."""

import numpy as np
import pytest

from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK
from advisor.domain.plan import FindingKind, Role, Standing
from advisor.domain.proposal import Origin
from advisor.domain.quota import Resource
from advisor.domain.units import MB
from advisor.planning.plans import compute_plan
from advisor.planning.subject import FileSubject
from models.capacity import from_load
from tests.support.bench import BRONZE, Bench, megabytes
from tests.support.scenes import Scene, findings, offenders, plan, policy


def event(start, length, scale, match="checkout"):
    return {"from": start.isoformat(), "to": (start + length).isoformat(), "match": match, "scale": scale}


def test_declared_surges_that_fill_the_cluster_make_no_job_and_no_offender():
    scene, events = Scene(), []
    for day in range(9, 13):
        start = scene.time.start + day * DAY + 13 * HOUR
        scene.workloads["checkout"].ingress[scene.time.during(start, 3 * HOUR)] *= 3.3
        events.append(event(start, 3 * HOUR, 3.3))
    assert "checkout" in offenders(plan(scene.history()))
    made = plan(scene.history(), policy(events=events))
    assert (made.advice["checkout"].role, made.advice["checkout"].target.tier) == (Role.SERVICE, "t64")
    assert (offenders(made), bool(findings(made, FindingKind.UNDERSIZED))) == ({}, True)


@pytest.mark.parametrize(("scale", "caps"), [(1, 1), (9, 0)])
def test_a_declared_surge_is_not_capped_live(tmp_path, scale, caps):
    bench = Bench(tmp_path, more=f"events: [{{from: 2027-02-01, to: 2027-02-01, match: checkout, scale: {scale}}}]")
    bench.send("checkout", 80)
    bench.run(6 * MINUTE)
    assert [proposal.origin for proposal in bench.proposals("checkout")] == [Origin.EPISODE] * caps


def test_an_event_leaves_the_jobs_lasting_caps_alone_and_is_reported_if_it_cannot_fit():
    scene = Scene(weeks=4).job("etl", 250)
    history = scene.history()
    usual, ahead = (plan(history, policy(events=[event(scene.now + 5 * DAY, DAY, scale)])) for scale in (1, 4))
    assert ahead.advice["etl"].target == usual.advice["etl"].target
    (warning,) = findings(ahead, FindingKind.UNDERSIZED).values()
    assert scene.now + 5 * DAY <= warning.expected < scene.now + 6 * DAY
    assert findings(usual, FindingKind.UNDERSIZED) == {}


@pytest.mark.parametrize("stated", [100, 104, 108, 112, 116, 125])
def test_an_overstated_capacity_hides_no_offender(stated):
    rules = policy(capacity=False, cluster={"capacity": {"ingress": f"{stated} MB/s"}})
    assert offenders(plan(Scene().job("etl", 250).history(), rules)).keys() == {"etl"}


def test_at_two_thirds_load_a_throttled_service_is_raised(tmp_path):
    bench = Bench(tmp_path, existing={"search": BRONZE}, rates={"large": 73, "search": 3})
    bench.send("search", 9)
    bench.run(4 * MINUTE)
    assert bench.raw("search").ingress > 9 * MB


def test_load_is_fitted_with_the_work_that_brokers_do_anyway():
    random = np.random.default_rng(0)
    total = random.uniform(20, 60, 2000) * MB
    load = 0.3 + 0.5 * total / (100 * MB) + random.normal(0, 0.02, 2000)
    load[::40] = 0.95  # a compaction, say
    assert from_load(total, load).rate == pytest.approx(100 * MB, rel=0.05)


@pytest.mark.parametrize("wakes", [False, True])
def test_a_service_that_was_idle_for_four_weeks_is_no_job_and_is_not_cut(wakes):
    scene = Scene(weeks=8)
    idle = scene.time.during(scene.now - 4 * WEEK + 6 * HOUR, 4 * WEEK - 6 * HOUR - wakes * 3 * HOUR)
    scene.workloads["checkout"].ingress[idle] = 0
    advice = compute_plan(FileSubject(scene.unhindered()), policy()).advice["checkout"]
    assert (advice.role, advice.peak.ingress > 20 * MB) == (Role.SERVICE, True)
    assert advice.target.tier == "t64" or not advice.target.sets


def test_a_tenant_that_has_just_woken_is_not_cut():
    scene = Scene(weeks=4)
    scene.workloads["checkout"].ingress[:] = 0
    scene.burst("checkout", 2, day=27, hour=22)
    advice = plan(scene.unhindered(), standing=Standing({"checkout": megabytes(64)})).advice["checkout"]
    assert (advice.role, Resource.INGRESS in advice.target.keep) == (Role.SERVICE, True)


def test_only_a_job_with_a_clear_schedule_gets_windows_and_only_where_it_cannot_borrow():
    scene = Scene(weeks=4).job("etl", 250).job("erratic", 0)
    for day, hour in enumerate(np.random.default_rng(1).integers(0, 23, 28)):
        scene.burst("erratic", 120, day, hour, hours=0.5)
    history = scene.history()
    fixed, lending = plan(history), plan(history, policy(mode="auto"))
    assert [tenant for tenant, advice in fixed.advice.items() if advice.target.windows] == ["etl"]
    assert not any(advice.target.windows for advice in lending.advice.values())
    assert lending.advice["etl"].replay.run_minutes_after <= fixed.advice["etl"].replay.run_minutes_after
