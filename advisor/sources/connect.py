"""Picks the source that a policy names, and imports only that one."""

from advisor.domain.clock import Clock
from advisor.policy.schema import Policy
from advisor.sources.base import Source
from advisor.store.facts import Facts


def open_source(policy: Policy, clock: Clock, facts: Facts) -> Source | None:
    """None when history comes from `import` alone. Nothing connects until the first read."""
    if policy.history is None:
        return None
    if policy.history.kind == "confluent-cloud":
        from advisor.sources.confluent import ConfluentSource

        return ConfluentSource(policy, clock)
    if policy.history.kind == "topics":
        from advisor.sources.topics import TopicsSource

        return TopicsSource(policy, clock, facts=facts)
    from advisor.sources.prometheus import PrometheusSource

    return PrometheusSource(policy)
