"""The PromQL for each tenant's use of one resource.

Kafka's byte rate is a gauge over the last ten seconds, not a counter, so it is averaged and never given to `rate`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from advisor.domain.quota import Resource
from advisor.policy.history import HistorySection
from advisor.sources.prometheus.catalog import THROTTLE, USAGE, Catalog
from advisor.sources.prometheus.promql import Expression, Selector, Vector, by, within
from advisor.sources.prometheus.tenants import CLIENTS, TENANT_LABELS, USER


@dataclass(frozen=True, slots=True)
class UsageQueries:
    section: HistorySection
    resource: Resource
    usage: Vector
    throttle: Vector | None

    def mean(self, step: timedelta) -> str:
        """For each tenant, client id and broker."""
        # A series that begins within the step was silent before, so its sum is spread over all the broker's scrapes.
        labels = ", ".join(TENANT_LABELS)
        scrapes = f"max without ({labels}) ({self.usage.over('count', step)})"
        mean = f"{self.usage.over('sum', step)} / ignoring ({labels}) group_left () {scrapes}"
        return self._once(self.usage.or_latest(mean, step))

    def peak(self, step: timedelta) -> str:
        """The peak of the sum over brokers, which is less than the sum of their peaks."""

        def total(vector: Vector, labels: tuple[str, ...]) -> str:
            if self.resource is Resource.REQUEST:
                return by("max", labels, by("sum", (self.section.broker_label, *labels), self._once(vector)))
            return by("sum", labels, self._once(vector))

        return Expression(self._for_tenants(total)).over("max", step)

    def throttled(self, step: timedelta) -> str | None:
        """Throttle time is NaN while there is none, which the comparison drops."""
        return by("max", TENANT_LABELS, f"{within('max', self.throttle, step)} > 0") if self.throttle else None

    def tenants(self) -> str:
        """One series for each tenant that has any now."""
        return self._for_tenants(lambda vector, labels: by("count", labels, vector))

    def _once(self, query: object) -> str:
        """Replicas of Prometheus each hold a copy of a series, under some label of their own."""
        return by("max", (self.section.broker_label, *TENANT_LABELS), query)

    def _for_tenants(self, query: Callable[[Vector, tuple[str, ...]], str]) -> str:
        if self.section.tenants == "pairs" or not isinstance(self.usage, Selector):
            return query(self.usage, TENANT_LABELS)
        users, others = self.usage.where(f'{USER}!=""'), self.usage.where(f'{USER}=""')
        return f"{query(users, (USER,))} or {query(others, CLIENTS)}"


def candidates(section: HistorySection, catalog: Catalog, resource: Resource) -> Iterator[UsageQueries]:
    """The policy's own query, or else one for each naming that the server lists, best first."""
    queries = section.queries
    usage, throttle = {
        Resource.INGRESS: (queries.ingress, queries.ingress_throttle),
        Resource.EGRESS: (queries.egress, queries.egress_throttle),
        Resource.REQUEST: (queries.request_percentage, queries.request_throttle),
    }[resource]
    custom_throttle = Expression(throttle) if throttle else None
    if usage:  # it may name tenants in its own way, so a detected throttle metric might not match
        yield UsageQueries(section, resource, Expression(usage), custom_throttle)
        return
    for spelling, throttle_spelling in zip(USAGE[resource], THROTTLE[resource], strict=True):
        for selector in catalog.find([spelling]):
            detected = next(catalog.find([throttle_spelling]), None)
            yield UsageQueries(section, resource, selector, custom_throttle or detected)
