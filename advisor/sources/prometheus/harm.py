"""The tenants' own `harm` queries: latency or lag, which no broker reports by tenant."""

import logging
from collections import defaultdict
from dataclasses import replace

import numpy as np

from advisor.domain.errors import SourceError
from advisor.domain.history import Gauge, History, Usage
from advisor.domain.tenant import printable
from advisor.policy.schema import Policy
from advisor.sources.prometheus.api import Api, Grid, Table
from advisor.sources.prometheus.promql import Expression

log = logging.getLogger(__name__)


def read_harm(api: Api, query: str, grid: Grid) -> Table:
    """The worst of the query's series. A quantile of no requests is NaN, and is left out."""
    return api.table(Expression(f"max(({query}) > -Inf)").over("max", grid.step), grid)


def with_harm(history: History, api: Api, policy: Policy) -> History:
    """A query that fails leaves its tenants' harm unknown, and does not hold up collection."""
    rows: dict[str, list[int]] = defaultdict(list)
    for row, tenant in enumerate(history.tenants):
        if harm := policy.rule_for(tenant, history.names.get(tenant)).harm:
            rows[harm.query].append(row)
    if not rows:
        return history
    values = np.full((len(history.tenants), history.steps), np.nan, np.float32)
    for query, hurt in rows.items():
        try:
            values[hurt] = read_harm(api, query, Grid(history.start, history.step, history.steps)).highest()
        except SourceError as error:
            log.warning("The harm query of %s failed: %s", printable(history.tenants[hurt[0]]), printable(str(error)))
    return replace(history, usage={**history.usage, Gauge.HARM: Usage.of(values)})
