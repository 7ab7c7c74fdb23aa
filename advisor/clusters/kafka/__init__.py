"""Apache Kafka, and the managed services that speak its quota API."""

from advisor.clusters.kafka.cluster import KafkaCluster
from advisor.clusters.kafka.connection import client_config

__all__ = ["KafkaCluster", "client_config"]
