"""Stretches of the week on a wall clock."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Literal, get_args

from advisor.domain.clock import DAY
from advisor.domain.quota import Quota

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)
MINUTES_IN_DAY = 1440


@dataclass(frozen=True, slots=True)
class Span:
    """It belongs to the day on which it starts and may cross midnight. No days means every day."""

    start: int  # minutes after midnight
    end: int
    days: tuple[Day, ...] = ()

    @property
    def minutes(self) -> int:
        return (self.end - self.start) % MINUTES_IN_DAY or MINUTES_IN_DAY

    def occurrences(self, since: datetime, until: datetime, zone: tzinfo) -> Iterator[tuple[datetime, datetime]]:
        """Each opening and closing, in UTC, that touches the time from `since` to `until`.

        Where a clock change repeats or skips an edge, the span takes the wider reading and never opens twice.
        """
        day = since.astimezone(zone).date() - DAY
        while day <= until.astimezone(zone).date():
            if not self.days or DAYS[day.weekday()] in self.days:
                wall = datetime.combine(day, time(), zone) + timedelta(minutes=self.start)
                opens, closes = min(_readings(wall)), max(_readings(wall + timedelta(minutes=self.minutes)))
                if opens <= until and closes > since:
                    yield opens, closes
            day += DAY

    def covers(self, moment: datetime, zone: tzinfo) -> bool:
        return any(self.occurrences(moment, moment, zone))

    def __str__(self) -> str:
        days = f" on {', '.join(day.capitalize() for day in self.days)}" if self.days else ""
        return f"from {format_time_of_day(self.start)} to {format_time_of_day(self.end)}{days}"


@dataclass(frozen=True, slots=True)
class Window:
    """A higher quota for part of the week. It gives every resource, raised or not."""

    span: Span
    quota: Quota


def format_time_of_day(minutes: float) -> str:
    return "{:02d}:{:02d}".format(*divmod(round(minutes) % MINUTES_IN_DAY, 60))


def _readings(wall: datetime) -> list[datetime]:
    return [wall.replace(fold=fold).astimezone(UTC) for fold in (0, 1)]
