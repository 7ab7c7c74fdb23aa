"""The settings that decide what a quota does. Each broker has its own, and only it can tell them."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from advisor.clusters.kafka.metadata import Metadata
from advisor.domain.platform import BrokerSettings

KEPT_FOR = 300  # seconds
RETRY_AFTER = 55  # seconds, when a broker did not tell. Each try may wait for it, so not every call makes one.


@dataclass(frozen=True, slots=True)
class Broker:
    samples: int
    sample_seconds: float
    plugin: str | None
    largest_message: float

    @classmethod
    def parse(cls, config: Mapping[str, str | None]) -> "Broker | None":
        """None if it hides its quota window, as a managed service may."""
        try:
            return cls(
                int(config.get("quota.window.num") or ""),
                float(config.get("quota.window.size.seconds") or ""),
                config.get("client.quota.callback.class") or None,
                float(config.get("message.max.bytes") or 0),
            )
        except ValueError:
            return None


def combine(brokers: Collection[Broker]) -> BrokerSettings | None:
    if not brokers:
        return None
    return BrokerSettings(
        # With one sample there is no full one before it. The window is then that sample, and never zero.
        shortest_window=min(max(broker.samples - 1, 1) * broker.sample_seconds for broker in brokers),
        longest_window=max(broker.samples * broker.sample_seconds for broker in brokers),
        quota_plugin=min((broker.plugin for broker in brokers if broker.plugin), default=None),
    )


class KnownBrokers:
    """What each broker of one cluster last told. A silent or missing broker is taken to be as it was."""

    def __init__(self) -> None:
        self._told: dict[int, Broker] = {}
        self._asked: frozenset[int] = frozenset()
        self._due = 0.0

    def refresh(self, metadata: Metadata) -> Collection[Broker]:
        if metadata.alive != self._asked or time.monotonic() >= self._due:
            configs = metadata.broker_configs()
            fresh = {id: broker for id, config in configs.items() if (broker := Broker.parse(config))}
            if fresh:
                members = metadata.alive.union(metadata.condition.missing)
                self._told = {id: broker for id, broker in self._told.items() if id in members} | fresh
            self._asked = metadata.alive
            self._due = time.monotonic() + (KEPT_FOR if fresh.keys() == self._asked else RETRY_AFTER)
        return self._told.values()
