"""Demand from censored usage, against the simulated cluster's truth."""

import numpy as np
import pytest

from advisor.advice.demand import estimate_demand, hourly_demand
from advisor.domain.clock import HOUR, WEEK
from advisor.domain.plan import FindingKind, Standing
from advisor.domain.quota import Quota, Resource
from advisor.domain.units import MB
from tests.support.scenes import Scene, findings, plan, policy

INGRESS = Resource.INGRESS


def test_plain_history_passes_through():
    history = Scene().job("etl", 40).history()
    history.usage[INGRESS].mean[2, 100:400] = np.nan
    for resource, peaks in hourly_demand(history, None).items():
        np.testing.assert_array_equal(peaks, history.resampled(HOUR).usage[resource].peak)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("cap", [0.6, 0.7, 0.8, 0.9])
def test_a_capped_tenants_peak_is_estimated_within_15_percent(cap, seed):
    scene = Scene(weeks=4, seed=seed)
    peak = scene.workloads["billing"].ingress.max()
    history = scene.history({"billing": Quota(cap * peak)})
    row = history.rows["billing"]
    assert history.usage[INGRESS].peak[row].max() == pytest.approx(cap * peak)
    assert np.nanmax(hourly_demand(history, None)[INGRESS][row]) == pytest.approx(peak, rel=0.15)


def test_a_backlogs_volume_is_kept():
    history = Scene().history({"billing": Quota(8.5 * MB)})
    demand, row = next(estimate_demand(history, policy(), Standing())), history.rows["billing"]
    assert demand.rates[row].sum() == pytest.approx(demand.usage.mean[row].sum(), rel=0.01)


def test_the_nightly_dip_and_its_catch_up_are_not_learned():
    scene = Scene().job("etl", 250)
    history = scene.history()
    demand, row = next(estimate_demand(history, policy(), Standing())), history.rows["checkout"]
    truth = scene.workloads["checkout"].ingress
    assert np.abs(demand.usage.mean[row] / truth - 1).max() > 0.9
    assert np.quantile(np.abs(demand.rates[row] / truth - 1), 0.99) < 0.15


def test_a_throttled_service_is_reported_and_raised():
    made = plan(Scene().history({"billing": Quota(8 * MB)}))
    assert set(findings(made, FindingKind.THROTTLED)) == {"billing"}
    assert made.advice["billing"].target.tier == "t32"
    assert made.replay.starved_before > 0 == made.replay.starved_after


@pytest.mark.parametrize("keeps_backlog", [True, False])
def test_eight_weeks_of_planning_on_throttled_history_never_ratchet_down(keeps_backlog):
    """With no headroom and fine tiers, any shortfall in the estimate would show as a cut."""
    tiers = {f"t{n}": {"ingress": f"{1.1**n:.2f} MB/s", "egress": "100 MB/s"} for n in range(40)}
    scene = Scene(ahead=8).change("billing", keeps_backlog=keeps_backlog)
    running = scene.run({"billing": Quota(7 * MB)})
    quotas = [7 * MB]
    for _ in range(8):
        made = running.plan(policy(tiers=tiers, headroom=1))
        quotas.append(made.advice["billing"].target.quota.ingress)
        running.follow(made, WEEK)
    assert quotas == sorted(quotas)
    assert quotas[-1] >= np.quantile(scene.workloads["billing"].ingress, 0.999)
