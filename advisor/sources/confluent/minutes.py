"""Turns Confluent's sparse series into history, telling a silent principal from a minute with no data. No I/O.

The series are the same whether they come from the Metrics API or from a Prometheus that scrapes its export.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from advisor.domain.clock import MINUTE, floor_time
from advisor.domain.history import Flags, Floats, Gauge, History, Metric, Signal, Usage, unattributed
from advisor.domain.quota import DIRECTIONS, Resource

LATENCY = 5 * MINUTE  # newer minutes are served while incomplete

LOAD = "cluster_load_percent"  # from 0 to 1, despite its name
THROTTLE = "client_limit_milliseconds"
THROTTLE_LABELS = ("principal_id", "reason", "violated_limit")
_OWN_QUOTA = "principal_quota_violation"
_FULL_CLUSTER = ("cluster_quota_violation", "skewed_traffic")
_LIMITS = {"produce_throughput_quota": Resource.INGRESS, "fetch_throughput_quota": Resource.EGRESS}


@dataclass(frozen=True, slots=True)
class Measure:
    name: str
    request_type: str | None = None
    seconds: int = 60  # a counter's value is the sum over its minute; 1 for a gauge


MEASURES: dict[Metric, Measure] = {
    Resource.INGRESS: Measure("request_bytes", "Produce"),
    Resource.EGRESS: Measure("response_bytes", "Fetch"),
    Gauge.REQUESTS: Measure("request_count"),
    Gauge.CONNECTIONS: Measure("active_connection_count", seconds=1),
    Gauge.AUTHENTICATIONS: Measure("successful_authentication_count"),
}


@dataclass(frozen=True, slots=True)
class Series:
    labels: Mapping[str, str]  # without their prefix
    seconds: NDArray[np.int64]  # the start of each minute, since 1970
    values: Floats


class Minutes:
    """Series gathered on the grid of minutes that covers a stretch of time."""

    def __init__(self, start: datetime, end: datetime) -> None:
        self.start = floor_time(start, MINUTE)
        self.steps = -((self.start - end) // MINUTE)
        self.partial = np.zeros(self.steps, np.bool_)  # some series may be missing
        self._load = np.full(self.steps, np.nan, np.float32)
        self._throttles: list[Series] | None = None  # None: there is no such metric
        self._rows: dict[Metric, dict[str, Floats]] = {}
        self._names: dict[str, str] = {}
        self._watched = np.zeros(self.steps, np.bool_)

    def add_usage(self, metric: Metric, found: Iterable[Series]) -> None:
        rows = self._rows[metric] = defaultdict(lambda: np.zeros(self.steps, np.float32))
        for series in found:
            principal, columns = series.labels.get("principal_id", ""), self._columns(series)
            rows[principal][columns] += series.values / MEASURES[metric].seconds  # a renamed principal has two series
            self._watched[columns] = True
            if principal and (name := series.labels.get("principal_name")):
                self._names[principal] = name

    def add_load(self, found: Iterable[Series]) -> None:
        for series in found:
            self._load[self._columns(series)] = series.values

    def add_throttles(self, found: Iterable[Series]) -> None:
        self._throttles = [series for series in found if (series.values > 0).any()]

    @property
    def unplaced(self) -> set[tuple[str, str]]:
        """Each reason and limit that might be a principal's own quota at work, in a direction that we cannot tell."""
        return {
            (reason, limit)
            for reason, limit in map(_cause, self._throttles or ())
            if reason not in _FULL_CLUSTER and not (reason == _OWN_QUOTA and limit in _LIMITS)
        }

    def history(self) -> History:
        """Once only, since it frees the rows as it goes."""
        tenants = tuple(sorted({principal for rows in self._rows.values() for principal in rows} - {""}))
        # A missing row is zero only in a minute for which some principal has one. An outage looks like silence.
        silence = np.where(self._watched, 0, np.nan).astype(np.float32)
        signals: dict[str, Floats] = {}
        usage: dict[Metric, Usage] = {}
        for metric in list(self._rows):
            rows = self._rows.pop(metric)
            values = np.tile(silence, (len(tenants), 1))
            for row, tenant in enumerate(tenants):
                values[row] += rows.get(tenant, 0)
            values[(values == 0) & self.partial] = np.nan
            usage[metric] = Usage.of(values, self._throttled(metric, tenants))
            if isinstance(metric, Resource) and "" in rows:
                signals[unattributed(metric)] = silence + rows[""]
        if not np.isnan(self._load).all():
            signals[Signal.LOAD] = self._load
        if self._throttles is not None:
            signals[Signal.CLUSTER_THROTTLED] = silence + self._cluster_throttled(self._throttles)
        signals[Signal.PARTIAL] = silence + self.partial
        return History(self.start, MINUTE, self.steps, tenants, usage, signals, self._names)

    def _columns(self, series: Series) -> NDArray[np.int64]:
        return (series.seconds - int(self.start.timestamp())) // 60

    def _throttled(self, metric: Metric, tenants: tuple[str, ...]) -> Flags | None:
        """None where any throttling cannot be placed, since "not throttled" would pass a quota off as demand."""
        if metric not in DIRECTIONS or self._throttles is None or self.unplaced:
            return None
        rows = {tenant: row for row, tenant in enumerate(tenants)}
        flags = np.zeros((len(tenants), self.steps), np.bool_)
        for series in self._throttles:
            (reason, limit), row = _cause(series), rows.get(series.labels.get("principal_id", ""))
            if reason == _OWN_QUOTA and _LIMITS[limit] is metric and row is not None:
                flags[row, self._columns(series)] |= series.values > 0
        return flags

    def _cluster_throttled(self, throttles: list[Series]) -> Flags:
        flags = np.zeros(self.steps, np.bool_)
        for series in throttles:
            reason, limit = _cause(series)
            if reason in _FULL_CLUSTER and (not limit or limit in _LIMITS):  # not for connections, say
                flags[self._columns(series)] |= series.values > 0
        return flags


def _cause(throttle: Series) -> tuple[str, str]:
    return throttle.labels.get("reason", ""), throttle.labels.get("violated_limit", "")
