"""Bytes per topic and broker through PromQL: an exporter's names, or those of Google Cloud Monitoring."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import numpy as np

from advisor.clusters.google import MONITORING_SCOPE, GoogleTokens
from advisor.domain.clock import MINUTE
from advisor.domain.errors import ClusterError, InputError, SourceError
from advisor.domain.history import Floats, History, Signal
from advisor.domain.quota import DIRECTIONS, Resource
from advisor.policy.schema import Policy
from advisor.sources.known import KnownCluster
from advisor.sources.prometheus.api import Api, Grid, Table, is_cloud_monitoring
from advisor.sources.prometheus.brokers import Brokers
from advisor.sources.prometheus.catalog import TOPIC_BYTES, Catalog, cluster_matchers
from advisor.sources.prometheus.census import Census, Sample
from advisor.sources.prometheus.coverage import Coverage, either, presence
from advisor.sources.prometheus.mixing import Mixing
from advisor.sources.prometheus.promql import Expression, Selector, Vector, by, matcher, per_second
from advisor.sources.prometheus.source import SCRAPE_TIME
from advisor.sources.prometheus.usage import known
from advisor.sources.topics.evidence import Traffic

_GOOGLE_BYTES = {Resource.INGRESS: "byte_in_count", Resource.EGRESS: "byte_out_count"}
_GOOGLE_DELAY = 5 * MINUTE
_GOOGLE_PLACES = ("location", "resource_container")  # a cluster's id is unique only within these


class TopicMetrics:
    def __init__(self, policy: Policy, cluster: KnownCluster) -> None:
        assert policy.history, "only a policy with a history section has a source"
        self._section = section = policy.history
        self._is_google = is_cloud_monitoring(section) and policy.cluster.kind == "google-managed"
        if self._is_google and "cluster_id" not in section.labels:
            raise InputError("Google's metrics cover the whole project; set history.labels to {cluster_id: NAME}.")
        self._cluster = cluster
        self._tokens = GoogleTokens(policy.cluster.google, MONITORING_SCOPE)
        self._topic, self._broker = ("topic_id", "broker_index") if self._is_google else ("topic", section.broker_label)
        self.api = Api(section, self._token if is_cloud_monitoring(section) else None)
        self.delay = _GOOGLE_DELAY if self._is_google else min(SCRAPE_TIME, section.interval)

    def read(self, start: datetime, end: datetime, step: timedelta) -> Traffic:
        return self.survey(start, end, step)[0]

    def survey(self, start: datetime, end: datetime, step: timedelta) -> tuple[Traffic, Coverage]:
        """The traffic, and the brokers that it covers. By the minute, where the step is several, to give a peak."""
        grid = Grid.between(start, end, step if step % MINUTE else MINUTE)
        catalog = Catalog((), ()) if self._is_google else Catalog.read(self.api, self._section, grid)
        tables: dict[Resource, Table] = {}
        samples: dict[Resource, Sample] = {}
        for direction in DIRECTIONS:
            for vector in self._candidates(catalog, direction):
                query = by("max", (self._topic, self._broker), per_second(vector, grid.step))  # replicas count once
                tables[direction] = self.api.table(query, grid, self.api.count(vector, grid))
                if tables[direction].labels:
                    samples[direction] = Sample(vector, tables[direction])
                    break

        brokers = Brokers(self.api, self._section, catalog, grid)
        signals = brokers.signals()
        if self._is_google and Signal.LOAD not in signals:
            signals[Signal.LOAD] = self._processor_load(grid)
        if self._is_google:
            coverage = self._google_coverage(samples.values(), grid)
            partial = coverage.short
        else:
            coverage = Census(self.api, self._section, catalog, grid, self._cluster).take(samples)
            partial = coverage.short | brokers.unscraped([sample.vector for sample in samples.values()])
        watched = partial.copy()
        for table in tables.values():
            partial |= table.partial
            watched |= np.isfinite(table.values).any(axis=0)
        signals[Signal.PARTIAL] = known(partial.astype(np.float32), watched)

        names = sorted({labels.get(self._broker, "") for table in tables.values() for labels in table.labels})
        topics = {direction: self._by_topic(table, names) for direction, table in tables.items()}
        return Traffic(History(start, grid.step, grid.steps, (), {}, signals), tuple(names), topics), coverage

    def close(self) -> None:
        self.api.close()

    def _candidates(self, catalog: Catalog, direction: Resource) -> Iterator[Vector]:
        queries = self._section.queries
        if custom := queries.topic_ingress if direction is Resource.INGRESS else queries.topic_egress:
            yield Expression(custom)
        elif self._is_google:
            yield self._google(_GOOGLE_BYTES[direction], "Topic")
        else:
            yield from catalog.find(TOPIC_BYTES[direction])

    def _by_topic(self, table: Table, brokers: list[str]) -> dict[str, Floats]:
        rows = {broker: row for row, broker in enumerate(brokers)}
        topics: dict[str, Floats] = {}
        for labels, values in zip(table.labels, known(table.values, np.True_), strict=True):
            if topic := labels.get(self._topic):
                if topic not in topics:
                    topics[topic] = np.full((len(brokers), len(values)), np.nan, np.float32)
                topics[topic][rows[labels.get(self._broker, "")]] = values
        return topics

    def _google_coverage(self, samples: Iterable[Sample], grid: Grid) -> Coverage:
        """A broker with no clients still has a limit of CPU."""
        size, limit = self._cluster.brokers(), self._google("cpu_limit", "Cluster")
        Mixing(self.api, self._section, self._broker, size, _GOOGLE_PLACES).refuse_by_labels([limit], grid)
        tables = [self.api.table(by("count", [self._broker], limit), grid), *(sample.table for sample in samples)]
        scraped = either(presence(table, self._broker) for table in tables)
        return Coverage(grid.steps, size, {name: steps for name, steps in scraped.items() if name})

    def _processor_load(self, grid: Grid) -> Floats:
        """Google publishes no idle time of the handlers, and advises keeping each broker's CPU under 80%."""
        used = by("sum", [self._broker], per_second(self._google("cpu_core_usage_time", "Cluster"), grid.step))
        limit = by("sum", [self._broker], self._google("cpu_limit", "Cluster"))
        return np.clip(self.api.table(f"max({used} / {limit})", grid).highest(), 0, 1)

    def _google(self, metric: str, resource: str) -> Selector:
        kind = matcher("monitored_resource", f"managedkafka.googleapis.com/{resource}")
        return Selector(f"managedkafka_googleapis_com:{metric}", (kind, *cluster_matchers(self._section)))

    def _token(self) -> str:
        try:
            return self._tokens.access_token().value
        except ClusterError as error:
            raise SourceError(str(error)) from None
