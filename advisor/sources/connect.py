"""Picks the source that a policy names, and imports only that one."""

from advisor.domain.clock import Clock
from advisor.domain.errors import SourceError
from advisor.policy.schema import Policy
from advisor.sources.base import Source
from advisor.sources.known import UNKNOWN_CLUSTER, KnownCluster
from advisor.store.database import Store
from advisor.store.facts import HEALTH, QUOTAS_READ


def open_source(policy: Policy, clock: Clock, store: Store) -> Source | None:
    """None when history comes from `import` alone. Nothing connects until the first read."""
    if policy.history is None:
        return None
    if policy.history.kind == "confluent-cloud":
        from advisor.sources.confluent import ConfluentSource

        return ConfluentSource(policy, clock)
    cluster = (
        _last_seen(store, clock) if policy.cluster.kind and policy.cluster.platform.per_broker else UNKNOWN_CLUSTER
    )
    if policy.history.kind == "topics":
        from advisor.sources.topics import TopicsSource

        return TopicsSource(policy, clock, facts=store.facts, cluster=cluster)
    from advisor.sources.prometheus import PrometheusSource

    return PrometheusSource(policy, cluster)


def _last_seen(store: Store, clock: Clock) -> KnownCluster:
    def brokers() -> int:
        if health := store.facts.get(HEALTH):
            return health.brokers
        # A backfill is read only once, and would be stored as whole.
        raise SourceError("Collection waits for the cluster's first answer, which says how many brokers to expect.")

    return KnownCluster(brokers, lambda: store.quotas.seen() if store.facts.get(QUOTAS_READ) else None, clock)
