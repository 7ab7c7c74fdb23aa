"""What the brokers say of themselves and their topics."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    PartitionMetadata,
    ResourceType,
)

from advisor.clusters.kafka.connection import Connection
from advisor.domain.errors import ClusterError
from advisor.domain.units import count

TIMEOUT = 15.0  # seconds
CONFIG_TIMEOUT = 5.0  # seconds, for all brokers together. A frozen one holds up the writer for this long.


class Condition(NamedTuple):
    brokers: int  # how many there should be. A lost broker still counts, so conversions hold steady.
    trouble: str | None = None
    missing: tuple[int, ...] = ()


class Metadata:
    """As of one moment, with the topics that the advisor may describe."""

    def __init__(self, connection: Connection) -> None:
        try:
            self._admin = AdminClient(connection.client_config())
            self._cluster = self._admin.list_topics(timeout=TIMEOUT)
        except KafkaException as error:
            raise ClusterError(f"The brokers gave no metadata: {error.args[0].str()}.") from None

    @property
    def topics(self) -> list[str]:
        return list(self._cluster.topics)

    @property
    def addresses(self) -> tuple[str, ...]:
        brokers = self._cluster.brokers.values()
        return tuple(f"[{b.host}]:{b.port}" if ":" in str(b.host) else f"{b.host}:{b.port}" for b in brokers)

    @property
    def alive(self) -> frozenset[int]:
        return frozenset(self._cluster.brokers)

    @cached_property
    def condition(self) -> Condition:
        topics = self._cluster.topics.values()
        return assess(self.alive, (partition for topic in topics for partition in topic.partitions.values()))

    def broker_configs(self) -> dict[int, dict[str, str | None]]:
        """Of the live brokers that let the advisor ask, and that answer in time."""
        replies = {}
        for broker in self.alive:  # a request can name only one broker, so all are sent before any is awaited
            resource = ConfigResource(ResourceType.BROKER, str(broker))
            replies[broker] = self._admin.describe_configs([resource], request_timeout=CONFIG_TIMEOUT)[resource]
        return {
            broker: {key: entry.value for key, entry in reply.result().items()}
            for broker, reply in replies.items()
            if not reply.exception()
        }


def assess(alive: Collection[int], partitions: Iterable[PartitionMetadata]) -> Condition:
    holders: set[int] = set()
    behind = 0
    for partition in partitions:
        holders.update(partition.replicas)
        behind += len(partition.isrs) < len(partition.replicas)
    missing = tuple(sorted(holders.difference(alive)))
    brokers = len(alive) + len(missing)
    if missing:
        names = ", ".join(map(str, missing))
        trouble = f"brokers {names} are missing" if missing[1:] else f"broker {names} is missing"
        return Condition(brokers, trouble, missing)
    if behind:
        return Condition(brokers, f"{count(behind, 'partition')} {'is' if behind == 1 else 'are'} catching up")
    return Condition(brokers)
