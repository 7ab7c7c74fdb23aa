"""Confluent Cloud's metrics, from a Prometheus that scrapes its export endpoint.

Each sample is a whole minute's count, stamped at that minute's start. A silent principal has no sample.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from advisor.domain.clock import MINUTE
from advisor.domain.history import History
from advisor.policy.schema import Policy
from advisor.sources.confluent.minutes import LOAD, MEASURES, THROTTLE, THROTTLE_LABELS, Minutes, Series
from advisor.sources.prometheus.api import Api, Grid
from advisor.sources.prometheus.catalog import CONFLUENT_PREFIX, Catalog
from advisor.sources.prometheus.promql import Selector, by, matcher
from advisor.sources.prometheus.tenants import refuse_past_limit
from advisor.sources.prometheus.usage import known

_PRINCIPAL = ("principal_id", "principal_name")


def read_export(api: Api, catalog: Catalog, policy: Policy, grid: Grid) -> History:
    assert policy.cluster.confluent, "the policy requires it"
    cluster = matcher("kafka_id", policy.cluster.confluent.cluster)
    minutes = Minutes(grid.start, grid.end)

    def exported(name: str) -> Selector | None:
        return next(catalog.find([Selector(CONFLUENT_PREFIX + name, (cluster,))]), None)

    for metric, measure in MEASURES.items():
        if selector := exported(measure.name):
            typed = selector.where(matcher("type", measure.request_type)) if measure.request_type else selector
            minutes.add_usage(metric, _series(api, typed, _PRINCIPAL, minutes))
    if load := exported(LOAD):
        minutes.add_load(_series(api, load, (), minutes))
    if throttle := exported(THROTTLE):
        minutes.add_throttles(_series(api, throttle, THROTTLE_LABELS, minutes))
    return minutes.history().resampled(grid.step).between(grid.start, grid.end)


def _series(api: Api, selector: Selector, labels: Sequence[str], minutes: Minutes) -> Iterator[Series]:
    """Summed over the types of request. Notes on `minutes` where the reply was partial."""
    grid = Grid(minutes.start, MINUTE, minutes.steps)
    principals = len(api.label_values("principal_id", [selector], grid.start, grid.end))
    refuse_past_limit(principals)
    once = by("max", (*labels, "type"), selector.over("last", MINUTE))  # replicas count once
    table = api.table(by("sum", labels, once), grid, principals)
    minutes.partial |= table.partial
    for found, values in zip(table.labels, table.values, strict=True):
        columns = np.flatnonzero(~np.isnan(values))
        yield Series(found, int(grid.start.timestamp()) + 60 * columns, known(values, values >= 0)[columns])
