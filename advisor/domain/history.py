"""What tenants used, on a regular grid of time. NaN is unknown, which is not zero."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from advisor.domain.clock import MINUTE, floor_time
from advisor.domain.quota import Resource

STEP = 5 * MINUTE  # of the history that the daemon keeps

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]


class Gauge(StrEnum):
    """What is measured for each tenant but has no quota."""

    HARM = "harm"  # the value of the tenant's own `harm` query
    REQUESTS = "requests"  # per second
    CONNECTIONS = "connections"
    AUTHENTICATIONS = "authentications"  # per second


class Signal(StrEnum):
    """What is measured for the cluster as a whole."""

    LOAD = "load"  # 0 to 1, on the busiest broker: Confluent's cluster load, or one minus handler idle
    QUEUE_MS = "queue_ms"  # 99th percentile of request queue time, on the worst broker
    CANARY_MS = "canary_ms"  # produce latency of our own canary
    CLUSTER_THROTTLED = "cluster_throttled"  # above 0: the platform throttled tenants for the cluster's sake
    RECOVERING = "recovering"  # above 0: a broker is missing or replicas are catching up, or were within the hour
    PARTIAL = "partial"  # above 0: some brokers did not report, so usage is a lower bound


Metric = Resource | Gauge


def unattributed(direction: Resource) -> str:
    """The name of the signal for bytes per second that belong to no known tenant."""
    return f"unattributed {direction}"


def broker_traffic(direction: Resource, broker: str = "") -> str:
    """The name of the signal for one broker's bytes per second. With no broker, the prefix of all of them."""
    return f"{direction} on {broker}"


@dataclass(frozen=True, eq=False)
class Usage:
    """One metric, as (tenants, steps). Bytes are per second and cluster-wide; request time is on the busiest broker."""

    mean: Floats
    peak: Floats  # the very same array as `mean` where the source has nothing finer
    throttled: Flags | None = None  # None: the source cannot tell
    share: NDArray[np.float16] | None = None  # the part on the tenant's busiest broker; None or NaN: unknown

    @classmethod
    def of(cls, values: Floats, throttled: Flags | None = None) -> "Usage":
        return cls(values, values, throttled)

    def cut(self, rows: NDArray[Any] | slice, steps: slice) -> "Usage":
        return self.map(lambda values: values[rows, steps])

    def map(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "Usage":
        mean = change(self.mean)
        return Usage(
            mean,
            mean if self.peak is self.mean else change(self.peak),
            None if self.throttled is None else change(self.throttled),
            None if self.share is None else change(self.share),
        )


@dataclass(frozen=True, eq=False)
class History:
    start: datetime  # of the first step, in UTC
    step: timedelta
    steps: int
    tenants: tuple[str, ...]
    usage: Mapping[Metric, Usage]  # a metric that was not measured is absent
    signals: Mapping[str, Floats] = field(default_factory=dict)  # each (steps,)
    names: Mapping[str, str] = field(default_factory=dict)  # display names, for tenants that have one
    inferred: frozenset[str] = frozenset()  # tenants whose usage is attributed by guesswork, which supports no cut
    coarsest: timedelta = timedelta(0)  # the longest step in which any of it was measured, if longer than `step`

    @property
    def end(self) -> datetime:
        return self.time(self.steps)

    @cached_property
    def rows(self) -> dict[str, int]:
        return {tenant: row for row, tenant in enumerate(self.tenants)}

    @property
    def epochs(self) -> NDArray[np.int64]:
        """The start of each step, in seconds since 1970."""
        return (self.start.timestamp() + self.step.total_seconds() * np.arange(self.steps)).astype(np.int64)

    def time(self, index: int) -> datetime:
        return self.start + int(index) * self.step

    def index(self, moment: datetime) -> int:
        """The first step that starts at or after `moment`, within 0 and `steps`."""
        return min(max(-((self.start - moment) // self.step), 0), self.steps)

    def total(self, direction: Resource) -> Floats:
        """The whole cluster's bytes per second, attributed or not. NaN where nothing was measured."""
        total = self.signals.get(unattributed(direction), np.full(self.steps, np.nan, np.float32))
        if direction not in self.usage:
            return total
        mean = self.usage[direction].mean
        known = ~np.isnan(mean)
        summed = mean.sum(axis=0, where=known, dtype=np.float64) + np.nan_to_num(total)
        return np.where(known.any(axis=0), summed, total).astype(np.float32)

    def between(self, start: datetime, end: datetime) -> "History":
        """The steps that start in this time. The arrays are views."""
        first = self.index(start)
        last = max(first, self.index(end))
        return replace(
            self,
            start=self.time(first),
            steps=last - first,
            usage={metric: usage.cut(slice(None), slice(first, last)) for metric, usage in self.usage.items()},
            signals={name: values[first:last] for name, values in self.signals.items()},
        )

    def only(self, tenants: Sequence[str]) -> "History":
        rows = [self.rows[tenant] for tenant in tenants]
        usage = {metric: usage.map(lambda values: values[rows]) for metric, usage in self.usage.items()}
        return replace(self, tenants=tuple(tenants), usage=usage)

    def resampled(self, step: timedelta) -> "History":
        """On the grid of `step` that is counted from the epoch. Longer steps keep the peak; shorter ones repeat."""
        start = floor_time(self.start, step)
        if (step == self.step and start == self.start) or not self.steps:
            return replace(self, start=start, step=step)
        offset, old, new = (length.total_seconds() for length in (self.start - start, self.step, step))
        if new < old:
            first = int(offset // new)
            steps = int((offset + self.steps * old) // new) - first
            source = (np.arange(steps) * new // old).astype(np.intp)
            return replace(
                self,
                start=start + first * step,
                step=step,
                steps=steps,
                usage={metric: usage.map(lambda values: values[:, source]) for metric, usage in self.usage.items()},
                signals={name: values[source] for name, values in self.signals.items()},
                coarsest=max(self.coarsest, self.step),
            )
        edges = np.flatnonzero(np.diff((offset + np.arange(self.steps) * old) // new, prepend=-1))
        return replace(
            self,
            start=start,
            step=step,
            steps=len(edges),
            usage={metric: _merge_steps(usage, edges) for metric, usage in self.usage.items()},
            signals={name: _means(values[None], edges)[0] for name, values in self.signals.items()},
        )


def _merge_steps(usage: Usage, edges: NDArray[np.intp]) -> Usage:
    return Usage(
        _means(usage.mean, edges),
        np.fmax.reduceat(usage.peak, edges, axis=1),
        None if usage.throttled is None else np.logical_or.reduceat(usage.throttled, edges, axis=1),
        None if usage.share is None else _means(usage.share, edges).astype(np.float16),
    )


def _means(values: NDArray[np.floating], edges: NDArray[np.intp]) -> Floats:
    means = np.empty((len(values), len(edges)), np.float32)
    for first in range(0, len(values), 256):  # in blocks, so that the copies stay small
        block = values[first : first + 256].astype(np.float32, copy=False)
        known = ~np.isnan(block)
        sums = np.add.reduceat(np.where(known, block, 0), edges, axis=1)
        with np.errstate(invalid="ignore"):
            means[first : first + 256] = sums / np.add.reduceat(known, edges, axis=1, dtype=np.float32)
    return means
