"""History from Confluent Cloud's Metrics API."""

from advisor.sources.confluent.source import ConfluentSource

__all__ = ["ConfluentSource"]
