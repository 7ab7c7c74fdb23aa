"""History from bytes per topic, attributed to principals, where no metric names the principal."""

from advisor.sources.topics.source import TopicsSource

__all__ = ["TopicsSource"]
