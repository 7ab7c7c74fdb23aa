"""What the brokers say of themselves and their topics."""

import time
from collections.abc import Collection, Iterable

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

_DEFAULT_LARGEST_MESSAGE = 1_048_588.0
_SIZE_SETTINGS = ("message.max.bytes", "max.message.bytes")  # a broker's and a topic's
_TOPICS_PER_REQUEST = 500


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

    def condition(self) -> tuple[int, str | None]:
        topics = self._cluster.topics.values()
        return assess(self._cluster.brokers, (partition for topic in topics for partition in topic.partitions.values()))

    def largest_message(self) -> float:
        """The highest limit of a broker or a topic, of those that the advisor may ask and that answer in time."""
        resources = [ConfigResource(ResourceType.BROKER, str(broker)) for broker in list(self._cluster.brokers)[:1]]
        resources += [ConfigResource(ResourceType.TOPIC, name) for name in self.topics]
        deadline = time.monotonic() + TIMEOUT
        sizes = []
        for first in range(0, len(resources), _TOPICS_PER_REQUEST):
            batch = resources[first : first + _TOPICS_PER_REQUEST]
            replies = self._admin.describe_configs(batch, request_timeout=deadline - time.monotonic())
            for settings in (reply.result() for reply in replies.values() if not reply.exception()):
                sizes += [float(settings[key].value) for key in _SIZE_SETTINGS if key in settings]
            if time.monotonic() > deadline - 1:
                break
        return max(sizes, default=_DEFAULT_LARGEST_MESSAGE)


def assess(alive: Collection[int], partitions: Iterable[PartitionMetadata]) -> tuple[int, str | None]:
    """How many brokers there should be, and what is amiss. A lost broker still counts, so conversions hold steady."""
    holders: set[int] = set()
    behind = 0
    for partition in partitions:
        holders.update(partition.replicas)
        behind += len(partition.isrs) < len(partition.replicas)
    missing = sorted(holders.difference(alive))
    brokers = len(alive) + len(missing)
    if missing:
        names = ", ".join(map(str, missing))
        return brokers, f"brokers {names} are missing" if missing[1:] else f"broker {names} is missing"
    if behind:
        return brokers, f"{count(behind, 'partition')} {'is' if behind == 1 else 'are'} catching up"
    return brokers, None
