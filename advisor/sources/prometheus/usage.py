"""Turns tables of series into each tenant's usage, telling zero from unknown. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from advisor.domain.history import Flags, Floats, Usage, broker_traffic, unattributed
from advisor.domain.quota import Resource
from advisor.domain.tenant import Entity
from advisor.sources.prometheus.api import Table
from advisor.sources.prometheus.tenants import tenant_of

Kind = TypeVar("Kind", np.float32, np.bool_)


@dataclass(frozen=True, eq=False)
class Readings:
    """What Prometheus said of one resource."""

    mean: Table  # for each tenant, client id and broker
    peak: Table  # for each tenant
    throttle: Table | None  # for each tenant that was throttled; None if no metric tells

    @property
    def partial(self) -> Flags:
        return self.mean.partial | self.peak.partial | (self.throttle.partial if self.throttle else False)

    @property
    def all_zeros(self) -> Flags:
        """The steps that have series, and nothing but 0 in them."""
        all_zeros: Flags = np.fmax.reduce(abs(self.mean.values), axis=0) == 0
        return all_zeros


class Rows:
    """The tenants of one history, in order. One more row, the last, takes the series that name nobody."""

    def __init__(self, tenants: Sequence[str], pairs: bool = False) -> None:
        self.tenants = tuple(tenants)
        self.size = len(tenants) + 1
        self._pairs = pairs
        self._rows: Mapping[str | None, int] = {tenant: row for row, tenant in enumerate(tenants)}
        self.has_user = np.array([*(Entity.of(tenant).user is not None for tenant in tenants), False])

    def of(self, table: Table) -> NDArray[np.intp]:
        rows = (self._rows.get(tenant_of(labels, self._pairs), self.size - 1) for labels in table.labels)
        return np.fromiter(rows, np.intp, len(table.labels))

    def sum(self, table: Table) -> Floats:
        return fold(np.add, amounts(table), self.of(table), self.size)


def assemble(
    resource: Resource, readings: Readings, rows: Rows, broker_label: str, partial: Flags, unmeasured: Flags
) -> tuple[Usage, dict[str, Floats]]:
    """The tenants' usage, and the signals for each broker's traffic and for nobody's."""
    table, owners = readings.mean, rows.of(readings.mean)
    brokers, hosts = np.unique([labels.get(broker_label, "") for labels in table.labels], return_inverse=True)
    places, place_of_series = np.unique(owners * len(brokers) + hosts, return_inverse=True)
    on_broker = fold(np.add, amounts(table), place_of_series, len(places))
    busiest = fold(np.maximum, on_broker, places // len(brokers), rows.size)
    mean = busiest if resource is Resource.REQUEST else fold(np.add, on_broker, places // len(brokers), rows.size)

    reported = fold(np.logical_or, ~np.isnan(table.values), owners, rows.size)
    watched = reported.any(axis=0) & ~unmeasured
    nobody = known(mean[-1], watched)
    mean = known(mean, (mean > 0) | (_zero_is_known(reported, mean, rows) & watched & ~partial))[:-1]
    peak = known(rows.sum(readings.peak)[:-1], np.True_)
    peak = np.where(np.isnan(mean), mean, np.fmax(mean, peak))
    throttled = None if readings.throttle is None else rows.sum(readings.throttle)[:-1] > 0
    if resource is Resource.REQUEST:
        return Usage(mean, peak, throttled), {}

    signals = {unattributed(resource): nobody} if reported[-1].any() else {}
    traffic = known(fold(np.add, on_broker, places % len(brokers), len(brokers)), watched)
    traffic[(traffic == 0) & partial] = np.nan
    signals |= {broker_traffic(resource, name): row for name, row in zip(brokers, traffic, strict=True) if name}
    # With a broker left out, or none named, the share would say nothing of how the tenant is spread.
    has_share = (mean > 0) & ~partial & all(brokers)
    share = np.divide(busiest[:-1], mean, out=np.full_like(mean, np.nan), where=has_share)
    return Usage(mean, peak, throttled, share.astype(np.float16)), signals


def amounts(table: Table) -> Floats:
    """Ready to add up: a missing point is zero, and one that is no amount stays infinite, which spoils its sum."""
    values: Floats = np.fmax(table.values, 0)
    values[table.values < 0] = np.inf
    return values


def known(values: Floats, where: Flags | np.bool_) -> Floats:
    return np.where(where & np.isfinite(values), values, np.float32(np.nan))


def fold(operation: np.ufunc, values: NDArray[Kind], groups: NDArray[np.intp], size: int) -> NDArray[Kind]:
    """Combines the rows of each group. A group with no rows is zero."""
    folded = np.zeros((size, values.shape[1]), values.dtype)
    order = np.argsort(groups, kind="stable")
    present, starts = np.unique(groups[order], return_index=True)
    if len(present):
        folded[present] = operation.reduceat(values[order], starts)
    return folded


def _zero_is_known(reported: Flags, mean: Floats, rows: Rows) -> Flags:
    """Whether each tenant's traffic would have shown under its name, had there been any.

    Brokers report by user or by client id according to the kinds of quota that exist, and with none, not at all.
    A series with no user may hold any user's traffic, even while that user's old series lingers at 0.
    """
    users, others = rows.has_user, ~rows.has_user
    by_user = reported[users].any(axis=0) & ~mean[others].any(axis=0)
    is_zero: Flags = np.where(users[:, None], by_user, reported[others].any(axis=0))
    return is_zero
