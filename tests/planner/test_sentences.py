"""What a plan says must be true of the change that it is said about."""

import numpy as np
import pytest

from advisor.domain.plan import Standing
from advisor.domain.quota import Quota
from advisor.domain.units import MB
from tests.support.scenes import Scene, offenders, plan, policy


@pytest.fixture(scope="module")
def made():
    quotas = {"search": Quota(9 * MB, 96 * MB), "mail": Quota(16 * MB, 48 * MB)}
    rules = policy(tenants=[{"match": "ads", "priority": "critical"}], default_tier="t32")
    return plan(Scene().job("etl", 200).history(quotas), rules, Standing(quotas, frozenset(quotas)))


def test_each_change_takes_credit_only_for_its_own_minutes(made):
    etl, search, checkout = (made.advice[name].replay for name in ("etl", "search", "checkout"))
    assert checkout.summary == "Replayed on the last 14 days, it is never throttled."
    assert "its own starved minutes go from" in search.summary
    assert min(etl.starved_before, search.starved_before) > 0
    assert etl.starved_before + search.starved_before == pytest.approx(made.replay.starved_before, rel=0.02)
    assert made.default.replay.summary.endswith("with no other change, it throttles etl.")


def test_the_victim_that_is_named_is_the_one_that_matters(made):
    assert ". ads and " in offenders(made)["etl"].summary


def test_an_unchanged_quota_has_no_risk(made):
    assert made.advice["mail"].risk == "None: its quota stays as it is."


def test_a_job_is_described_as_it_was_seen():
    history = Scene().job("etl", 200).history()
    running = np.sum(history.usage["ingress"].mean[-1].reshape(14, -1) > 2 * MB, axis=1)
    minutes = 5 * np.sort(running)[7]
    advice = plan(history).advice["etl"]
    assert advice.replay.run_minutes_before == minutes
    assert f"in 2 hours {minutes - 120} minutes" in advice.summary


def test_tiers_that_are_too_small_name_the_one_to_add_and_hold_back_the_default():
    tiers = {"bronze": {"ingress": "10 MB/s", "egress": "30 MB/s"}}
    made = plan(Scene().history(), policy(tiers=tiers, default_tier="bronze"))
    assert made.notes[0].startswith("No tier gives checkout and 4 others room to catch up. Add one of at least 5")
    assert not made.default.target.sets
    assert "bronze would throttle checkout and 2 others" in made.default.summary


def test_a_tier_larger_than_the_cluster_contains_nothing():
    made = plan(Scene().history(), policy(tiers={"all": {"ingress": "200 MB/s", "egress": "200 MB/s"}}))
    assert "would not contain a runaway" in made.advice["mail"].risk


def test_missing_rows_are_explained():
    history = Scene().unhindered()
    history.usage["ingress"].mean[history.rows["mail"], np.arange(history.steps) % 288 < 200] = np.nan
    made = plan(history)
    assert made.advice["mail"].summary == "No advice, because 65% of its hours are missing."
    assert made.notes[-1].startswith("Many rows are missing for mail. A missing row is unknown, not zero")
