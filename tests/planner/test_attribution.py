"""Who is blamed, and who is not."""

from dataclasses import replace

import numpy as np
import pytest

from advisor.domain.clock import WEEK
from advisor.domain.history import Gauge, Usage, broker_traffic, unattributed
from advisor.domain.plan import FindingKind, Role, Standing
from advisor.domain.quota import Resource
from advisor.domain.units import MB
from tests.support.scenes import SERVICES, TIERS, Scene, findings, offenders, plan, policy, with_signals

INGRESS = Resource.INGRESS


def test_a_nightly_job_is_blamed_and_its_cap_ends_the_starvation():
    running = Scene(ahead=1).job("etl", 250).job("backup", 3).run()
    made = running.plan(policy())

    (finding,) = offenders(made).values()
    assert (finding.principal, finding.direction, finding.blame) == ("etl", INGRESS, 1)
    assert set(finding.victims) == set(SERVICES)
    assert finding.summary.startswith("etl fills ingress from 02:0")
    assert "on 14 of 14 nights" in finding.summary
    assert len(made.episodes) == 14
    assert made.capacity[Resource.EGRESS].basis == "from the policy"  # the load is none of its doing
    assert not findings(made, FindingKind.UNDERSIZED)

    truly_starved = running.starved(2 * WEEK)
    assert made.replay.starved_before == pytest.approx(truly_starved, rel=0.3)
    assert made.replay.starved_after == 0
    running.follow(made, WEEK)
    assert running.starved(WEEK) == 0


def test_two_jobs_that_only_hurt_together_share_the_blame():
    found = offenders(plan(Scene().job("one", 60).job("two", 45).history()))
    assert set(found) == {"one", "two"}
    assert found["one"].blame == pytest.approx(60 / 105, abs=0.03)
    assert found["one"].blame + found["two"].blame == pytest.approx(1, abs=0.01)


def test_a_job_that_fits_is_not_blamed_or_slowed():
    made = plan(Scene().job("etl", 40).history())
    assert not made.episodes
    assert not offenders(made)
    assert made.advice["etl"].replay.finish_after == made.advice["etl"].replay.finish_before


def test_a_large_steady_tenant_is_not_blamed():
    scene = Scene(size=0.3).job("etl", 45)
    scene.change("checkout", ingress=np.full(scene.time.steps, 60 * MB))
    assert set(offenders(plan(scene.history()))) == {"etl"}


def test_a_victims_burst_is_not_blamed_even_when_it_fills_the_cluster():
    history = Scene().job("etl", 75, hours=2).unhindered()
    etl, checkout = (history.usage[INGRESS].mean[history.rows[name]] for name in ("etl", "checkout"))
    checkout[etl > 0], etl[etl > 0] = 0, 85 * MB
    for end in np.flatnonzero(np.diff(etl) < 0) + 1:
        checkout[end : end + 2] = 85 * MB
    made = plan(history)
    assert set(offenders(made)) == {"etl"}
    assert made.advice["checkout"].role is Role.SERVICE
    assert made.advice["checkout"].target.tier == "t64"


def test_when_everyone_is_at_their_usual_peak_the_cluster_is_too_small():
    made = plan(Scene(size=1.85).history())
    assert not offenders(made)
    assert findings(made, FindingKind.UNDERSIZED)[None].direction is INGRESS


def test_a_shared_principal_should_be_split():
    assert "give each its own" in offenders(plan(Scene().job("ANONYMOUS", 200).history()))["ANONYMOUS"].summary


def test_capacity_is_estimated_from_a_ceiling():
    made = plan(Scene().job("etl", 250).history(), policy(capacity=False))
    assert made.capacity[INGRESS].rate == pytest.approx(100 * MB, rel=0.02)
    assert Resource.EGRESS not in made.capacity
    assert set(offenders(made)) == {"etl"}


def test_a_job_at_its_own_top_speed_is_no_ceiling_and_tiers_are_still_advised():
    made = plan(Scene().job("etl", 50).history(), policy(capacity=False))
    assert not made.capacity
    assert made.notes[0].startswith("No capacity is known for ingress or egress")
    assert (made.advice["mail"].target.tier, made.advice["etl"].target.tier) == ("t16", "t64")


@pytest.mark.parametrize("stated", [True, False])
def test_load_alone_is_harm_and_caps_hold_it_under_80_percent(stated):
    history = Scene().job("etl", 68).unhindered()
    made = plan(with_signals(history, load=history.total(INGRESS) / (100 * MB)), policy(capacity=stated))
    assert made.capacity[INGRESS].rate == pytest.approx(80 * MB, rel=0.01)
    assert "no dip in bytes" in offenders(made)["etl"].summary
    assert made.replay.starved_before > 0 == made.replay.starved_after

    rates, target = history.usage[INGRESS].mean, made.advice["etl"].target
    caps = [target.at(history.time(step), policy().timezone).ingress for step in range(0, history.steps, 3)]
    assert np.quantile(rates[:-1, ::3].sum(axis=0) + caps, 0.99) < 80 * MB


@pytest.mark.parametrize(
    ("signal", "calm", "slow"), [("queue_ms", 2, 400), ("canary_ms", 20, 900), ("cluster_throttled", 0, 1)]
)
def test_latency_gives_a_capacity_with_its_uncertainty(signal, calm, slow):
    history = Scene().job("etl", 90).unhindered()
    delay = np.where(history.total(INGRESS) > 85 * MB, slow, calm)
    made = plan(with_signals(history, **{signal: delay}), policy(capacity=False))
    capacity = made.capacity[INGRESS]
    assert capacity.low < capacity.rate < 85 * MB < capacity.high
    assert set(offenders(made)) == {"etl"}


def test_a_tenants_own_harm_query_names_it_as_the_victim():
    history = Scene().job("etl", 90).unhindered()
    lag = np.tile(np.where(history.total(INGRESS) > 85 * MB, 30, 1).astype(np.float32), (len(history.tenants), 1))
    history = replace(history, usage={**history.usage, Gauge.HARM: Usage.of(lag)})
    rules = [
        {"match": "mail", "harm": {"query": "lag", "above": 10}},
        {"match": "ads", "harm": {"query": "lag", "above": 60}},
    ]
    assert offenders(plan(history, policy(capacity=False, tenants=rules)))["etl"].victims == ("mail",)


def test_latency_that_no_traffic_explains_blames_nobody():
    history = Scene().job("etl", 40).unhindered()
    delay = np.where(np.random.default_rng(1).random(history.steps) < 0.02, 500, 2)
    assert not plan(with_signals(history, queue_ms=delay)).episodes


@pytest.mark.parametrize("hours", [2, 24])
def test_a_request_time_hog_gets_a_request_percentage(hours):
    history = Scene().unhindered()
    time = history.usage[INGRESS].mean / MB * 2  # 120% of a thread at the daily peak
    time[history.rows["ads"], np.arange(history.steps) % 288 < 12 * hours] = 300
    history = replace(history, usage={**history.usage, Resource.REQUEST: Usage.of(time)})
    made = plan(with_signals(history, load=np.minimum(time.sum(axis=0) / 400, 1)))

    assert {(f.principal, f.direction) for f in made.findings if f.victims} == {("ads", Resource.REQUEST)}
    quota = made.advice["ads"].target.quota
    assert 100 < quota.request_percentage < 0.8 * 400 - 110
    assert quota.ingress == 8 * MB
    assert Resource.REQUEST in made.advice["mail"].target.keep


@pytest.mark.parametrize("shares_known", [True, False])
def test_a_job_that_fills_one_broker_is_capped_to_fit_that_broker(shares_known):
    history = Scene().job("etl", 20).unhindered()
    rates = history.usage[INGRESS].mean
    share = np.full(rates.shape, 0.25, np.float16)
    share[-1] = 1
    brokers = {broker_traffic(INGRESS, str(n)): rates[:-1].sum(axis=0) / 4 + rates[-1] * (n == 2) for n in range(4)}
    history = replace(history, usage={INGRESS: Usage(rates, rates, None, share if shares_known else None)})
    made = plan(with_signals(history, **brokers))

    assert "etl fills ingress on broker 2" in offenders(made)["etl"].summary
    highest = max(window.quota.ingress for window in made.advice["etl"].target.windows)
    assert 12 * MB < highest < 25 * MB - 24 * MB / 4


def test_lossy_victims_are_found_and_keep_their_tier():
    scene = Scene().job("etl", 250)
    for name in SERVICES:
        scene.change(name, keeps_backlog=False)
    made = plan(scene.history())
    assert set(offenders(made)["etl"].victims) == set(SERVICES)
    assert made.advice["mail"].target.tier == "t16"


def test_recovery_blames_nobody_and_teaches_nothing():
    history = Scene().burst("mail", 200, day=3).burst("mail", 200, day=5).unhindered()
    recovering = np.isin(np.arange(history.steps) // 288, (3, 5))
    made = plan(with_signals(history, recovering=recovering))
    assert not made.episodes
    assert made.advice["mail"].target.tier == "t16"


def test_unattributed_traffic_counts_toward_load_but_cuts_no_service():
    history = Scene().unhindered()
    unknown = np.where(np.arange(history.steps) % 288 < 24, 90 * MB, 0)
    made = plan(with_signals(history, **{unattributed(INGRESS): unknown}))
    assert len(made.episodes) == 14
    assert not offenders(made)
    assert [a.target for a in made.advice.values()] == [a.target for a in plan(history).advice.values()]


def test_capacity_comes_from_the_platform_when_the_policy_has_none():
    standing = Standing(capacity=replace(policy().ladder[next(iter(TIERS))], ingress=90 * MB, egress=None))
    assert plan(Scene().unhindered(), policy(capacity=False), standing).capacity[INGRESS].rate == 90 * MB
