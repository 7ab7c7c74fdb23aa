"""The stand-in's Metrics API. It serves any history as Confluent would: in sums, sparse, late and paged."""

import json
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np

from advisor.domain.clock import DAY, HOUR, MINUTE, floor_time
from advisor.domain.history import Gauge, Signal
from advisor.domain.quota import Resource
from tests.support.confluent_quotas import CLUSTER, require

PREFIX = "io.confluent.kafka.server/"
LATENCY = 3 * MINUTE  # until then a minute is served at half its final value
RETENTION = 7 * DAY
GRANULARITIES = {"PT1M": (1, 6 * HOUR), "PT5M": (5, DAY), "PT15M": (15, 4 * DAY), "PT30M": (30, 7 * DAY)}
_PRINCIPAL = ["principal_id", "principal_name"]
LABELS = {
    "request_bytes": ["type", *_PRINCIPAL],
    "response_bytes": ["type", *_PRINCIPAL],
    "request_count": ["type", *_PRINCIPAL],
    "active_connection_count": _PRINCIPAL,
    "successful_authentication_count": _PRINCIPAL,
    "client_limit_milliseconds": ["reason", "violated_limit", *_PRINCIPAL],
    "cluster_load_percent": [],
    "received_bytes": ["topic", "partition"],
}
_GAUGES = ("active_connection_count", "client_limit_milliseconds", "cluster_load_percent")
# For each metric: what it measures, its labels, and its value for a minute at a rate of one.
_USAGE = {
    "request_bytes": [(Resource.INGRESS, {"type": "Produce"}, 60), (Resource.EGRESS, {"type": "Fetch"}, 3)],
    "response_bytes": [(Resource.EGRESS, {"type": "Fetch"}, 60), (Resource.INGRESS, {"type": "Produce"}, 3)],
    "request_count": [(Gauge.REQUESTS, {"type": "Produce"}, 45), (Gauge.REQUESTS, {"type": "Metadata"}, 15)],
    "active_connection_count": [(Gauge.CONNECTIONS, {}, 1)],
    "successful_authentication_count": [(Gauge.AUTHENTICATIONS, {}, 60)],
}
_LIMITS = {Resource.INGRESS: "produce_throughput_quota", Resource.EGRESS: "fetch_throughput_quota"}


class Metrics:
    def __init__(self, clock):
        self.clock = clock
        self.traffic = None  # a function of start, end and step that gives a History, as a source's `read` does
        self.labels = dict(LABELS)
        self.own_quota = "principal_quota_violation"
        self.tokens = {}
        self.token_life = 2 * MINUTE

    def show(self, history):
        self.traffic = lambda start, end, step: history.between(start, end).resampled(step)

    def answer(self, call):
        route = (call.method, call.path.removeprefix("/v2/metrics/cloud/"))
        if route == ("GET", "descriptors/metrics"):
            return self._descriptors(call.query)
        require(route == ("POST", "query"), "Not found", 404)
        return self._query(call.body, call.query.get("page_token"))

    def _descriptors(self, query):
        require(query.get("resource_type") == "kafka" and int(query.get("page_size", 100)) <= 1000, "Bad parameter")
        first, size = int(query.get("page_token", 0)), 5  # a server may give less than it is asked for
        data = [
            {
                "name": PREFIX + name,
                "description": name,
                "type": "GAUGE_DOUBLE" if name in _GAUGES else "COUNTER_INT64",
                "unit": "1",
                "lifecycle_stage": "GENERAL_AVAILABILITY",
                "exportable": True,
                "resources": ["kafka"],
                "labels": [{"key": label, "description": label} for label in labels],
            }
            for name, labels in list(self.labels.items())[first : first + size]
        ]
        more = {"next_page_token": str(first + size)} if first + size < len(self.labels) else {}
        return {"data": data, "meta": {"pagination": {"page_size": size, **more}}}

    def _query(self, body, token):
        metric, wanted, by = self._validated(body)
        minutes, longest = GRANULARITIES[body["granularity"]]
        start, end = map(datetime.fromisoformat, body["intervals"][0].split("/"))
        require(timedelta(0) < end - start <= longest, f"The interval is too long for {body['granularity']}")
        require(all(floor_time(edge, minutes * MINUTE) == edge for edge in (start, end)), "Unaligned interval")
        require(start >= self.clock.now() - RETENTION, "The interval starts before the retention period")
        groups = defaultdict(float)
        for labels, values in self._series(metric, start, end):
            if wanted.items() <= labels.items():
                keys = [*by, "principal_name"] if "principal_id" in by else by
                groups[tuple((f"metric.{key}", labels[key]) for key in keys if key in labels)] += values
        groups = sorted((group for group in groups.items() if group[1].any()), key=lambda group: group[0])
        first, limit = self._resume(token, body), body.get("limit", 100)
        stamps = [
            f"{start + n * MINUTE:%Y-%m-%dT%H:%M:%S}{'.000' * (n % 2)}Z"
            for n in range(0, (end - start) // MINUTE, minutes)
        ]
        data = []
        for labels, values in groups[first : first + limit]:
            buckets = values.reshape(-1, minutes).sum(axis=1) / (minutes if metric in _GAUGES else 1)
            points = [{"timestamp": t, "value": v} for t, v in zip(stamps, buckets.tolist(), strict=True) if v][::-1]
            grouped = body.get("format") == "GROUPED"
            data += [dict(labels, points=points)] if grouped else [dict(labels) | point for point in points]
        if first + limit >= len(groups):
            return {"data": data}
        token = f"token-{len(self.tokens)}"
        self.tokens[token] = (json.dumps(body), first + limit, self.clock.now())
        return {"data": data, "meta": {"pagination": {"page_size": limit, "next_page_token": token}}}

    def _validated(self, body):
        known = {"aggregations", "granularity", "intervals", "filter", "group_by", "limit", "format"}
        require({"aggregations", "granularity", "intervals"} <= set(body) <= known, "Missing or unknown field")
        require(len(body["aggregations"]) == 1 and set(body["aggregations"][0]) == {"metric"}, "One metric, no agg")
        require(body["granularity"] in GRANULARITIES and len(body["intervals"]) == 1, "Bad granularity or intervals")
        metric = body["aggregations"][0]["metric"].removeprefix(PREFIX)
        require(metric in self.labels, f"Unknown metric {metric}")
        require("group_by" in body or not ("limit" in body or body.get("format") == "GROUPED"), "Needs group_by")
        require(1 <= body.get("limit", 100) <= 1000, "limit is from 1 to 1000")
        wanted = _equalities(body.get("filter", {"op": "AND", "filters": []}))
        authorised = wanted.pop("resource.kafka.id", None) == CLUSTER
        require(authorised, "Query must filter by at least one of your authorized resources", 403)
        valid = [f"metric.{label}" for label in self.labels[metric]]
        for label in (*wanted, *body.get("group_by", ())):
            require(label in valid, f"Invalid label {label}; valid labels are {valid}")
        by = [label.removeprefix("metric.") for label in body.get("group_by", ())]
        return metric, {field.removeprefix("metric."): value for field, value in wanted.items()}, by

    def _resume(self, token, body):
        if token is None:
            return 0
        require(token in self.tokens, "Invalid page token")
        asked, first, issued = self.tokens[token]
        require(asked == json.dumps(body), "The page token belongs to another query")
        require(self.clock.now() - issued < self.token_life, "The page token has expired")
        return first

    def _series(self, metric, start, end):
        """The labels of each stored series, and its value in each minute; zero where there is no row."""
        now = floor_time(self.clock.now(), MINUTE)
        if self.traffic is None or start >= now:
            return
        history = self.traffic(start, min(end, now), MINUTE).between(start, min(end, now))
        ages = (now - start) // MINUTE - np.arange((end - start) // MINUTE)
        arrived = np.where(ages > LATENCY // MINUTE, 1, 0.5)
        first = (history.start - start) // MINUTE
        for labels, values in self._measured(metric, history) if history.steps else ():
            padded = np.zeros(len(ages))
            padded[first : first + history.steps] = values
            yield labels, np.where(padded > 0, padded, 0) * arrived

    def _measured(self, metric, history):
        principals = [{"principal_id": id, "principal_name": history.names.get(id, "")} for id in history.tenants]
        for measured, labels, scale in _USAGE.get(metric, ()):
            if measured in history.usage:
                for principal, values in zip(principals, history.usage[measured].mean, strict=True):
                    yield principal | labels, values.astype(float) * scale
        if metric == "cluster_load_percent" and Signal.LOAD in history.signals:
            yield {}, history.signals[Signal.LOAD]
        if metric == "client_limit_milliseconds":
            for direction, limit in _LIMITS.items():
                flags = history.usage[direction].throttled if direction in history.usage else None
                for principal, held in zip(principals, () if flags is None else flags, strict=False):
                    yield principal | {"reason": self.own_quota, "violated_limit": limit}, held * 250.0
            if Signal.CLUSTER_THROTTLED in history.signals:
                labels = {"reason": "cluster_quota_violation", "violated_limit": _LIMITS[Resource.INGRESS]}
                yield principals[0] | labels, history.signals[Signal.CLUSTER_THROTTLED] * 250.0


def _equalities(filter):
    if filter["op"] == "AND":
        return {field: value for part in filter["filters"] for field, value in _equalities(part).items()}
    require(filter["op"] == "EQ", "The stand-in knows only AND and EQ")
    return {filter["field"]: filter["value"]}
