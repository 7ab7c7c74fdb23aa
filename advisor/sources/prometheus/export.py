"""Confluent Cloud's metrics, from a Prometheus that scrapes its export endpoint.

Each sample is a whole minute's count, stamped at that minute's start. A silent principal has no sample.
"""

import numpy as np

from advisor.domain.clock import MINUTE, floor_time
from advisor.domain.history import Floats, History, Metric, Signal, Usage, unattributed
from advisor.domain.quota import Resource
from advisor.policy.schema import Policy
from advisor.sources.confluent.source import LOAD, MEASURES, THROTTLE
from advisor.sources.prometheus.api import Api, Grid, Table
from advisor.sources.prometheus.catalog import CONFLUENT_PREFIX, Catalog
from advisor.sources.prometheus.promql import Selector, by, matcher
from advisor.sources.prometheus.tenants import refuse_past_limit, tenant_of
from advisor.sources.prometheus.usage import Rows, known

_PRINCIPAL = ("principal_id", "principal_name")


def exported(catalog: Catalog, policy: Policy, name: str) -> Selector | None:
    selector = next(catalog.find([Selector(CONFLUENT_PREFIX + name)]), None)
    confluent = policy.cluster.confluent
    return selector.where(matcher("kafka_id", confluent.cluster)) if selector and confluent else selector


def read_export(api: Api, catalog: Catalog, policy: Policy, grid: Grid) -> History:
    first = floor_time(grid.start, MINUTE)
    minutes = Grid(first, MINUTE, -((first - grid.end) // MINUTE))
    tables: dict[Metric, Table] = {}
    for metric, measure in MEASURES.items():
        if selector := exported(catalog, policy, measure.name):
            typed = selector.where(matcher("type", measure.request_type)) if measure.request_type else selector
            once = by("max", (*_PRINCIPAL, "type"), typed.over("last", MINUTE))  # replicas count once
            principals = len(api.label_values("principal_id", [typed], minutes.start, minutes.end))
            refuse_past_limit(principals)
            tables[metric] = api.table(f"{by('sum', _PRINCIPAL, once)} / {measure.seconds}", minutes, principals)

    series = [(tenant, labels) for table in tables.values() for labels in table.labels if (tenant := tenant_of(labels))]
    names = {tenant: labels["principal_name"] for tenant, labels in series if labels.get("principal_name")}
    rows = Rows(sorted({tenant for tenant, _ in series}))
    watched, partial = np.zeros((2, minutes.steps), np.bool_)
    for table in tables.values():
        watched |= ~np.isnan(table.values).all(axis=0)
        partial |= table.partial

    usage: dict[Metric, Usage] = {}
    signals: dict[str, Floats] = {Signal.PARTIAL: known(partial.astype(np.float32), watched)}
    for metric, table in tables.items():
        values = rows.sum(table)
        values = known(values, watched & ((values > 0) | ~partial))
        usage[metric] = Usage.of(values[:-1])
        if isinstance(metric, Resource) and (values[-1] > 0).any():
            signals[unattributed(metric)] = values[-1]
    if load := exported(catalog, policy, LOAD):
        signals[Signal.LOAD] = api.table(f"max({load.over('last', MINUTE)})", minutes).highest()
    if throttle := exported(catalog, policy, THROTTLE):
        full = throttle.where('reason="cluster_quota_violation"').over("last", MINUTE)
        is_throttled = api.table(f"max({full})", minutes).highest() > 0
        signals[Signal.CLUSTER_THROTTLED] = known(is_throttled.astype(np.float32), watched)
    history = History(first, MINUTE, minutes.steps, rows.tenants, usage, signals, names)
    return history.resampled(grid.step).between(grid.start, grid.end)
