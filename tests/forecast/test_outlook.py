import numpy as np
import pytest

from advisor.advice.outlook import P50, outlook
from advisor.policy.schema import Policy
from tests.support.forecast_traffic import START, WEEK, noisy

TENANTS, NAMES = ("sa-1", "etl"), {"sa-1": "checkout-eu"}


def policy(*events):
    return Policy(
        cluster={"name": "test"},
        timezone="Europe/Berlin",
        tiers={"bronze": {"ingress": "2 MB/s", "egress": "6 MB/s"}},
        events=[{"from": start, "to": end, "match": "checkout-*", "scale": scale} for start, end, scale in events],
    )


def test_an_event_scales_its_tenants_on_its_local_days():
    events = policy(("2027-02-02", "2027-02-02", 3), ("2027-02-02 12:00", "2027-02-02 12:30", 5))
    ahead = outlook(np.full((2, 4 * WEEK), 100, np.float32), START, TENANTS, NAMES, events, 72)
    expected = np.full((2, 72), 100)
    expected[0, 23:47], expected[0, 35] = 300, 500
    np.testing.assert_allclose(ahead.quantiles[..., P50], expected, rtol=0.01)


def test_a_past_event_is_not_learned_from():
    peaks = np.full((2, 4 * WEEK), 100.0)
    peaks[:, -97:] = 300
    ahead = outlook(noisy(peaks), START, TENANTS, NAMES, policy(("2027-01-28", "2027-02-01 01:00", 3)), 24)
    assert ahead.quantiles[..., P50].mean(axis=1) == pytest.approx([100, 300], rel=0.1)


def test_a_tenant_that_began_during_an_event_is_not_forecast_as_idle():
    ahead = outlook(np.full((2, 5), 100, np.float32), START, TENANTS, NAMES, policy(("2027-01-03", "2027-01-04", 1)), 1)
    assert ahead.quantiles[:, 0, P50].tolist() == [100, 100]
    assert ahead.thin.all()
    assert ahead.accuracy is None
