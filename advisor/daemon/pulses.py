"""Tells a stuck thread from a slow one. A restart cures the first, and only sets back the second."""

import time
from collections.abc import Callable

from advisor.domain.clock import MINUTE
from advisor.domain.errors import AdvisorError
from advisor.domain.units import format_duration

# Longer than one read from a source in which every query times out twice before it is answered.
STUCK_AFTER = 20 * MINUTE


class Pulses:
    def __init__(self, seconds: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds  # not the wall clock, which can jump
        self._last: dict[str, float] = {}

    def note(self, thread: str) -> None:
        self._last[thread] = self._seconds()

    def check(self) -> None:
        for thread, last in dict(self._last).items():
            if self._seconds() - last > STUCK_AFTER.total_seconds():
                raise AdvisorError(f"The {thread} thread has not moved for over {format_duration(STUCK_AFTER)}.")
