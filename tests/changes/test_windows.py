from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from advisor.domain.clock import DAY
from advisor.domain.window import Span

BERLIN = ZoneInfo("Europe/Berlin")


def utc(month, day, hour, minute=0):
    return datetime(2027, month, day, hour, minute, tzinfo=UTC)


def test_a_span_across_midnight_belongs_to_the_day_on_which_it_starts():
    friday_night = Span(23 * 60, 2 * 60, ("fri",))
    assert friday_night.covers(utc(3, 6, 1), UTC)  # early on Saturday
    assert not friday_night.covers(utc(3, 5, 1), UTC)
    assert not friday_night.covers(utc(3, 6, 2), UTC)


@pytest.mark.parametrize(
    ("day", "span", "expected"),
    [
        (utc(3, 28, 0), Span(60, 300), (utc(3, 28, 0), utc(3, 28, 3))),  # an hour shorter
        (utc(3, 28, 0), Span(150, 300), (utc(3, 28, 0, 30), utc(3, 28, 3))),  # 02:30 never comes
        (utc(10, 31, 0), Span(60, 150), (utc(10, 30, 23), utc(10, 31, 1, 30))),  # 02:30 comes twice
    ],
)
def test_a_span_opens_once_when_the_clocks_change(day, span, expected):
    assert list(span.occurrences(day, day + DAY / 2, BERLIN)) == [expected]
