from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.advice.steps import UNLIMITED, Pace, next_step
from advisor.domain.platform import BrokerSettings
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota

amounts = st.none() | st.integers(10, 10**10).map(float)
quotas = st.builds(Quota, amounts, amounts, amounts)


def step(live, wanted, inherited=NO_QUOTA, depth=2):
    return next_step(live, wanted, wanted, inherited, depth)


@pytest.mark.parametrize(
    ("live", "expected"),
    [
        (None, 1.57e9),
        (1e12, 1.57e9),  # the default that only makes the brokers measure
        (100, 50),
        (15, 10),
        (5, 10),  # a raise
    ],
)
def test_one_step_towards_ten(live, expected):
    assert step(Quota(live), Quota(10)) == Quota(expected)


def test_removing_a_quota_steps_down_to_the_default_that_shows_through():
    assert step(Quota(100), NO_QUOTA, inherited=Quota(10)) == Quota(50)
    assert step(Quota(20), NO_QUOTA, inherited=Quota(10)) == NO_QUOTA


def test_a_platform_without_steps_gets_one_write():
    assert step(Quota(1000), Quota(10), depth=None) == Quota(10)


def test_steps_are_a_window_apart_however_short_the_policy_asks_for():
    asked = (None, timedelta(seconds=2), timedelta(minutes=1))
    assert [Pace.of(None, interval).interval.total_seconds() for interval in asked] == [13, 13, 60]


@given(quotas, quotas, quotas, st.sampled_from([2, 3, 11, 61]))
def test_no_step_mutes_for_over_15_seconds_and_they_end_exactly(live, wanted, inherited, window):
    depth = Pace.of(BrokerSettings(window - 1, window)).depth
    for _ in range(120):
        after = step(live, wanted, inherited, depth)
        for resource in RESOURCES:
            sending = min(live.over(inherited).limit(resource), UNLIMITED.limit(resource))
            assert (sending / after.over(inherited).limit(resource) - 1) * window <= 15.001
        live = after
    assert live == wanted
