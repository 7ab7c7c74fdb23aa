"""Time is injected, so that the demo and the tests can run weeks in seconds. Every datetime is aware."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Protocol
from zoneinfo import ZoneInfo, available_timezones

SECOND = timedelta(seconds=1)
MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
WEEK = timedelta(weeks=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Clock(Protocol):
    def now(self) -> datetime: ...

    def sleep(self, length: timedelta) -> None: ...


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, length: timedelta) -> None:
        time.sleep(length.total_seconds())


@dataclass
class ManualClock:
    """Stands still until someone sleeps on it."""

    time: datetime

    def now(self) -> datetime:
        return self.time

    def sleep(self, length: timedelta) -> None:
        self.time += length


def floor_time(moment: datetime, step: timedelta) -> datetime:
    """The start, in UTC, of the step that holds `moment`. Steps are counted from the epoch."""
    return EPOCH + (moment - EPOCH) // step * step


def parse_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name.strip())
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.strip().lower():
                return ZoneInfo(known)
        raise ValueError(f"{name!r} is not a time zone; use a name such as Europe/Berlin or UTC") from None
