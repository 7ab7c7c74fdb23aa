"""Picks the adapter that a policy names, and imports only that one."""

from advisor.clusters.base import Cluster
from advisor.domain.clock import Clock
from advisor.policy.schema import Policy


def open_cluster(policy: Policy, clock: Clock) -> Cluster | None:
    """None when the policy works from files alone. Nothing connects until the first call."""
    if policy.cluster.kind is None:
        return None
    if policy.cluster.kind == "confluent-cloud":
        from advisor.clusters.confluent import ConfluentCluster

        return ConfluentCluster(policy.cluster, clock)
    from advisor.clusters.kafka import KafkaCluster

    return KafkaCluster(policy.cluster)
