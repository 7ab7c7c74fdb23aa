"""Queries to the Metrics API, within its limits. It answers with sparse series of one value a minute."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from advisor.clusters.confluent.api import ConfluentApi
from advisor.domain.clock import HOUR, Clock
from advisor.domain.errors import SourceError
from advisor.domain.limits import MAX_TENANTS
from advisor.policy.cluster import ConfluentSection
from advisor.sources.confluent.minutes import Series

PATH = "/v2/metrics/cloud"
PREFIX = "io.confluent.kafka.server/"
LONGEST_INTERVAL = 6 * HOUR  # at one-minute granularity
PAGE = 1_000
FRESH_STARTS = 2  # after a page token has expired


class MetricsApi:
    def __init__(self, section: ConfluentSection, clock: Clock) -> None:
        self._cluster = section.cluster
        self._api = ConfluentApi(section.metrics_url, section, "read_key", clock, SourceError)

    @cached_property
    def labels(self) -> dict[str, frozenset[str]]:
        """The labels of each metric that Confluent offers. Grouping by any other is an error."""
        found: dict[str, frozenset[str]] = {}
        tokens: list[str] = []
        page: dict[str, str] | None = {}
        while page is not None:
            reply = self._api.call(
                "GET", f"{PATH}/descriptors/metrics", {"resource_type": "kafka", "page_size": PAGE} | page
            )
            body = self._api.result(reply, "list its metrics")
            with self._api.parsing():
                for metric in body["data"]:
                    keys = (label["key"].removeprefix("metric.") for label in metric["labels"])
                    found[metric["name"].removeprefix(PREFIX)] = frozenset(keys)
                page = self._api.next_page(_token(body), tokens)
        return found

    def query(
        self, metric: str, start: datetime, end: datetime, by: Sequence[str] = (), request_type: str | None = None
    ) -> Iterator[Series]:
        """A long time is asked for in parts, so the same labels may come more than once."""
        filters = [{"field": "resource.kafka.id", "op": "EQ", "value": self._cluster}]
        if request_type:
            filters.append({"field": "metric.type", "op": "EQ", "value": request_type})
        request: dict[str, Any] = {
            "aggregations": [{"metric": PREFIX + metric}],
            "filter": {"op": "AND", "filters": filters},
            "granularity": "PT1M",
        }
        if by:
            request |= {"group_by": [f"metric.{label}" for label in by], "format": "GROUPED", "limit": PAGE}
        since = start
        while since < end:
            until = min(since + LONGEST_INTERVAL, end)
            interval = f"{since:%Y-%m-%dT%H:%M:%SZ}/{until:%Y-%m-%dT%H:%M:%SZ}"
            yield from self._pages(request | {"intervals": [interval]}, f"give {metric}", since, until)
            since = until

    def close(self) -> None:
        self._api.close()

    def _pages(self, request: dict[str, Any], doing: str, since: datetime, until: datetime) -> list[Series]:
        found: list[Series] = []
        tokens: list[str] = []
        page: dict[str, str] | None = {}
        fresh_starts = 0
        while page is not None:
            reply = self._api.call("POST", f"{PATH}/query", page, request)
            if reply.status == 400 and page and fresh_starts < FRESH_STARTS:
                found, tokens, page, fresh_starts = [], [], {}, fresh_starts + 1
                continue
            if reply.status == 400:
                vars(self).pop("labels", None)  # Confluent may have retired a metric or a label
            body = self._api.result(reply, doing)
            with self._api.parsing():
                groups = body["data"] if "group_by" in request else [{"points": body["data"]}]
                found += (_series(group, since, until) for group in groups)
                page = self._api.next_page(_token(body), tokens)
            if len({series.labels.get("principal_id") for series in found}) > MAX_TENANTS:
                raise SourceError(f"{self._cluster} has more than {MAX_TENANTS:,} principals, which is the limit.")
        return found


def _token(body: Any) -> str | None:
    token: str | None = ((body.get("meta") or {}).get("pagination") or {}).get("next_page_token")
    return token


def _series(group: Any, since: datetime, until: datetime) -> Series:
    points = group.pop("points")
    seconds = np.array([_seconds(point["timestamp"]) for point in points], np.int64)
    values = np.array([point["value"] for point in points], np.float32)
    # Confluent does not say whether an interval includes its end. If it does, that minute must not count twice.
    asked = (seconds >= since.timestamp()) & (seconds < until.timestamp())
    labels = {key.removeprefix("metric."): str(value) for key, value in group.items() if value is not None}
    return Series(labels, seconds[asked], values[asked])


@lru_cache(maxsize=1_024)
def _seconds(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp).timestamp())
