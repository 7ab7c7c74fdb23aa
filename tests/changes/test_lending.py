"""Loans, through the real cycle on a cluster of 100 MB/s whose services use 13."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from advisor.changes import decisions
from advisor.daemon.finishing import finish
from advisor.daemon.metrics import Scrape
from advisor.domain.clock import DAY, HOUR, MINUTE
from advisor.domain.history import Signal, Usage
from advisor.domain.journal import Happening
from advisor.domain.plan import Hourly, Replay, Role
from advisor.domain.platform import Health
from advisor.domain.proposal import Origin, State
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.domain.units import MB
from advisor.planning.standing import with_present_quota
from advisor.reports.explain import explain_lines
from advisor.reports.status import describe_status, read_status
from advisor.slack import follower
from advisor.store.outbox import Outbox
from tests.support.bench import BRONZE, GOLD, SILVER, Bench, megabytes
from tests.support.commands import cli
from tests.support.rig import START, policy

BASE = megabytes(15)
JOBS = "tenants: [{match: 'etl*', class: batch}]"


def lending(folder, more=JOBS, existing=None, **how):
    existing = existing or {"search": BRONZE, "checkout": GOLD, "etl": BASE}
    how.setdefault("rates", {"checkout": 10, "search": 3, "etl": 0})
    bench = Bench(folder, more=more, existing=existing, lending=True, **how)
    bench.simulated.shows_load = False  # so that the stated capacity alone decides
    return bench


def running_job(folder, **how):
    bench = lending(folder, **how)
    bench.send("etl", 400)
    bench.run(5 * MINUTE)
    return bench


def ingress(bench, tenant):
    return bench.raw(tenant).limit(Resource.INGRESS) / MB


def throttled(bench, tenant, length):
    return bench.simulated.throttled_minutes(bench.now - length, bench.now)[tenant]


@pytest.mark.parametrize(
    ("mode", "more", "lends"),
    [
        ("auto", "", True),
        ("auto", "lending: false", False),
        ("approve", "", False),
        ("approve", "lending: true", True),
        ("approve", "tenants: [{match: etl, mode: auto}]", True),
        ("advise", "lending: true", False),
        ("auto", "tenants: [{match: etl, hard_limit: true}]", False),
        ("auto", "tenants: [{match: etl, managed: false}]", False),
    ],
)
def test_who_may_borrow(mode, more, lends):
    assert policy(mode, more).lends_to("etl") == lends


@pytest.mark.parametrize("mode", ["auto", "approve"])
def test_a_service_that_triples_is_throttled_for_a_minute_and_returns_the_loan_after_a_day(tmp_path, mode):
    bench = lending(tmp_path, mode=mode)
    bench.send("search", 9)
    bench.run(30 * MINUTE)
    assert throttled(bench, "search", HOUR) == 1
    assert bench.raw("search") == megabytes(18, 12)  # twice what it used
    bench.send("search", 2)
    bench.run(23 * HOUR)
    assert ingress(bench, "search") == 18
    bench.run(HOUR + 5 * MINUTE)
    assert (bench.raw("search"), bench.last("search").state) == (BRONZE, State.RETURNED)
    assert bench.journal_agrees()


def test_a_service_that_grows_is_lent_more_before_it_is_throttled(tmp_path):
    bench = lending(tmp_path)
    for rate in np.geomspace(3, 30, 25):
        bench.send("search", rate)
        bench.run(MINUTE)
    assert throttled(bench, "search", HOUR) == 0


def test_a_throttle_that_is_still_reported_after_a_loan_takes_no_room_from_a_job(tmp_path, monkeypatch):
    bench = lending(tmp_path)
    read = bench.simulated.read

    def lingering(*span):
        history = read(*span)
        history.usage[Resource.INGRESS].throttled[history.rows["search"]] = True
        return history

    monkeypatch.setattr(bench.simulated, "read", lingering)
    bench.send("search", 6)
    bench.send("etl", 400)
    bench.run(5 * MINUTE)
    assert ingress(bench, "etl") == pytest.approx(93 - 10 - 6, abs=2.5)


def test_a_job_gets_what_is_free_and_gives_it_back_first(tmp_path):
    bench = running_job(tmp_path)
    assert ingress(bench, "etl") == pytest.approx(93 - 13, abs=1)
    bench.send("checkout", 50)
    bench.run(10 * MINUTE)
    assert ingress(bench, "etl") == pytest.approx(93 - 53, abs=3)
    assert bench.simulated.overloaded_minutes(bench.now - 7 * MINUTE, bench.now) == 0
    assert bench.journal(Happening.EPISODE) == []
    bench.send("checkout", 10)
    bench.run(2 * MINUTE)
    assert ingress(bench, "etl") == pytest.approx(93 - 13, abs=1)
    bench.send("etl", 0)
    bench.run(12 * MINUTE)
    assert bench.raw("etl") == BASE
    assert {proposal.origin for proposal in bench.proposals() if proposal.tenant == "etl"} == {Origin.LOAN}


def test_a_service_comes_before_a_job_up_to_four_times_its_quota(tmp_path):
    bench = running_job(tmp_path, existing={"search": SILVER, "etl": BASE})
    bench.send("search", 60)
    bench.run(8 * MINUTE)
    assert throttled(bench, "search", 5 * MINUTE) == 0


@pytest.mark.parametrize(("rule", "part"), [("", 1 / 2), ("priority: high", 2 / 3), ("finish_by: '02:00'", 0.75)])
def test_jobs_share_by_priority_and_deadline(tmp_path, rule, part):
    more = f"tenants: [{{match: etl, class: batch, {rule}}}, {{match: etl2, class: batch}}]"
    bench = lending(tmp_path, more, dict.fromkeys(("etl", "etl2"), BASE), rates={"a": 13, "etl": 0, "etl2": 0})
    bench.wish("etl", bench.plan.advice["etl"].target, role=Role.JOB, volume=Quota(58 * MB * 3600))
    bench.send("etl", 400)
    bench.send("etl2", 400)
    bench.run(20 * MINUTE)
    assert ingress(bench, "etl") + ingress(bench, "etl2") == pytest.approx(80, abs=4)
    assert ingress(bench, "etl") >= 80 * part - 3


def test_a_flood_with_no_quota_is_capped_only_after_the_loans_are_recalled(tmp_path):
    bench = running_job(tmp_path, existing={"etl": BASE})
    bench.send("checkout", 400)
    bench.run(12 * MINUTE)
    (episode,) = bench.journal(Happening.EPISODE)
    assert episode.tenant == "checkout"
    assert bench.journal(Happening.RECALLED, tenant="etl")[0].id < episode.id
    assert bench.simulated.overloaded_minutes(bench.now - 3 * MINUTE, bench.now) == 0
    assert ingress(bench, "etl") + ingress(bench, "checkout") == pytest.approx(90, abs=4)


def test_no_loan_passes_max_tier_a_hard_limit_or_an_override(tmp_path):
    rules = "tenants: [{match: etl, max_tier: silver}, {match: search, hard_limit: true}]"
    bench = lending(tmp_path, rules, dict.fromkeys(("etl", "search"), BRONZE))
    bench.override("checkout", "bronze")
    for tenant in ("etl", "search"):
        bench.send(tenant, 30)
    bench.run(10 * MINUTE)
    assert [ingress(bench, tenant) for tenant in ("etl", "search", "checkout")] == [16, 4, 4]
    assert bench.proposals("search") == []


@pytest.mark.parametrize("entry", ["etl", DEFAULT_TENANT])
def test_an_override_ends_a_loan(tmp_path, entry):
    bench = running_job(tmp_path, existing={DEFAULT_TENANT: GOLD})
    assert ingress(bench, "etl") > 64
    bench.override(entry, "silver")
    bench.run(5 * MINUTE)
    assert throttled(bench, "etl", MINUTE) == 1
    assert bench.raw("etl") == (SILVER if entry == "etl" else NO_QUOTA)


def test_a_loan_is_sized_by_the_busiest_broker(tmp_path):
    bench = lending(tmp_path, brokers=2)
    bench.simulated.shares[bench.simulated.tenants.index("etl")] = 1
    bench.send("etl", 400)
    bench.run(6 * MINUTE)
    assert ingress(bench, "etl") == pytest.approx((93 - 13) / 2, abs=2)


def test_egress_and_request_time_are_lent_too(tmp_path):
    bench = lending(tmp_path, existing={"search": replace(BRONZE, request_percentage=50)})
    bench.simulated.demand[(bench.now - START) // MINUTE :, 1, bench.simulated.tenants.index("search")] = 30 * MB
    read = bench.source.read

    def with_request_time(start, end, step):
        history = read(start, end, step)
        time = np.full((len(history.tenants), history.steps), 45, np.float32)
        return replace(history, usage={**history.usage, Resource.REQUEST: Usage.of(time)})

    bench.source.read = with_request_time
    bench.run(15 * MINUTE)
    assert bench.raw("search") == Quota(4 * MB, 60 * MB, 90)


@pytest.mark.parametrize(("shows_load", "lent"), [(True, 0.93 * 0.8 / 0.85 * 100 - 13), (False, 4 * 15)])
def test_with_no_capacity_known_load_sizes_the_loan_or_else_it_is_bounded(tmp_path, shows_load, lent):
    bench = lending(tmp_path)
    bench.plan.capacity.clear()
    bench.replan()
    bench.simulated.shows_load = shows_load
    bench.send("etl", 400)
    bench.run(20 * MINUTE)
    assert ingress(bench, "etl") == pytest.approx(lent, rel=0.05)


def test_slow_requests_halve_the_loans_which_then_grow_back_slowly(tmp_path):
    bench = running_job(tmp_path)
    read, slow = bench.source.read, (bench.now + 5 * MINUTE, bench.now + 7 * MINUTE)

    def with_canary(start, end, step):
        history = read(start, end, step)
        delays = [500 if slow[0] <= history.time(index) < slow[1] else 3 for index in range(history.steps)]
        return replace(history, signals={**history.signals, Signal.CANARY_MS: np.array(delays, np.float32)})

    bench.source.read = with_canary
    bench.run(9 * MINUTE)
    assert 40 < ingress(bench, "etl") < 60
    bench.run(15 * MINUTE)
    assert ingress(bench, "etl") > 75


def test_readings_that_are_minutes_late_cause_no_swings(tmp_path):
    bench = lending(tmp_path)
    bench.source.delay = 3 * MINUTE
    bench.send("etl", 400)
    bench.run(40 * MINUTE)
    assert (bench.ingress_writes("etl"), bench.simulated.overloaded_minutes(START, bench.now)) == ([80], 0)


@pytest.mark.parametrize("fault", ["down", "empty", "partial"])
def test_without_readings_a_large_loan_ends_within_a_quarter_of_an_hour(tmp_path, fault):
    bench = running_job(tmp_path)
    bench.source.fault = fault
    bench.run(5 * MINUTE, troubles_expected=True)
    assert ingress(bench, "etl") == 80
    bench.run(12 * MINUTE, troubles_expected=True)
    assert bench.raw("etl") == BASE


def test_a_recall_stops_where_buffered_messages_would_expire(tmp_path):
    bench = running_job(
        tmp_path,
        more="tenants: [{match: other, managed: false}]",
        existing={"etl": BRONZE},
        rates={"large": 45, "other": 10, "etl": 0},
    )
    bench.send("other", 45)
    bench.run(6 * MINUTE)
    assert 12 <= ingress(bench, "etl") < 14


def test_a_pause_starts_no_loan_but_still_recalls(tmp_path):
    bench = running_job(tmp_path)
    bench.decide(decisions.pause)
    bench.send("search", 9)
    bench.send("checkout", 50)
    bench.run(6 * MINUTE)
    assert (bench.raw("search"), ingress(bench, "etl") < 45) == (BRONZE, True)


def test_during_a_recovery_services_borrow_and_jobs_do_not(tmp_path):
    bench = lending(tmp_path)
    bench.simulated.condition = Health(1, "broker 2 is missing")
    bench.send("search", 9)
    bench.send("etl", 400)
    bench.run(30 * MINUTE)
    assert (throttled(bench, "search", HOUR), bench.raw("etl")) == (1, BASE)
    assert bench.journal(Happening.RECALLED) == []


@pytest.mark.parametrize("holder", ["closing", "command"])
def test_a_shutdown_or_the_next_command_after_a_crash_recalls_every_loan(tmp_path, holder):
    bench = running_job(tmp_path)
    bench.restart()
    finish(bench.cycle.executor, None, bench.policy, bench.clock, holder)
    assert (bench.raw("etl"), bench.last("etl").state) == (BASE, State.RETURNED)
    assert bench.ingress_writes("etl") == [80, 33.9, 15]


def test_a_single_cycle_lends_nothing_and_raises_by_a_proposal(tmp_path):
    bench = lending(tmp_path)
    bench.send("search", 9)
    bench.clock.sleep(3 * MINUTE)
    bench.cycle.run_last(bench.policy, lambda *_: None)
    assert (bench.last("search").origin, ingress(bench, "search")) == (Origin.THROTTLING, 16)


def test_turning_lending_off_recalls_the_loans(tmp_path):
    bench = running_job(tmp_path)
    bench.lending = False
    bench.edit_policy("auto", JOBS)
    bench.run(2 * MINUTE)
    assert bench.raw("etl") == BASE


def test_a_loan_that_a_person_takes_back_stays_away_for_an_hour(tmp_path):
    bench = running_job(tmp_path)
    bench.decide(decisions.roll_back, bench.last("etl").id)
    bench.run(55 * MINUTE)
    assert bench.raw("etl") == BASE
    bench.run(10 * MINUTE)
    assert ingress(bench, "etl") == 80


def test_a_key_that_someone_else_has_set_is_not_lent_over(tmp_path):
    bench = running_job(tmp_path)
    bench.simulated.write({"etl": megabytes(20)})
    bench.run(20 * MINUTE)
    assert bench.raw("etl") == megabytes(20)


def test_loans_start_no_cooldown_and_do_not_count_against_a_change(tmp_path):
    bench = running_job(tmp_path)
    bench.send("etl", 0)
    bench.run(15 * MINUTE)
    bench.wish("etl", "silver", role=Role.JOB, replay=Replay(7, 0, 0))
    bench.send("etl", 400)
    bench.run(2 * HOUR)
    bench.send("etl", 0)
    bench.run(15 * MINUTE)
    bench.skip(DAY)
    (tier,) = (proposal for proposal in bench.proposals("etl") if not proposal.is_loan)
    assert (tier.state, tier.note) == (State.VERIFIED, "The tenant was not throttled apart from its loans.")


def test_the_forecast_lends_ahead_of_a_rise_and_keeps_room_for_it(tmp_path):
    bench = lending(tmp_path)
    hour = START + HOUR
    bench.plan.services[Resource.INGRESS] = Hourly(hour, (13 * MB, 40 * MB))
    bench.wish("search", bench.plan.advice["search"].target, ahead={Resource.INGRESS: Hourly(hour, (3 * MB, 30 * MB))})
    bench.wish("etl", bench.plan.advice["etl"].target, role=Role.JOB)
    bench.send("etl", 400)
    bench.run(hour + HOUR - bench.now)
    bench.send("search", 30)
    bench.run(10 * MINUTE)
    assert (throttled(bench, "search", HOUR), bench.simulated.overloaded_minutes(START, bench.now)) == (0, 0)


def test_loans_show_in_status_explain_and_the_metrics_but_not_in_slack(tmp_path):
    bench = lending(tmp_path)
    follower.begin(bench.store, bench.now)
    bench.send("etl", 400)
    assert "1 loan" in bench.run(5 * MINUTE).sentence
    store, now, loan = bench.store, bench.now, "80 MB/s of ingress, above its quota of 15 MB/s"
    assert f"Loan:        etl may use {loan}." in describe_status(read_status(store, True, now), now)
    assert loan in "\n".join(explain_lines(with_present_quota(bench.plan.advice["etl"], store, bench.policy)))
    assert "80 MB/s in, while there is room" in cli("proposals", "--all", "--database", bench.path).out
    metrics = Scrape(store, bench.policy, None, (), None, now).text().decode()
    assert 'loan_rate{kafka_cluster="test",resource="ingress",tenant="etl"} 8e+07' in metrics
    bench.send("etl", 0)
    bench.run(15 * MINUTE)
    follower.follow(store, bench.policy, bench.now)
    assert Outbox(store.connection).due(bench.now + DAY) == []


def test_a_loan_of_one_resource_does_not_put_off_the_cap_on_a_flood_of_another(tmp_path):
    bench = lending(tmp_path, existing={"search": BRONZE})
    bench.simulated.demand[(bench.now - START) // MINUTE :, 1, bench.simulated.tenants.index("search")] = 100 * MB
    bench.run(5 * MINUTE)
    bench.send("checkout", 400)
    bench.run(20 * MINUTE)
    assert bench.simulated.overloaded_minutes(START, bench.now) <= 3


@pytest.mark.parametrize("change", ["raised", "rolled back", "overridden", "max_tier"])
def test_a_loan_over_a_default_ends_with_no_reading_once_it_is_wrong(tmp_path, change):
    bench = lending(tmp_path, "", {"checkout": GOLD}, mode="approve")
    default = bench.grant(DEFAULT_TENANT, "bronze")
    bench.settle()
    bench.send("search", 5)
    bench.run(15 * MINUTE)
    assert ingress(bench, "search") == 10
    bench.source.fault = "down"
    if change == "rolled back":
        bench.decide(decisions.roll_back, default)
    elif change == "max_tier":
        bench.edit_policy("approve", "tenants: [{match: search, max_tier: bronze}]")
    else:
        (bench.grant if change == "raised" else bench.override)(
            DEFAULT_TENANT, "gold" if change == "raised" else "bronze"
        )
    bench.run(2 * MINUTE, troubles_expected=True)
    assert bench.raw("search") == NO_QUOTA


def test_a_service_whose_loan_a_person_takes_back_is_not_raised_another_way(tmp_path):
    bench = lending(tmp_path)
    bench.send("search", 9)
    bench.run(3 * MINUTE)
    bench.decide(decisions.roll_back, bench.last("search").id)
    bench.run(50 * MINUTE)
    assert bench.raw("search") == BRONZE


def test_a_pair_does_not_borrow_above_its_users_quota(tmp_path):
    bench = lending(tmp_path, existing={"app": BRONZE}, rates={"user=app,client-id=web": 30})
    bench.run(10 * MINUTE)
    assert bench.simulated.quotas() == {"app": BRONZE}


def test_a_default_that_someone_else_has_just_lowered_is_not_lent_over(tmp_path):
    bench = lending(tmp_path, existing={DEFAULT_TENANT: SILVER})
    bench.simulated.write({DEFAULT_TENANT: BRONZE})
    bench.run(20 * MINUTE)
    assert bench.simulated.quotas() == {DEFAULT_TENANT: BRONZE}


def test_status_shows_a_loan_only_as_the_cluster_has_it(tmp_path):
    bench = lending(tmp_path)
    bench.cluster.refuses = {"etl"}
    bench.send("etl", 400)
    bench.run(3 * MINUTE)
    assert read_status(bench.store, True, bench.now).loans == ()
    bench.cluster.refuses = set()
    bench.grant("etl", "silver")
    bench.run(10 * MINUTE)
    (loan,) = read_status(bench.store, True, bench.now).loans
    assert (loan.rate, loan.quota) == (80 * MB, 16 * MB)


def test_a_cap_that_only_strain_called_for_is_eased_a_little_at_a_time(tmp_path):
    bench = lending(tmp_path, existing={"search": BRONZE})
    bench.plan.capacity.clear()
    bench.replan()
    bench.simulated.shows_load = True
    bench.send("etl", 400)
    bench.run(30 * MINUTE)
    (cap,) = (proposal for proposal in bench.proposals("etl") if not proposal.is_loan)
    rates = [rate for rate in bench.ingress_writes("etl") if rate < 100]
    assert rates[0] * MB == cap.target.quota.ingress
    assert max(later / earlier for earlier, later in pairwise(rates)) == pytest.approx(1.3, abs=0.01)
    assert len(rates) == 3
