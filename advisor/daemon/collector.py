"""Brings usage in from the source: the last few intervals to act on, and finished steps to keep."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from advisor.advice.completion import mark_plateaus, with_silent_tenants, within_limit
from advisor.advice.saturation import flagged
from advisor.changes.conditions import RECOVERY_LASTS
from advisor.domain.clock import DAY, HOUR, floor_time
from advisor.domain.history import STEP, Floats, History, Signal
from advisor.domain.progress import Progress, unwatched
from advisor.sources.base import Source
from advisor.store.database import Store
from advisor.store.facts import RECOVERING_UNTIL, STUCK, Fact

RECENT_INTERVALS = 3

_MANY_TENANTS = 500  # from here on, a day of history takes Prometheus many seconds
_REREAD = 2 * STEP  # sources revise their newest minutes
_CANARY_TAIL = 0.99
_COLLECTED_UNTIL = Fact("collected until", datetime)


class Collector:
    def __init__(self, store: Store, source: Source) -> None:
        self.source = source
        self.canary: deque[tuple[datetime, float]] = deque(maxlen=10_000)  # when, and how many milliseconds
        self._store = store
        self._chunk = HOUR

    def look(self, now: datetime, interval: timedelta) -> History:
        end = floor_time(now - self.source.delay, interval)
        return self._read(end - RECENT_INTERVALS * interval, end, interval)

    def is_behind(self, now: datetime) -> bool:
        until = self._store.facts.get(_COLLECTED_UNTIL)
        return until is None or until < now - self.source.delay - HOUR

    def keep(self, now: datetime, progress: Progress = unwatched, stopping: Callable[[], bool] = bool) -> None:
        """Stores every finished step that is not stored yet, oldest first, so that a backfill can resume."""
        facts, end = self._store.facts, floor_time(now - self.source.delay, STEP)
        until = facts.get(_COLLECTED_UNTIL)
        if until == end:
            return
        earliest = floor_time(end - self.source.reach, STEP)
        if until and until > end:  # the clock was ahead, so go by the data
            until = min((self._store.history.extent() or (end, end))[1], end)
        first = start = max(until - _REREAD, earliest) if until else earliest
        while start < end and (start == first or not stopping()):
            progress("Collecting history", (start - first) / (end - first))
            until = min(start + self._chunk, end)
            history = self._read(start, until, STEP)
            with self._store.transaction():
                self._store.history.write(self._completed(history))
                facts.set(_COLLECTED_UNTIL, until)
            start, self._chunk = until, DAY if len(history.tenants) < _MANY_TENANTS else HOUR

    def _read(self, start: datetime, end: datetime, step: timedelta) -> History:
        history = self.source.read(start, end, step)
        if any(usage.throttled is None for usage in history.usage.values()):
            history = mark_plateaus(history, self._store.quotas.seen(), self._store.quotas.changed_since(start))
        if not self.canary:
            return history
        return replace(history, signals={**history.signals, Signal.CANARY_MS: self._slow_probes(history)})

    def _slow_probes(self, history: History) -> Floats:
        """The tail in each step. A capped flood still comes in bursts at full speed, which a median would miss."""
        by_step = defaultdict(list)
        for moment, milliseconds in self.canary.copy():  # another thread adds to it
            if history.start <= moment < history.end:
                by_step[(moment - history.start) // history.step].append(milliseconds)
        slow = np.full(history.steps, np.nan, np.float32)
        for index, probes in by_step.items():
            slow[index] = np.quantile(probes, _CANARY_TAIL, method="higher")
        return slow

    def _completed(self, history: History) -> History:
        known = self._store.history.tenants()
        history = with_silent_tenants(within_limit(history, known), self._store.history.active_tenants())
        return replace(history, signals={**history.signals, Signal.RECOVERING: self._recovering(history)})

    def _recovering(self, history: History) -> Floats:
        """By the source's own signal, or by what the brokers have told us."""
        epochs, recovering = history.epochs, flagged(history, Signal.RECOVERING)
        if stuck := self._store.facts.get(STUCK):  # the source cannot tell a partition that comes and goes from that
            recovering &= epochs < stuck.since.timestamp()
        if told := self._store.facts.get(RECOVERING_UNTIL):
            recovering |= (epochs < told.timestamp()) & (epochs >= (told - RECOVERY_LASTS - _REREAD - STEP).timestamp())
        # Unknown replaces nothing, so a step that was once flagged stays flagged when it is read again.
        return np.where(recovering, 1, np.nan).astype(np.float32)
