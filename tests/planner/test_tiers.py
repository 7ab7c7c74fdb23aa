"""Services' tiers, the cuts that data cannot support, and the default quota."""

from dataclasses import replace

import numpy as np
import pytest

from advisor.advice.tiers import Need, choose_tier
from advisor.domain.clock import DAY, HOUR, WEEK
from advisor.domain.plan import FindingKind, Role, Standing
from advisor.domain.quota import RESOURCES, Quota, Resource
from advisor.domain.units import MB
from tests.support.scenes import Scene, findings, offenders, plan, policy, with_signals

INGRESS = Resource.INGRESS
LOOSE, TIGHT = Quota(64 * MB, 192 * MB), Quota(2 * MB, 6 * MB)


@pytest.mark.parametrize(
    ("peak", "rule", "held", "days", "tier"),
    [
        (3.9, {}, None, None, "t8"),
        (4.1, {}, None, None, "t16"),
        (4.1, {}, "t8", 1, "t8"),  # a record by a few percent
        (4.6, {}, "t8", 1, "t16"),  # raised at once
        (3.0, {}, "t16", 10, "t16"),  # too soon to lower
        (3.0, {}, "t16", 40, "t8"),
        (3.9, {}, "t16", 40, "t16"),  # it would only just fit
        (0.5, {"min_tier": "t16"}, "t8", 1, "t16"),
        (9.0, {"max_tier": "t8"}, "t32", 1, "t8"),
    ],
)
def test_choosing_a_tier(peak, rule, held, days, tier):
    rules = policy(tenants=[{"match": "a", **rule}])
    assert (
        choose_tier({INGRESS: Need(peak * MB, 2)}, rules, rules.rule_for("a"), held, days and days * DAY).name == tier
    )


def test_each_service_gets_the_smallest_tier_with_room_to_catch_up():
    made = plan(Scene().history())
    assert [made.advice[name].target.tier for name in ("checkout", "billing", "audit", "ads")] == [
        "t64",
        "t32",
        "t16",
        "t8",
    ]
    assert {advice.replay.throttled_minutes for advice in made.advice.values()} == {0}


def test_a_runaway_is_blamed_and_earns_no_higher_tier():
    made = plan(Scene().burst("ads", 150, day=12, hour=23).history())
    assert set(offenders(made)) == {"ads"}
    assert (made.advice["ads"].role, made.advice["ads"].target.tier) == (Role.SERVICE, "t8")
    assert made.advice["ads"].peak.ingress < 4 * MB


def test_a_new_level_that_has_held_for_a_day_is_raised_for():
    scene = Scene()
    scene.workloads["ads"].ingress[-288:] *= 4
    assert plan(scene.history()).advice["ads"].target.quota.ingress >= 16 * MB


def test_an_event_raises_ahead_and_is_not_learned_from():
    scene = Scene().burst("ads", 12, day=2).burst("ads", 12, day=3).burst("ads", 12, day=4)
    events = [
        {"from": "2027-01-06", "to": "2027-01-08", "match": "ads", "scale": 4},
        {"from": "2027-01-21", "to": "2027-01-22", "match": "audit", "scale": 4},
    ]
    made = plan(scene.history(), policy(events=events))
    assert (made.advice["ads"].target.tier, made.advice["audit"].target.tier) == ("t8", "t64")


def test_a_service_too_large_for_any_tier_is_left_alone():
    advice = plan(Scene(size=2).unhindered(), policy(capacity=False)).advice["checkout"]
    assert advice.target.keep == RESOURCES
    assert advice.summary == "No advice, because no tier gives it room to catch up."


def test_an_unmanaged_tenant_is_blamed_but_left_alone():
    made = plan(Scene().job("etl", 250).history(), policy(tenants=[{"match": "etl", "managed": False}]))
    assert set(offenders(made)) == {"etl"}
    assert made.advice["etl"].target.keep == RESOURCES


def gap(history, steps):
    for usage in history.usage.values():
        usage.mean[:, steps] = np.nan
    return history


@pytest.mark.parametrize(
    ("spoil", "lag", "why"),
    [
        (lambda h: h.between(h.end - 3 * DAY, h.end), 0, "it has 3 days of history, and a cut needs 7 days"),
        (lambda h: h, 2, "the history ended 2 days ago"),
        (lambda h: h.resampled(6 * HOUR), 0, "steps of 6 hours hide peaks"),
        (lambda h: replace(h, coarsest=DAY), 0, "steps of 1 day hide peaks"),
        (lambda h: with_signals(h, partial=np.arange(h.steps) > h.steps - 20), 0, "some brokers did not report"),
        (lambda h: gap(h, slice(288, 288 * 6)), 0, "36% of its hours are missing"),
        (lambda h: gap(h, slice(-288, None)), 0, "nothing has been heard of it for 1 day"),
    ],
)
def test_poor_data_supports_a_raise_but_no_cut(spoil, lag, why):
    history = spoil(Scene().history())
    made = plan(history, standing=Standing({"ads": LOOSE, "audit": TIGHT}), now=history.end + lag * DAY)
    ads, audit, mail = (made.advice[name] for name in ("ads", "audit", "mail"))
    assert ads.no_cut.startswith(why)
    assert (ads.target.quota, ads.target.keep) == (LOOSE, RESOURCES)
    assert mail.target.keep == RESOURCES  # a first quota is a cut too
    assert audit.target.quota.ingress >= 8 * MB


def test_a_cut_from_inferred_usage_is_advised_but_marked():
    advice = plan(replace(Scene().history(), inferred=frozenset({"ads"}))).advice["ads"]
    assert advice.target.tier == "t8"
    assert "inferred" in advice.no_cut


def test_a_direction_that_was_not_measured_is_kept():
    target = plan(Scene().unhindered(), standing=Standing({"mail": Quota(60 * MB, 192 * MB)})).advice["mail"].target
    assert (target.quota, target.sets) == (Quota(16 * MB, 192 * MB), (INGRESS,))


def test_loose_quotas_and_those_of_tenants_long_gone_are_reported():
    quotas = {"ads": LOOSE, "checkout": LOOSE, "gone": TIGHT, "silent": TIGHT, "<default>": TIGHT}
    made = plan(Scene().job("silent", 0).history(), standing=Standing(quotas, frozenset(quotas)))
    assert set(findings(made, FindingKind.OVERSIZED)) == {"ads"}
    assert set(findings(made, FindingKind.IDLE)) == {"gone", "silent"}


def test_growth_is_reported_before_it_bites():
    scene = Scene(weeks=4)
    scene.workloads["ads"] = scene.time.service("ads", 2.2 * MB, weekly_growth=0.08)
    finding = findings(plan(scene.history()), FindingKind.OUTGROWING)["ads"]
    assert WEEK < finding.expected - scene.now < 8 * WEEK


def test_the_default_quota():
    history = Scene().history()
    assert "`default_tier: t32`" in plan(history).default.summary
    default = plan(history, policy(default_tier="t32")).default
    assert default.target.quota == Quota(32 * MB, 96 * MB)
    assert default.risk.startswith("It is too small for checkout")
    guarded = policy(default_tier="t32", tenants=[{"match": "mail", "managed": False}])
    assert not plan(history, guarded).default.target.sets
