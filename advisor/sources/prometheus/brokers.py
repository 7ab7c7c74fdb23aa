"""The brokers' own condition: load, queueing, recovery, and whether each of them was scraped."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK
from advisor.domain.history import Flags, Floats, Signal
from advisor.policy.history import HistorySection
from advisor.sources.prometheus.api import Api, Grid, Table
from advisor.sources.prometheus.catalog import (
    BROKERS_ONLY,
    IDLE_FRACTION,
    IDLE_NANOSECONDS,
    QUEUE_MS,
    UNDER_REPLICATED,
    Catalog,
    Spellings,
)
from advisor.sources.prometheus.promql import Expression, Selector, Vector, any_of, by, matcher, seconds, within

_TWO_POOLS = 1.2  # one pool of handlers cannot be this idle, even allowing for jitter
_ENOUGH_SCRAPES = 0.75  # of a step's; one lost scrape in twenty leaves the mean sound
_STUCK_AFTER = 2 * HOUR
_NEARLY_THROUGHOUT = 0.9  # of that time, so that a restart of the broker or of Prometheus does not begin it anew


@dataclass(frozen=True)
class Brokers:
    api: Api
    section: HistorySection
    catalog: Catalog
    grid: Grid

    def signals(self) -> dict[str, Floats]:
        queries = self.section.queries
        signals = {
            Signal.LOAD: self._highest(queries.load, (), _mean) if queries.load else self._load(),
            Signal.QUEUE_MS: self._highest(queries.queue_ms, QUEUE_MS, _mean),
            Signal.RECOVERING: self._highest(queries.under_replicated, UNDER_REPLICATED, _recovering),
        }
        return {name: values for name, values in signals.items() if values is not None}

    def unscraped(self, usage: Sequence[Vector]) -> Flags:
        """The steps in which some broker was not scraped. Backfilled data has no `up`, so it has none."""
        label = self.section.broker_label
        brokers = self.names(usage)
        if not brokers:
            return np.zeros(self.grid.steps, np.bool_)
        up = Selector("up", (matcher(label, any_of(brokers), "=~"), *self.catalog.cluster))
        scraped = self.api.table(by("max", [label], within("avg", up, self.grid.step)), self.grid).values
        listed = (~np.isnan(scraped)).sum(axis=0)
        # Service discovery removes a dead broker's target, so its `up` vanishes instead of reading 0.
        lately = self.api.table(f"max_over_time(count({by('max', [label], up)})[1h:1m])", self.grid).highest()
        unscraped: Flags = (listed > 0) & ((scraped >= _ENOUGH_SCRAPES).sum(axis=0) < np.fmax(listed, lately))
        return unscraped

    def names(self, usage: Sequence[Vector]) -> list[str]:
        """The targets that had a broker's metrics in the last week. Other jobs' targets may be down; that is no gap."""
        selectors = [*self.catalog.find((*BROKERS_ONLY, *IDLE_NANOSECONDS))][:1]
        selectors += [vector for vector in usage if isinstance(vector, Selector)][:2]
        if not selectors:
            return []
        return self.api.label_values(self.section.broker_label, selectors, self.grid.start - WEEK, self.grid.end)

    def _highest(
        self, custom: str | None, spellings: Spellings, query: Callable[[Vector, timedelta], str]
    ) -> Floats | None:
        vectors: Iterable[Vector] = [Expression(custom)] if custom else self.catalog.find(spellings)
        for vector in vectors:
            table = self.api.table(f"max(({query(vector, self.grid.step)}) >= 0)", self.grid)
            if table.labels:
                return table.highest()
        return None

    def _load(self) -> Floats | None:
        readings: list[tuple[Selector, Callable[[Selector, timedelta], str]]] = [
            *((meter, _idle_from_count) for meter in self.catalog.find(IDLE_NANOSECONDS)),
            *((meter, _mean) for meter in self.catalog.find(IDLE_FRACTION)),
        ]
        label = self.section.broker_label
        for meter, idle in readings:
            table = self.api.table(by("max", [label], idle(meter, self.grid.step)), self.grid)
            if table.labels:
                idlest = f"max_over_time({by('max', [label], idle(meter, 5 * MINUTE))}[{seconds(DAY)}:5m])"
                day = Grid(self.grid.end - DAY, DAY, 1)
                return _busiest(table, self.api.table(f"{idlest} > {_TWO_POOLS}", day))
        return None


def _mean(vector: Vector, step: timedelta) -> str:
    return within("avg", vector, step)


def _recovering(count: Vector, step: timedelta) -> str:
    """The most under-replicated partitions in the step and the hour before, or 0 where that count is stuck."""
    length = step + _STUCK_AFTER
    lately, window = f"max_over_time({count.window(step + HOUR)})", count.window(length)
    is_level = f"max_over_time({window}) == min_over_time({window})"
    # A series that has only just appeared is level too.
    was_there = f"count_over_time({count}[{seconds(length)}:5m]) >= {_NEARLY_THROUGHOUT * length / (5 * MINUTE):g}"
    return f"0 * ({is_level} and {was_there}) or {lately}"


def _idle_from_count(meter: Selector, step: timedelta) -> str:
    """Not `rate`, which reads the unscraped part of a step as time that was not idle."""
    window = f"{meter}[{seconds(step)}]"
    return f"{meter.or_latest_rate(f'deriv({window}) and resets({window}) == 0')} / 1e9"


def _busiest(idle: Table, combined: Table) -> Floats:
    """Before Kafka 4.2, a node that is also a controller adds the idle time of that pool, which is nearly 1."""
    has_two_pools = np.array([labels in combined.labels for labels in idle.labels])
    has_two_pools |= (np.isfinite(idle.values) & (idle.values > _TWO_POOLS)).any(axis=1)
    load = Table(idle.labels, (1 + has_two_pools[:, None] - idle.values).astype(np.float32), idle.partial)
    return np.clip(load.highest(), 0, 1)
