"""Each shared threshold has a small scene, which holds with it and fails with the value that would switch it off."""

import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from advisor.advice.lending import Claim, share_room
from advisor.advice.live import StrainWatch
from advisor.advice.room import Room, measure_room
from advisor.advice.saturation import Traffic, at_capacity, signs_of_strain
from advisor.domain.clock import HOUR, MINUTE
from advisor.domain.history import History, Signal, Usage
from advisor.domain.plan import Hourly
from advisor.domain.quota import Resource
from advisor.domain.units import MB
from models import thresholds
from models.contention import blame, usual_levels
from tests.support.bench import BRONZE, Bench, megabytes
from tests.support.rig import START, policy

SCENES = {}


def pins(name, without):
    return lambda scene: SCENES.setdefault(name, (scene, without))


def signals(**values):
    steps = len(next(iter(values.values())))
    return History(START, MINUTE, steps, (), {}, {Signal(name): np.array(v, np.float32) for name, v in values.items()})


def is_strained(history, **how):
    return any(steps[-1] for steps in signs_of_strain(history, None, **how).values())


def is_full(free, throttled):
    usage = Usage.of(np.array([[free], [throttled]], np.float32), np.array([[False], [True]]))
    return at_capacity(usage, usage.mean.sum(axis=0), 100)[0]


def allowance(**claim):
    (move,) = share_room([Claim(base=10, limit=10, **claim)], Room(50, 7), tolerance=0)
    return move and move.allowance


def blamed(*excess):
    return blame(np.array(excess, float)[:, None], np.array([100.0]))[0].tolist()


def borrower(folder):
    bench = Bench(folder, existing={"search": BRONZE}, lending=True)
    bench.simulated.shows_load = False
    return bench


def with_canary(bench, slow_until):
    read = bench.source.read

    def slow_at_first(start, end, step):
        history = read(start, end, step)
        delays = [500 if slow_until - 4 * MINUTE <= history.time(i) < slow_until else 3 for i in range(history.steps)]
        return replace(history, signals={Signal.CANARY_MS: np.array(delays, np.float32)})

    bench.source.read = slow_at_first


@pins("HIGH_LOAD", without=1)
def requests_queue_before_the_handlers_are_always_busy(_):
    return is_strained(signals(load=[0.9]))


@pins("FULL", without=1)
def a_reading_just_under_capacity_is_full(_):
    return is_full(97, 0)


@pins("FULL_OF_CAPS", without=0)
def a_cluster_that_caps_fill_on_purpose_is_not(_):
    return not is_full(47, 50)


@pins("SET_BY_CAPS", without=0)
def one_small_throttled_tenant_does_not_set_the_total(_):
    return is_full(96, 1)


@pins("SLOW_DELAY", without=(1, 0))
def a_delay_that_is_small_or_near_the_usual_is_no_strain(_):
    return not (is_strained(signals(queue_ms=[2, 2, 2, 30])) or is_strained(signals(queue_ms=[60, 60, 60, 120])))


@pins("CURED_DELAY", without=thresholds.SLOW_DELAY)
def under_a_cap_the_canary_must_come_near_its_usual_delay(_):
    return is_strained(signals(canary_ms=[8, 8, 8, 30]), is_capping=True)


@pins("HOT", without=1)
def brokers_are_never_quite_even(_):
    return not Traffic(np.array([100.0]), np.array([110.0]), np.ones(1)).hot[0]


@pins("QUEUE_LINGERS", without=MINUTE)
def queue_time_just_after_a_flood_is_no_strain(_):
    history = signals(load=[1, 0.5, 0.5, 0.5], queue_ms=[4, 4, 270, 270])
    return not StrainWatch().read(history, policy())


@pins("PERSISTS", without=1)
def one_bad_reading_is_no_strain(_):
    return not StrainWatch().read(signals(load=[0.1, 0.1, 1]), policy())


@pins("BASELINE_MARGIN", without=1)
def a_busy_day_is_within_the_baseline(_):
    steps = np.ones(100, bool)
    return usual_levels(np.linspace(50, 100, 100)[None], None, ~steps, steps, np.zeros(1, bool))[0] > 105


@pins("LEAST_EXCESS", without=0)
def a_small_surge_is_not_blamed_for_a_small_cluster(_):
    return blamed(8) == []


@pins("ALONGSIDE", without=0)
def a_surge_beside_a_much_larger_one_is_not_blamed(_):
    return blamed(60, 15) == [0]


@pins("FILL", without=1)
def loans_leave_room_for_what_rises_between_two_readings(_):
    return measure_room(np.array([50.0]), 100, None).free < 45


@pins("CAP_HOLDS", without=timedelta(0))
def a_live_cap_outlasts_a_lull(folder):
    bench = Bench(folder, rates={"etl": 1, "other": 60})
    bench.send("etl", 400)
    bench.run(6 * MINUTE)
    capped = bench.raw("etl")
    bench.send("other", 1)
    bench.run(4 * MINUTE)
    return bench.raw("etl") == capped


@pins("PRESSING", without=1)
def a_tenant_is_lent_more_before_it_is_throttled(_):
    return allowance(use=9, peak=9, is_throttled=False) is not None


@pins("LOAN_HEADROOM", without=1.25)
def a_borrower_can_catch_up(_):
    return allowance(use=10, peak=10, is_throttled=False) == 20


@pins("FIRST_CALL", without=1)
def a_service_that_triples_comes_before_a_job(folder):
    bench = Bench(
        folder,
        more="tenants: [{match: etl, class: batch}]",
        lending=True,
        rates={"etl": 400, "search": 1},
        existing={"etl": megabytes(12), "search": megabytes(20)},
    )
    bench.send("search", 60)
    bench.run(8 * MINUTE)
    return bench.raw("search").ingress >= 60 * MB


@pins("LOAN_KEPT", without=15 * MINUTE)
def a_second_burst_is_not_throttled(folder):
    bench = borrower(folder)
    for rate, length in ((9, 5 * MINUTE), (1, HOUR), (9, 5 * MINUTE)):
        bench.send("search", rate)
        bench.run(length)
    return bench.simulated.throttled_minutes(START, bench.now)["search"] == 1


@pins("LOOK_AHEAD", without=timedelta(0))
def a_loan_is_there_before_the_forecast_hour(folder):
    bench = borrower(folder)
    ahead = {Resource.INGRESS: Hourly(bench.now + 10 * MINUTE, (9 * MB,))}
    bench.wish("search", bench.plan.advice["search"].target, ahead=ahead)
    bench.run(8 * MINUTE)
    return bench.raw("search").ingress > 9 * MB


@pins("RECOVERS", without=1)
def loans_grow_back_after_strain(folder):
    bench = borrower(folder)
    bench.send("search", 400)
    with_canary(bench, slow_until=bench.now + 20 * MINUTE)
    bench.run(HOUR)
    return bench.raw("search").ingress > 45 * MB


def test_every_threshold_has_a_scene():
    assert SCENES.keys() == {name for name in vars(thresholds) if name.isupper()}


@pytest.mark.parametrize("name", SCENES)
def test_its_scene_holds_with_it_and_fails_without(name, tmp_path_factory, monkeypatch):
    scene, without = SCENES[name]
    assert scene(tmp_path_factory.mktemp("with"))
    value = getattr(thresholds, name)
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith(("advisor.", "models.")) and getattr(module, name, None) is value:
            monkeypatch.setattr(module, name, without)
    assert not scene(tmp_path_factory.mktemp("without"))
