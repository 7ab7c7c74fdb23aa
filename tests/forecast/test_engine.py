from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from models.forecast import LEVELS, backtest, forecast
from models.forecast.quantiles import pinball, quantiles
from tests.support.forecast_traffic import START, WEEK, job, noisy, service

BERLIN = ZoneInfo("Europe/Berlin")
P50, P90, P95, P99 = range(4)


def last_week(truth, start=START, zone=UTC):
    """The forecast of the last week of these series, from a noisy copy of the rest."""
    return forecast(noisy(np.atleast_2d(truth)[:, :-WEEK]), start, zone, WEEK).quantiles


def error(made, truth):
    return np.abs(made[:, P50] / truth[-len(made) :] - 1)


def test_quantiles_skip_the_unknown():
    values = np.array([[3, np.nan, 1, 2], [np.nan] * 4], np.float32)
    np.testing.assert_array_equal(quantiles(values), [[2, np.nan], [3, np.nan], [3, np.nan], [3, np.nan]])


def test_pinball_charges_each_side_by_its_level():
    loss = pinball(np.full((4, 2, 2), 10, np.float32), np.array([[20, np.nan], [0, 0]], np.float32))
    np.testing.assert_allclose(loss, [[5, 5], [9, 1], [9.5, 0.5], [9.9, 0.1]], rtol=1e-4)


@pytest.mark.parametrize("tenants", [3, 60])
def test_quantiles_are_sharp_and_calibrated(tenants):
    truth = service(5 * WEEK) * np.geomspace(1, 1e7, tenants)[:, None]
    peaks = noisy(truth, 0.1)
    made = forecast(peaks[:, :-WEEK], START, UTC, WEEK)
    covered = (peaks[:, -WEEK:, None] <= made.quantiles).mean(axis=(0, 1))
    assert (np.abs(covered - LEVELS) < [0.08, 0.05, 0.035, 0.015]).all()
    # The true p95 of this noise is exp(1.645 * 0.1) times the median.
    assert np.median(made.quantiles[..., P95] / truth[:, -WEEK:]) == pytest.approx(1.18, abs=0.05)
    assert made.score.loss_against_naive < 0.85
    assert not made.thin.any()


@pytest.mark.parametrize("days", [3, 5, 7, 10])
def test_a_short_history_is_not_mistaken_for_certainty(days):
    peaks = noisy(np.tile(service(days * 24 + WEEK), (5, 1)), 0.1)
    assert backtest(peaks, START, UTC, WEEK, list(range(5))).coverage[P95] > 0.92


def test_the_same_history_gives_the_same_forecast_and_is_left_alone():
    peaks = noisy(service(2 * WEEK)[None])
    peaks.flags.writeable = False
    np.testing.assert_array_equal(*(forecast(peaks, START, UTC, 30).quantiles for _ in range(2)))


@pytest.mark.parametrize(
    "runs",
    [
        lambda at: at.hour in (2, 3),
        lambda at: at.hour == 22 and at.weekday() < 5,
        lambda at: at.hour in (9, 10, 11) and at.weekday() == 2,
    ],
    ids=["nightly", "working days", "weekly"],
)
def test_a_job_is_expected_in_its_hours_alone(runs):
    truth = job(5 * WEEK, runs)
    made = last_week([truth, service(5 * WEEK)])[0]
    assert error(made, truth).max() < 0.2
    assert (made[truth[-WEEK:] == 500, P99] > 500).all()


def test_growth_carries_on_for_weeks():
    truth = service(7 * WEEK) * 1.08 ** (np.arange(7 * WEEK) / WEEK)
    made = forecast(noisy(truth[None, : 4 * WEEK]), START, UTC, 3 * WEEK).quantiles[0]
    assert error(made[:WEEK], truth[: 5 * WEEK]).mean() < 0.04
    assert made[-WEEK:, P50].mean() > 1.1 * made[:WEEK, P50].mean()


def test_a_smooth_rise_does_not_stop_after_a_week():
    truth = 100 * 1.05 ** (np.arange(8 * WEEK) / WEEK)
    made = forecast(truth[None, : 4 * WEEK].astype(np.float32), START, UTC, 4 * WEEK).quantiles[0]
    assert error(made, truth).max() < 0.03


@pytest.mark.parametrize(("days", "scale"), [(2, 3), (4, 1.5), (9, 3), (13, 3), (5, 0.3), (9, 0.3)])
def test_a_new_level_is_followed(days, scale):
    truth = service(5 * WEEK)
    truth[-WEEK - 24 * days :] *= scale
    made = last_week([truth, service(5 * WEEK), service(5 * WEEK)])[0]
    assert error(made, truth).mean() < 0.15
    assert (made[:, P95] >= truth[-WEEK:]).mean() > 0.9


def test_an_idle_tenant_that_wakes_is_no_spike():
    truth = np.where(np.arange(5 * WEEK) < 4 * WEEK - 48, 0, 100.0)
    assert error(last_week(truth)[0], truth).max() < 0.15


@pytest.mark.parametrize("hours_ago", [10, 60, 200])
def test_a_one_off_spike_is_not_expected_again(hours_ago):
    truth = service(5 * WEEK)
    truth[-WEEK - hours_ago :][:3] *= 30
    made = last_week(truth)[0]
    assert error(made, truth).max() < 0.2
    assert (made[:, P90] < 1.6 * truth[-WEEK:]).all()


@pytest.mark.parametrize("gap", [np.s_[200:300], np.s_[3 * WEEK : 4 * WEEK], np.s_[: 4 * WEEK : 5], np.s_[: 2 * WEEK]])
def test_a_gap_is_unknown_and_not_zero(gap):
    truth = np.array([service(5 * WEEK), job(5 * WEEK, lambda at: at.hour == 2)])
    seen = truth.copy()
    seen[:, gap] = np.nan
    for made, wanted in zip(last_week(seen), truth, strict=True):
        assert error(made, wanted).mean() < 0.06
        assert error(made, wanted).max() < 0.3


def test_idle_constant_and_unknown_tenants():
    made = forecast(np.float32([[0], [7], [np.nan]]).repeat(4 * WEEK, axis=1), START, UTC, 24)
    np.testing.assert_array_equal(made.quantiles[[0, 2]], 0)
    np.testing.assert_allclose(made.quantiles[1], 7, rtol=0.01)
    assert made.thin.tolist() == [False, False, True]
    assert made.score is None


def test_a_new_tenant_gets_intervals_that_narrow_with_its_history():
    peaks = np.full((2, 48), 10, np.float32)
    peaks[0, :-6] = np.nan
    made = forecast(peaks, START, UTC, 24)
    assert made.thin.all()
    assert made.quantiles[0, 0].tolist() == [10, 15, 20, 40]
    assert 10 < made.quantiles[1, 0, P99] < 25


@pytest.mark.parametrize("start", ["2027-03-04", "2027-03-15", "2027-10-06"], ids=["4 days", "2 weeks", "autumn"])
def test_each_job_keeps_to_its_own_clock_after_a_change(start):
    start = datetime.fromisoformat(start).replace(tzinfo=UTC)
    truth = [job(5 * WEEK, lambda at: at.hour == 5, start, zone) for zone in (BERLIN, UTC)]
    truth.append(service(5 * WEEK, start, BERLIN))
    for made, wanted in zip(last_week(truth, start, BERLIN), truth, strict=True):
        assert error(made, wanted).max() < 0.2


def test_a_coming_clock_change_is_covered_for_either_clock():
    start = datetime(2027, 2, 25, tzinfo=UTC)  # the clocks change on the fourth day of the forecast
    truth = [job(5 * WEEK, lambda at: at.hour == 5, start, BERLIN), job(5 * WEEK, lambda at: at.hour == 4, start)]
    local, utc = last_week(truth, start, BERLIN)
    assert error(local, truth[0]).max() < 0.2
    assert (utc[:, P95] >= 0.95 * truth[1][-WEEK:]).all()


@pytest.mark.parametrize(
    "is_due",
    [lambda at: (at + timedelta(days=1)).day == 1, lambda at: at.day == 1],
    ids=["last day", "first day"],
)
def test_a_month_end_job_is_expected_after_two_runs(is_due):
    truth = service(13 * WEEK, zone=BERLIN) + job(13 * WEEK, lambda at: is_due(at) and at.hour in (20, 21), zone=BERLIN)
    assert truth[-WEEK:].max() > 500
    assert error(last_week(truth, zone=BERLIN)[0], truth).max() < 0.25
    assert last_week(truth[: 10 * WEEK], zone=BERLIN)[..., P99].max() < 250


def test_a_weekly_job_is_not_taken_for_a_monthly_one():
    truth = job(13 * WEEK, lambda at: at.weekday() == 0 and at.hour == 3)  # 1 February and 1 March are Mondays
    assert error(last_week(truth)[0], truth).max() < 0.2


def test_a_backtest_does_not_see_what_it_is_scored_on():
    peaks = noisy(service(5 * WEEK)[None])
    assert backtest(peaks, START, UTC, WEEK, [0]).loss_against_naive < 0.9
    peaks[:, -WEEK:] *= 10
    assert backtest(peaks, START, UTC, WEEK, [0]).coverage == (0, 0, 0, 0)
    assert forecast(peaks, START, UTC, WEEK).score.coverage == (0, 0, 0, 0)


@settings(max_examples=25)
@given(
    arrays(
        np.float32,
        st.tuples(st.integers(0, 3), st.sampled_from([0, 1, 30, 72, 73, 108, 110, 200, 750])),
        elements=st.sampled_from([np.nan, 0, 2**-10, 1, 2**40]),
    ),
    st.integers(1, 200),
    st.integers(0, 60),
)
def test_any_history_gives_finite_quantiles_in_order(peaks, horizon, days):
    made = forecast(peaks, datetime(2027, 2, 20, tzinfo=UTC) + timedelta(days), BERLIN, horizon).quantiles
    assert made.shape == (len(peaks), horizon, 4)
    assert np.isfinite(made).all()
    assert (np.diff(made, prepend=0) >= 0).all()
