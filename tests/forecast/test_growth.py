from datetime import UTC, timedelta

import numpy as np
import pytest

from advisor.advice.growth import crossings, describe_weeks_left, outgrowing, weeks_left
from advisor.domain.quota import Resource
from models.decomposition import decompose
from models.growth import growing, growth_of
from tests.support.forecast_traffic import START, WEEK, noisy, service

WEEKS = np.arange(4 * WEEK) / WEEK
STEADY = service(4 * WEEK)
GROWING = STEADY * (1 + WEEKS / 10)  # a peak of 150 that gains 15 a week, so 210 at the end


def test_a_tenant_outgrows_its_tier_on_the_day_that_its_line_reaches_it():
    peaks = noisy(np.array([GROWING, STEADY, GROWING, GROWING]), 0.02)
    found = crossings(peaks, START, np.array([300, 160, 3000, np.inf]))
    assert list(found) == [0]
    due = START + timedelta(weeks=9.7)  # noise lifts each day's peak by about 1.5%
    assert found[0].earliest < due < found[0].latest
    assert abs(found[0].expected - due) < timedelta(days=7)
    finding = outgrowing("checkout", Resource.INGRESS, "silver", found[0], UTC)
    assert finding.summary.startswith(f"checkout outgrows silver around {found[0].expected.day} March (between ")


def test_the_interval_allows_for_growth_that_compounds():
    earliest, expected, _ = growth_of(noisy(STEADY * 1.1**WEEKS, 0.02)).days_until(150 * 1.1**12)
    assert earliest < 8 * 7 < expected


def test_the_cluster_is_full_in_about_nine_weeks():
    assert describe_weeks_left(weeks_left(GROWING.astype(np.float32), 340)) == "full in about 9 weeks"
    assert weeks_left(noisy(STEADY), 340) is None


@pytest.mark.parametrize(
    "change",
    [1, np.where(WEEKS > 2, 1.5, 1), np.where(WEEKS > 3.5, 2, 1), np.where(abs(WEEKS - 3.6) < 0.01, 20, 1), 0.9**WEEKS],
    ids=["flat", "step", "late step", "spike", "shrinking"],
)
def test_what_is_not_growth(change):
    peaks = noisy(np.tile(STEADY * change, (200, 1)), 0.1)
    assert len(growing(peaks, np.full(200, 100), 90)) <= 2


def test_a_spike_and_a_gap_do_not_bend_the_line():
    peaks = noisy(GROWING, 0.02)
    peaks[600] *= 20
    peaks[100:170] = np.nan
    assert 7 * growth_of(peaks).per_day == pytest.approx(15, rel=0.15)


def test_two_weeks_are_needed():
    assert growth_of(noisy(GROWING)[: 13 * 24]) is None
    assert decompose(noisy(GROWING)[: 13 * 24], START, UTC) is None


def test_a_decomposition_recovers_its_parts_on_the_wall_clock():
    hours = np.arange(4 * WEEK)
    peaks = 100 + hours / 20 + 30 * (hours % 24 == 14) - 14 * (hours % WEEK >= 120)
    peaks[300:320], peaks[400] = np.nan, 5000
    parts = decompose(peaks[30:].astype(np.float32), START + timedelta(hours=30), UTC)
    assert parts.daily.argmax() == 14
    assert np.ptp(parts.daily) == pytest.approx(30, abs=2)
    assert parts.weekly == pytest.approx([4] * 5 + [-10] * 2, abs=1.5)
    assert parts.trend[-1] - parts.trend[0] == pytest.approx(32, abs=3)
    assert parts.unexplained < 0.05
