"""Confluent Cloud, through its Client Quotas API."""

from advisor.clusters.confluent.cluster import ConfluentCluster

__all__ = ["ConfluentCluster"]
