"""Whose bytes were guessed at, and when. Stored history is never attributed anew, so a doubt outlives its cause."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from advisor.domain.clock import EPOCH, HOUR, floor_time
from advisor.domain.history import STEP

_LONGEST_GAP = HOUR  # between two readings of the offsets, for the watch to count as unbroken


@dataclass(frozen=True, slots=True)
class Doubts:
    """The times that move are whole steps, so that it seldom has to be saved."""

    watching_since: datetime = EPOCH
    last_look: datetime = EPOCH
    guessed_until: Mapping[str, datetime] = field(default_factory=dict)  # by tenant

    def after_look(self, now: datetime) -> "Doubts":
        since = now if abs(now - self.last_look) > _LONGEST_GAP else self.watching_since
        return replace(self, watching_since=since, last_look=floor_time(now, STEP))

    def after_read(self, guessed: Iterable[str], end: datetime, lasting: timedelta) -> "Doubts":
        """With these tenants added, and without those whose history has been certain for `lasting`."""
        latest = {tenant: until for tenant, until in self.guessed_until.items() if end - until < lasting}
        step = floor_time(end, STEP)
        return replace(self, guessed_until=latest | {tenant: max(latest.get(tenant, step), step) for tenant in guessed})
