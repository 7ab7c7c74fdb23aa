import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.advice.steps import next_step
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota

amounts = st.none() | st.integers(1, 10**10).map(float)
quotas = st.builds(Quota, amounts, amounts, amounts)


def step(live, wanted, reading, inherited=NO_QUOTA):
    return next_step(live, wanted, wanted, inherited, reading)


@pytest.mark.parametrize(
    ("live", "reading", "expected"),
    [
        (None, 400, 200),  # half the reading
        (100, 400, 50),  # half the quota, which is the lesser
        (None, 0, 10),  # idle, so no steps
        (None, 15, 10),
        (None, None, 625e6),  # no reading: half of all that a broker could serve
        (5, 400, 10),  # a raise
    ],
)
def test_one_step_towards_ten(live, reading, expected):
    assert step(Quota(live), Quota(10), Quota(reading)) == Quota(expected)


def test_removing_a_quota_steps_down_to_the_default_that_shows_through():
    assert step(Quota(100), NO_QUOTA, Quota(100), inherited=Quota(10)) == Quota(50)
    assert step(Quota(20), NO_QUOTA, Quota(20), inherited=Quota(10)) == NO_QUOTA


def test_a_platform_without_steps_gets_one_write():
    assert step(Quota(1000), Quota(10), None) == Quota(10)


@given(quotas, quotas, quotas, quotas)
def test_steps_never_more_than_halve_and_end_exactly(live, wanted, inherited, reading):
    reading = reading.over(Quota(1e9, 1e9, 1000))
    for _ in range(40):
        after = step(live, wanted, reading, inherited)
        for resource in RESOURCES:
            basis = min(live.over(inherited).limit(resource), reading.limit(resource))
            assert after.over(inherited).limit(resource) >= basis / 2
        live = after
    assert live == wanted
