"""Scenes in which the forecast should decide something. Each gives one figure, of which less is better."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from advisor.advice import outlook
from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK
from advisor.domain.units import MB
from advisor.domain.window import format_time_of_day
from tests.support import scenes
from tests.support.bench import megabytes
from tests.support.rig import START, Rig, policy


@contextmanager
def without_forecast():
    real = outlook.forecast

    def zeros(*arguments):
        made = real(*arguments)
        return replace(made, quantiles=np.zeros_like(made.quantiles))

    with patch.object(outlook, "forecast", zeros):
        yield


def _around(folder, moment, workloads, quotas, more=""):
    """Half an hour of lending around this moment, over hand-set quotas that nobody approves a change to."""
    rules = policy("approve", f"lending: true\n{more}", "1m")
    rig = Rig(folder, rules, workloads, before=moment - START - 15 * MINUTE, after=DAY, step=MINUTE)
    rig.simulated.reach, rig.simulated.shows_load = 13 * WEEK, False
    rig.simulated.write(quotas)
    rig.run(30 * MINUTE)
    return rig.simulated, (rig.now - 30 * MINUTE, rig.now)


def _surging(timeline, starts, length, times, peak=4):
    service = timeline.service("payroll", peak * MB)
    for start in starts:
        service.ingress[timeline.during(start, length)] *= times
    return [timeline.service("checkout", 20 * MB), service]


def weekly_season(folder):
    """Throttled minutes of a service that sends five times as much on Monday mornings."""
    mondays = [START + weeks * WEEK + 9 * HOUR for weeks in range(5)]
    cluster, during = _around(
        folder, mondays[-1], lambda t: _surging(t, mondays, 3 * HOUR, 5), {"payroll": megabytes(6)}
    )
    return cluster.throttled_minutes(*during)["payroll"]


def month_end(folder):
    """Throttled minutes of a service that sends five times as much on the last day of each month."""
    ends = [START.replace(month=month) - DAY + 9 * HOUR for month in (3, 4, 5)]
    cluster, during = _around(folder, ends[-1], lambda t: _surging(t, ends, 8 * HOUR, 5), {"payroll": megabytes(6)})
    return cluster.throttled_minutes(*during)["payroll"]


def room_for_a_rise(folder):
    """Overloaded minutes as the services rise at nine, while a late job is borrowing all that is free."""
    mornings = [START + days * DAY + 9 * HOUR for days in range(29)]

    def workloads(timeline):
        job = timeline.job("etl", 200 * MB, hour=2, length=30 * MINUTE)
        job.ingress[timeline.during(mornings[-1] - 14 * MINUTE, HOUR)] = 200 * MB
        return [*_surging(timeline, mornings, 8 * HOUR, 4, peak=12), job]

    cluster, during = _around(folder, mornings[-1], workloads, {"etl": megabytes(15), "payroll": megabytes(64)})
    return cluster.overloaded_minutes(*during)


def _growing():
    """Services that grow by a fifth each week, beside a job in the afternoon."""
    scene = scenes.Scene(weeks=4, ahead=1).job("etl", 150, hour=13)
    for name, peak in scenes.SERVICES.items():
        scene.workloads[name] = scene.time.service(name, 0.5 * peak * MB, weekly_growth=0.2)
    return scene


def windows_under_growth(folder):
    """Overloaded minutes in the week after a plan with windows, where nothing is lent."""
    running = _growing().run()
    running.follow(running.plan(scenes.policy()), WEEK)
    return running.cluster.overloaded_minutes(running.clock.now() - WEEK, running.clock.now())


def deadline_under_growth(folder):
    """Of the deadlines, ten minutes apart, that the job would miss next week: how many the plan gives no warning of."""
    scene = _growing()
    history = scene.history()

    services = sum(one.ingress for name, one in scene.workloads.items() if name != "etl")
    latest = 0
    for day in range(7):
        steps = scene.time.during(scene.now + day * DAY + 12 * HOUR, 12 * HOUR)
        waiting = np.cumsum(scene.workloads["etl"].ingress[steps])
        sent = np.cumsum((93 * MB - services[steps]) * (waiting > 0))
        latest = max(latest, 12 * 60 + 5 * int(np.searchsorted(sent, waiting[-1])))
    missed = range(latest - 40, latest, 10)
    rules = (
        scenes.policy(mode="auto", tenants=[{"match": "etl", "finish_by": format_time_of_day(due)}]) for due in missed
    )
    return sum("after" not in scenes.plan(history, one).advice["etl"].risk for one in rules)


SCENES = (weekly_season, month_end, room_for_a_rise, windows_under_growth, deadline_under_growth)
