import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.domain.clock import DAY, HOUR
from advisor.domain.plan import Band
from advisor.domain.quota import Quota, Resource
from advisor.domain.target import Target
from advisor.domain.units import MB
from advisor.domain.window import Span, Window
from advisor.reports.charts import courses, rate_ticks, tenant_png, time_ticks
from tests.support.reports import END, renamed, simulated

CAP = Target("etl", Quota(30 * MB, 6 * MB), windows=(Window(Span(60, 300), Quota(70 * MB, 6 * MB)),))
BANDS = {Resource.INGRESS: Band(END, (10 * MB,) * 168, (20 * MB,) * 168)}


def size(png):
    assert png.startswith(b"\x89PNG")
    return struct.unpack(">II", png[16:24])


def test_the_quota_rises_in_its_window_on_the_policys_clock():
    (course,) = courses(simulated().between(END - DAY, END), CAP, ZoneInfo("Europe/Berlin"), BANDS, 2 * HOUR)
    hours = (course.quota_times - (END - DAY).timestamp()) / 3600
    assert hours.tolist() == [0, 4, 4, 24, 24, 26]
    assert (course.quota / MB).tolist() == [70, 70, 30, 30, 70, 70]
    assert course.p99.tolist() == [20 * MB] * 2


def test_a_forecast_that_history_has_overtaken_starts_where_history_ends():
    band = Band(END - 3 * HOUR, (1, 2, 3, 4, 5), (1, 2, 3, 4, 5))
    (course,) = courses(simulated(), CAP, UTC, {Resource.INGRESS: band}, DAY)
    assert (course.p50.tolist(), course.end) == ([4, 5], END + 2 * HOUR)


def test_a_quota_far_above_the_traffic_does_not_flatten_it():
    ingress, _ = courses(simulated(False), Target("mail", Quota(500 * MB)), UTC, {}, DAY)
    assert 4 * MB < ingress.highest < 6 * MB


def test_a_resource_that_is_left_alone_has_no_quota_line():
    target = Target("mail", Quota(10 * MB, 30 * MB), keep=(Resource.EGRESS,))
    assert [course.quota.tolist() for course in courses(simulated(), target, UTC, {}, DAY)] == [[10 * MB] * 2, []]


def test_the_picture_has_a_panel_for_each_direction_with_traffic():
    assert size(tenant_png(simulated(), "etl", CAP, UTC, BANDS)) == (960, 576)
    assert size(tenant_png(simulated(), "mail", Target("mail", Quota()), UTC, {})) == (960, 912)
    assert size(tenant_png(simulated(), "gone", Target("gone", Quota(MB)), UTC, {})) == (960, 576)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", [r"$\frac$", "w" * 255, "支払い\n\x00"])
def test_a_name_is_never_parsed(name):
    assert size(tenant_png(renamed(etl=name), name, replace(CAP, tenant=name), UTC, {})) == (960, 576)


def test_threads_draw_the_same_picture():
    history = simulated()
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(lambda _: tenant_png(history, "etl", CAP, UTC, BANDS), range(3)))) == 1


@given(st.floats(10, 1e13))
def test_a_scale_has_a_few_ticks_within_it(highest):
    ticks = rate_ticks(highest)
    assert 2 <= len(ticks) <= 5
    assert ticks[0] == 0
    assert highest / 2 <= ticks[-1] <= highest * (1 + 1e-9)


def test_days_are_ticked_at_midnight_across_a_clock_change():
    start = datetime(2027, 3, 26, 12, tzinfo=UTC)
    ticks = time_ticks(start, start + 3 * DAY, ZoneInfo("Europe/Berlin"), 4)
    assert list(ticks.values()) == ["27 Mar", "28 Mar", "29 Mar"]
    assert [(moment - start.timestamp()) / 3600 for moment in ticks] == [11, 35, 58]
