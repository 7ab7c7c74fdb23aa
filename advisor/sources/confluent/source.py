"""Turns the Metrics API's sparse series into history, telling a silent principal from a minute with no data."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from advisor.domain.clock import DAY, MINUTE, Clock, floor_time
from advisor.domain.history import Flags, Floats, Gauge, History, Metric, Signal, Usage, unattributed
from advisor.domain.quota import DIRECTIONS, Resource
from advisor.domain.tenant import printable
from advisor.policy.schema import Policy
from advisor.sources.confluent.metrics import MetricsApi, Series

log = logging.getLogger(__name__)

LATENCY = 5 * MINUTE  # newer minutes are served while incomplete
RETENTION = 7 * DAY

LOAD = "cluster_load_percent"  # from 0 to 1, despite its name
THROTTLE = "client_limit_milliseconds"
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


class ConfluentSource:
    delay = LATENCY
    reach = RETENTION

    def __init__(self, policy: Policy, clock: Clock) -> None:
        assert policy.cluster.confluent, "the policy requires it"
        self._api = MetricsApi(policy.cluster.confluent, clock)
        self._clock = clock
        self._logged: set[tuple[str, str]] = set()

    def read(self, start: datetime, end: datetime, step: timedelta) -> History:
        now = floor_time(self._clock.now(), MINUTE)
        first = floor_time(start, MINUTE)
        minutes = _Minutes(first, -((first - end) // MINUTE))
        # The oldest minutes could expire while we ask for them, and the newest are not final.
        since = max(first, now - RETENTION + LATENCY)
        until = min(first + minutes.steps * MINUTE, now - LATENCY)
        if since < until:
            self._fill(minutes, since, until)
        return minutes.history().resampled(step).between(start, end)

    def offers(self, metric: str, *labels: str) -> bool:
        return metric in self._api.labels and self._api.labels[metric].issuperset(labels)

    def close(self) -> None:
        self._api.close()

    def _fill(self, minutes: "_Minutes", since: datetime, until: datetime) -> None:
        for metric, measure in MEASURES.items():
            if metric in DIRECTIONS or self.offers(measure.name, "principal_id"):
                minutes.expect(metric)
                for series in self._api.query(measure.name, since, until, ["principal_id"], measure.request_type):
                    minutes.add(metric, series, measure.seconds)
        if self.offers(LOAD):
            for series in self._api.query(LOAD, since, until):
                minutes.load[minutes.columns(series)] = series.values
        if self.offers(THROTTLE, "principal_id", "reason"):
            labels = ["principal_id", "reason", *["violated_limit"] * self.offers(THROTTLE, "violated_limit")]
            minutes.throttles = [
                series for series in self._api.query(THROTTLE, since, until, labels) if series.values.any()
            ]
            self._log_unplaced(minutes.throttles)

    def _log_unplaced(self, throttles: list[Series]) -> None:
        causes = {_cause(series) for series in throttles if _is_unplaced(series)}
        for reason, limit in sorted(causes - self._logged):
            log.info(
                "Confluent Cloud reports throttling for %s with no direction, so plateaus near quotas stand in for it.",
                printable(f"{reason} {limit}".strip()),
            )
        self._logged |= causes


class _Minutes:
    """Series gathered on a grid of minutes."""

    def __init__(self, start: datetime, steps: int) -> None:
        self.start = start
        self.steps = steps
        self.load = np.full(steps, np.nan, np.float32)
        self.throttles: list[Series] | None = None  # None: Confluent does not offer the metric
        self._rows: dict[Metric, dict[str, Floats]] = {}
        self._names: dict[str, str] = {}
        self._watched = np.zeros(steps, np.bool_)

    def columns(self, series: Series) -> NDArray[np.int64]:
        return (series.seconds - int(self.start.timestamp())) // 60

    def expect(self, metric: Metric) -> None:
        self._rows[metric] = defaultdict(lambda: np.zeros(self.steps, np.float32))

    def add(self, metric: Metric, series: Series, seconds: int) -> None:
        principal, columns = series.labels.get("principal_id", ""), self.columns(series)
        self._rows[metric][principal][columns] += series.values / seconds  # a renamed principal has two series
        self._watched[columns] = True
        if principal and (name := series.labels.get("principal_name")):
            self._names[principal] = name

    def history(self) -> History:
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
            usage[metric] = Usage.of(values, self._throttled(metric, tenants))
            if isinstance(metric, Resource) and "" in rows:
                signals[unattributed(metric)] = silence + rows[""]
        if not np.isnan(self.load).all():
            signals[Signal.LOAD] = self.load
        if self.throttles is not None:
            signals[Signal.CLUSTER_THROTTLED] = silence + self._cluster_throttled(self.throttles)
        return History(self.start, MINUTE, self.steps, tenants, usage, signals, self._names)

    def _throttled(self, metric: Metric, tenants: tuple[str, ...]) -> Flags | None:
        """None where any throttling cannot be placed, since "not throttled" would pass a quota off as demand."""
        if metric not in DIRECTIONS or self.throttles is None or any(map(_is_unplaced, self.throttles)):
            return None
        rows = {tenant: row for row, tenant in enumerate(tenants)}
        flags = np.zeros((len(tenants), self.steps), np.bool_)
        for series in self.throttles:
            (reason, limit), row = _cause(series), rows.get(series.labels.get("principal_id", ""))
            if reason == _OWN_QUOTA and _LIMITS[limit] is metric and row is not None:
                flags[row, self.columns(series)] |= series.values > 0
        return flags

    def _cluster_throttled(self, throttles: list[Series]) -> Flags:
        flags = np.zeros(self.steps, np.bool_)
        for series in throttles:
            reason, limit = _cause(series)
            if reason in _FULL_CLUSTER and (not limit or limit in _LIMITS):  # not for connections, say
                flags[self.columns(series)] |= series.values > 0
        return flags


def _cause(throttle: Series) -> tuple[str, str]:
    return throttle.labels.get("reason", ""), throttle.labels.get("violated_limit", "")


def _is_unplaced(throttle: Series) -> bool:
    """Whether this might be a principal's own quota at work, in a direction that we cannot tell."""
    reason, limit = _cause(throttle)
    return reason not in _FULL_CLUSTER and not (reason == _OWN_QUOTA and limit in _LIMITS)
