"""Recognising jobs, and their caps and windows."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from advisor.advice.profiles import survey
from advisor.domain.clock import DAY, HOUR, WEEK
from advisor.domain.plan import Role, Standing
from advisor.domain.quota import Quota, Resource
from advisor.domain.units import MB
from advisor.planning.plans import compute_plan
from advisor.planning.subject import FileSubject
from models.jobs import Rhythm
from tests.support.scenes import Scene, offenders, plan, policy


def job_of(history, name="etl"):
    return survey(history, policy(), Standing()).profiles[Resource.INGRESS].jobs[history.rows[name]]


def highest(advice):
    return max(quota.ingress for quota in (advice.target.quota, *(window.quota for window in advice.target.windows)))


@pytest.mark.parametrize(
    ("weekdays", "rhythm", "days"),
    [((), Rhythm.DAILY, tuple(range(7))), ((5,), Rhythm.WEEKLY, (5,)), (range(5), Rhythm.WEEKLY, tuple(range(5)))],
)
def test_schedule_volume_and_speed_are_recognised(weekdays, rhythm, days):
    job = job_of(Scene(weeks=4).job("etl", 30, hour=3, hours=2, weekdays=weekdays).unhindered())
    assert (job.rhythm, job.days, job.speed) == (rhythm, days, 30 * MB)
    assert job.start == pytest.approx(180, abs=5)
    assert job.volume == pytest.approx(30 * MB * 7200, rel=0.1)


def test_a_single_backfill_gets_a_cap_that_is_safe_at_any_hour():
    history = Scene().job("etl", 0).burst("etl", 200, day=4).history()
    assert job_of(history).rhythm is Rhythm.ONE_OFF
    target = plan(history).advice["etl"].target
    assert not target.windows
    assert 25 * MB < target.quota.ingress < 41 * MB  # the services peak at 59 MB/s


def test_a_weekly_job_gets_its_windows_on_that_day():
    target = plan(Scene(weeks=4).job("etl", 200, weekdays=[5]).history()).advice["etl"].target
    assert {window.span.days for window in target.windows} == {("sat",)}


def test_a_job_that_trickles_between_runs_is_still_a_job():
    scene = Scene().job("etl", 200)
    scene.workloads["etl"].ingress[:] += 0.5 * MB
    advice = plan(scene.history()).advice["etl"]
    assert advice.role is Role.JOB
    assert advice.target.windows


def test_a_service_that_is_also_a_job_keeps_room_for_the_service():
    scene = Scene(ahead=1)
    scene.workloads["search"].ingress[:] += scene.time.job("search", 120 * MB, 2, HOUR).ingress
    running = scene.run()
    made = running.plan(policy())
    assert set(offenders(made)) == {"search"}
    assert made.advice["search"].target.quota.ingress > 2 * 12 * MB
    running.follow(made, WEEK)
    starved = running.cluster.starved_minutes(scene.now, scene.now + WEEK)
    assert {name for name, minutes in starved.items() if minutes} == {"search"}


def test_the_policys_class_overrides_what_is_recognised():
    rules = policy(tenants=[{"match": "etl", "class": "service"}, {"match": "mail", "class": "batch"}])
    made = plan(Scene().job("etl", 25).history(), rules)
    assert (made.advice["etl"].role, made.advice["etl"].target.tier) == (Role.SERVICE, "t64")
    assert made.advice["mail"].role is Role.JOB


def test_jobs_share_by_priority():
    rules = policy(tenants=[{"match": "one", "priority": "high"}, {"match": "two", "producer_buffer": "32 MiB"}])
    made = plan(Scene().job("one", 100).job("two", 100).history(), rules)
    assert made.advice["one"].target.quota.ingress == pytest.approx(
        2 * made.advice["two"].target.quota.ingress, rel=0.1
    )
    assert made.advice["one"].replay.finish_after < made.advice["two"].replay.finish_after
    assert made.replay.starved_after == 0


def test_jobs_at_different_hours_do_not_share():
    alone = plan(Scene().job("one", 90).history()).advice["one"]
    apart = plan(Scene().job("one", 90).job("two", 90, hour=20).history()).advice["one"]
    assert highest(apart) == pytest.approx(highest(alone), rel=0.05)


def test_a_deadline_takes_share_from_a_job_that_has_none():
    history = Scene().job("one", 100).job("two", 100).history()
    assert plan(history).advice["one"].replay.finish_after > 4.5 * 60
    advice = plan(history, policy(tenants=[{"match": "one", "finish_by": "04:30"}])).advice["one"]
    assert advice.replay.finish_after <= 4.5 * 60
    assert "(due 04:30)" in advice.replay.summary
    assert "cannot both be had" not in advice.risk


def test_a_deadline_that_no_cap_meets_comes_with_a_start_time_that_does():
    rules = policy(tenants=[{"match": "etl", "finish_by": "06:00"}])
    risk = plan(Scene().job("etl", 200, hour=4).history(), rules).advice["etl"].risk
    assert "cannot both be had" in risk
    assert "of ingress capacity" in risk
    hour, minute = map(int, risk.split("start it by ")[1][:5].split(":"))
    moved = plan(Scene().job("etl", 200, hour=hour + minute / 60).history(), rules).advice["etl"]
    assert "cannot both be had" not in moved.risk


def test_a_cap_that_runs_into_the_next_run_says_so():
    made = plan(Scene().job("etl", 1000).history(), policy(cluster={"windows": False}))
    assert not made.advice["etl"].target.windows
    assert "still going when the next starts" in made.advice["etl"].risk


def test_a_window_across_midnight_belongs_to_the_day_on_which_it_starts():
    scene = Scene(weeks=4, ahead=1).job("etl", 150, hour=23.5, weekdays=[4])
    running = scene.run()
    made = running.plan(policy())
    target = made.advice["etl"].target
    friday = scene.now + 4 * DAY
    assert target.at(friday + 23.5 * HOUR, UTC).ingress > 1.3 * target.quota.ingress
    assert target.at(friday + 25 * HOUR, UTC).ingress > 1.3 * target.quota.ingress
    assert target.at(friday + HOUR, UTC) == target.quota
    running.follow(made, WEEK)
    assert running.starved(WEEK) == 0


@pytest.mark.parametrize("first_day", [8, 22])
def test_windows_cover_a_job_on_utc_across_a_clock_change(first_day):
    """Berlin's clocks change on 28 March: in the week ahead, or within the history."""
    scene = Scene(start=datetime(2027, 3, first_day, tzinfo=UTC)).job("etl", 150, hour=2)
    target = plan(scene.history(), policy(timezone="Europe/Berlin")).advice["etl"].target
    for day in range(8):
        for hour in (2, 3.5):
            moment = scene.now + day * DAY + hour * HOUR
            assert target.at(moment, ZoneInfo("Europe/Berlin")).ingress > 1.3 * target.quota.ingress


def test_a_cap_stays_put_after_the_harm_has_left_the_history():
    running = Scene(ahead=6).job("etl", 250).run()
    targets = []
    for _ in range(6):
        made = running.plan(policy())
        targets.append(made.advice["etl"].target)
        running.follow(made, WEEK)
    assert not offenders(made)
    assert len(set(targets)) == 1
    assert running.starved(6 * WEEK) == 0


def test_a_capped_job_is_not_released_when_capacity_is_unknown():
    advice = plan(Scene().job("etl", 250).history({"etl": Quota(30 * MB)}), policy(capacity=False)).advice["etl"]
    assert Resource.INGRESS in advice.target.keep


def test_a_month_end_peak_counts_once_it_has_been_seen_twice():
    scene = Scene(weeks=11)
    for day in (27, 55):  # 31 January and 28 February
        scene.burst("ads", 14, day)
    whole = scene.unhindered()
    recent = whole.between(whole.end - 4 * WEEK, whole.end)
    assert plan(recent).advice["ads"].target.tier == "t8"
    advice = compute_plan(FileSubject(whole), policy()).advice["ads"]
    assert advice.peak.ingress >= 14 * MB
    assert advice.target.tier in ("t32", "t64")


def test_a_job_that_runs_twice_a_day_is_raised_for_both_runs():
    scene = Scene().job("etl", 150, hour=21)
    scene.workloads["etl"].ingress[:] += scene.time.job("etl", 150 * MB, 3, HOUR).ingress
    made = plan(scene.history())
    target = made.advice["etl"].target
    for hour in (3, 22):
        assert target.at(scene.now + hour * HOUR, UTC).ingress > 1.2 * target.quota.ingress
    assert made.replay.starved_after == 0


def test_deadlines_that_can_all_be_met_are():
    scene = Scene().job("a", 100).job("b", 80, hour=2.5).job("c", 60, hour=3)
    dues = {"a": "05:00", "b": "06:00", "c": "08:00"}
    made = plan(scene.history(), policy(tenants=[{"match": name, "finish_by": due} for name, due in dues.items()]))
    assert not [name for name in dues if "cannot both be had" in made.advice[name].risk]
    assert made.replay.starved_after == 0


def test_an_hourly_job_does_not_pass_its_victims_catch_up_off_as_their_demand():
    scene = Scene().job("etl", 0)
    scene.workloads["etl"].ingress[np.arange(scene.time.steps) % 12 < 4] = 130 * MB
    made = plan(scene.history())
    assert set(offenders(made)) == {"etl"}
    assert made.advice["etl"].summary.startswith("etl fills ingress every hour")
    assert made.advice["checkout"].peak.ingress == pytest.approx(scene.workloads["checkout"].ingress.max(), rel=0.15)


@pytest.mark.parametrize("rate", [200, 40])
def test_a_fortnightly_job_that_trickles_is_no_runaway(rate):
    scene = Scene(weeks=4).job("etl", 0)
    scene.workloads["etl"].ingress[:] = 0.5 * MB
    made = plan(scene.burst("etl", rate, 3, hour=2, hours=1).burst("etl", rate, 17, hour=2, hours=1).history())
    assert "a fortnightly job that starts around 02:00 on Thu" in made.advice["etl"].summary
    assert highest(made.advice["etl"]) >= 40 * MB


def test_windows_of_nearly_one_rate_are_one_window():
    history = Scene().job("etl", 200).history()
    for usage in history.usage.values():
        usage.mean[:, 900:1500] = np.nan  # a run that is cut short makes the start less sure, and the window longer
    made = plan(history)
    assert len(made.advice["etl"].target.windows) == 1
    assert "on 12 of 12 nights" in made.advice["etl"].summary


@pytest.mark.parametrize(("rate", "silent_days", "is_capped"), [(200, 0, True), (200, 3, False), (40, 0, False)])
def test_a_job_with_no_rows_between_runs_is_capped_only_for_harm_that_was_seen(rate, silent_days, is_capped):
    history = Scene().job("etl", rate).history()
    for usage in history.usage.values():
        etl = usage.mean[history.rows["etl"]]
        etl[(etl == 0) | (np.arange(history.steps) >= history.steps - 288 * silent_days)] = np.nan
    advice = plan(history).advice["etl"]
    assert advice.target.sets == (Resource.INGRESS,) * is_capped
    assert advice.no_cut  # so that a person decides


def test_windows_follow_a_job_that_was_moved():
    scene = Scene().job("etl", 200)
    moved = scene.time.job("etl", 200 * MB, 20, HOUR).ingress
    scene.workloads["etl"].ingress[288 * 10 :] = moved[288 * 10 :]
    advice = plan(scene.history()).advice["etl"]
    assert "on 10 of 14 nights, and 4 times at other hours" in advice.summary
    assert advice.target.at(scene.now + 22.5 * HOUR, UTC).ingress > advice.target.quota.ingress
    assert advice.target.at(scene.now + 3 * HOUR, UTC) == advice.target.quota


def test_many_jobs_that_seldom_meet_are_not_capped_as_if_they_always_did():
    scene, random = Scene(), np.random.default_rng(0)
    names = [f"job-{number}" for number in range(12)]
    for name in names:
        scene.job(name, 0)
        for day in random.choice(14, 6, replace=False):
            scene.burst(name, 20, int(day), hour=random.uniform(0, 23), hours=0.5)
    made = plan(scene.history())
    assert sum(made.advice[name].target.quota.ingress for name in names) > 100 * MB
    assert made.replay.starved_after == 0


@pytest.mark.parametrize(
    ("rate", "rule", "cure"), [(200, {"max_tier": "t16"}, "raise its max_tier."), (20, {}, "start it earlier.")]
)
def test_a_missed_deadline_is_put_down_to_its_real_cause(rate, rule, cure):
    rules = policy(tenants=[{"match": "etl", "finish_by": "04:00", **rule}])
    risk = plan(Scene().job("etl", rate, hours=3 if rate == 20 else 1).history(), rules).advice["etl"].risk
    assert risk.endswith(cure)
    assert "other tenants" not in risk
