"""Each tenant's usage, from the quota metrics that brokers export."""

from datetime import datetime, timedelta

import numpy as np

from advisor.domain.clock import HOUR, SECOND
from advisor.domain.history import Flags, Floats, History, Metric, Signal, Usage
from advisor.domain.quota import DIRECTIONS, RESOURCES, Resource
from advisor.policy.schema import Policy
from advisor.sources.confluent.minutes import LATENCY
from advisor.sources.known import UNKNOWN_CLUSTER, KnownCluster
from advisor.sources.prometheus.api import Api, Grid, Table
from advisor.sources.prometheus.brokers import Brokers
from advisor.sources.prometheus.catalog import Catalog
from advisor.sources.prometheus.census import Census, Sample
from advisor.sources.prometheus.coverage import Coverage
from advisor.sources.prometheus.export import read_export
from advisor.sources.prometheus.harm import with_harm
from advisor.sources.prometheus.queries import UsageQueries, candidates
from advisor.sources.prometheus.tenants import MEMORY, Roster, refuse_past_limit, tenant_of
from advisor.sources.prometheus.usage import Readings, Rows, assemble, known

SCRAPE_TIME = 15 * SECOND  # a sample is stamped when its scrape begins, and can be read when it ends


class PrometheusSource:
    def __init__(self, policy: Policy, cluster: KnownCluster = UNKNOWN_CLUSTER) -> None:
        assert policy.history, "only a policy with a history section has a source"
        self._policy = policy
        self._cluster = cluster
        self._section = policy.history
        self._pairs = self._section.tenants == "pairs"
        self._is_confluent = policy.cluster.kind == "confluent-cloud"
        self._api = Api(self._section)
        self._roster = Roster()
        self._recalled: set[Resource] = set()
        self.reach = self._section.backfill
        self.delay = LATENCY if self._is_confluent else min(SCRAPE_TIME, self._section.interval)

    def read(self, start: datetime, end: datetime, step: timedelta) -> History:
        return self.survey(Grid.between(start, end, step))[0]

    def survey(self, grid: Grid) -> tuple[History, Coverage]:
        """The history, and the brokers that it covers."""
        catalog = Catalog.read(self._api, self._section, grid)
        if self._is_confluent:
            history, coverage = read_export(self._api, catalog, self._policy, grid), Coverage(grid.steps, None, {})
        else:
            history, coverage = self._read_brokers(catalog, grid)
        return with_harm(history, self._api, self._policy), coverage

    def close(self) -> None:
        self._api.close()

    def _read_brokers(self, catalog: Catalog, grid: Grid) -> tuple[History, Coverage]:
        readings: dict[Resource, Readings] = {}
        samples: dict[Resource, Sample] = {}
        for resource in RESOURCES:
            for queries in candidates(self._section, catalog, resource):
                if found := self._read_resource(queries, grid):
                    readings[resource] = found
                    if resource in DIRECTIONS:
                        samples[resource] = Sample(queries.usage, found.mean)
                    break
        coverage = Census(self._api, self._section, catalog, grid, self._cluster).take(samples)
        rows = self._rows([found.mean for found in readings.values()], grid)
        brokers = Brokers(self._api, self._section, catalog, grid)
        partial = coverage.short | brokers.unscraped([sample.vector for sample in samples.values()])
        watched = np.zeros(grid.steps, np.bool_)
        for found in readings.values():
            partial |= found.partial
            watched |= ~np.isnan(found.mean.values).all(axis=0)

        usage: dict[Metric, Usage] = {}
        signals: dict[str, Floats] = brokers.signals()
        for resource, found in readings.items():
            unmeasured = self._unmeasured(resource, found)
            usage[resource], traffic = assemble(resource, found, rows, self._section.broker_label, partial, unmeasured)
            signals |= traffic
        if (watched | partial).any():
            signals[Signal.PARTIAL] = known(partial.astype(np.float32), watched | partial)
        return History(grid.start, grid.step, grid.steps, rows.tenants, usage, signals), coverage

    def _unmeasured(self, resource: Resource, found: Readings) -> Flags:
        """Kafka 4 stops measuring when the last quota of a key is removed, and every series lingers at 0."""
        steps = found.all_zeros
        return steps & bool(steps.any() and self._cluster.measures_nobody(resource))

    def _read_resource(self, queries: UsageQueries, grid: Grid) -> Readings | None:
        """None if these queries find nothing in this time."""
        refuse_past_limit(self._api.count(queries.tenants(), grid))
        series = self._api.count(queries.usage, grid)
        mean = self._api.table(queries.mean(grid.step), grid, series)
        if not mean.labels:
            return None
        if queries.resource not in self._recalled:
            self._recall(queries, grid.start, series)
        throttled = queries.throttled(grid.step)
        peak = self._api.table(queries.peak(grid.step), grid, series)
        return Readings(mean, peak, self._api.table(throttled, grid, series) if throttled else None)

    def _recall(self, queries: UsageQueries, now: datetime, series: int) -> None:
        """Once after a start, looks for tenants that are idle now. Their metrics last an hour, so hours will do."""
        hours = Grid.between(now - MEMORY, now, HOUR)
        table = self._api.table(queries.tenants(), hours, series)
        self._note(table, Grid(hours.start + HOUR, HOUR, hours.steps))  # each point is at its hour's end
        self._recalled.add(queries.resource)

    def _rows(self, tables: list[Table], grid: Grid) -> Rows:
        active = {tenant for table in tables for tenant in self._note(table, grid)}
        refuse_past_limit(len(active))
        return Rows(sorted(active.union(self._roster.at(grid.start))) if tables else (), self._pairs)

    def _note(self, table: Table, grid: Grid) -> set[str]:
        """Puts the table's tenants on the roster, and returns them."""
        last_steps = grid.steps - 1 - np.isnan(table.values[:, ::-1]).argmin(axis=1)
        tenants = (tenant_of(labels, self._pairs) for labels in table.labels)
        seen = {(tenant, step) for tenant, step in zip(tenants, last_steps.tolist(), strict=True) if tenant}
        for tenant, step in seen:
            self._roster.note(tenant, grid.start + step * grid.step)
        return {tenant for tenant, _ in seen}
