"""What the advisor needs of a live source of history."""

from datetime import datetime, timedelta
from typing import Protocol

from advisor.domain.history import History


class Source(Protocol):
    @property
    def delay(self) -> timedelta:
        """How far behind the clock its data is complete."""

    @property
    def reach(self) -> timedelta:
        """How far back a backfill asks."""

    def read(self, start: datetime, end: datetime, step: timedelta) -> History:
        """Exactly the steps from `start` to `end`, which lie on the grid of `step`. Raises SourceError.

        A tenant that was silent while the source was watching is zero. Where the source saw nothing, it is NaN.
        """

    def close(self) -> None: ...
