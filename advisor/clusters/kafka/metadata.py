"""What the brokers say of themselves and their topics, through one client that stays connected."""

import time
from collections.abc import Collection, Iterable
from math import inf

from confluent_kafka import KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ClusterMetadata,
    ConfigResource,
    PartitionMetadata,
    ResourceType,
)

from advisor.clusters.kafka.connection import Connection
from advisor.domain.errors import ClusterError
from advisor.domain.platform import Health
from advisor.domain.units import count

TIMEOUT = 15.0  # seconds

_DEFAULT_LARGEST_MESSAGE = 1_048_588.0
_SIZES_KEPT_FOR = 3600  # seconds; a topic's settings are some 40 values, so they are not asked for every minute
_TOPICS_PER_REQUEST = 500


class Metadata:
    def __init__(self, connection: Connection) -> None:
        self._admin = AdminClient(connection.client_config())
        self._largest_message = 0.0
        self._sizes_read = -inf

    def fetch(self) -> ClusterMetadata:
        """With the topics that the advisor may describe."""
        try:
            self._admin.poll(0)
            return self._admin.list_topics(timeout=TIMEOUT)
        except KafkaException as error:
            raise ClusterError(f"The brokers gave no metadata: {error.args[0].str()}.") from None

    def health(self, cluster: ClusterMetadata) -> Health:
        if time.monotonic() > self._sizes_read + _SIZES_KEPT_FOR:
            self._read_sizes(cluster)
        partitions = (partition for topic in cluster.topics.values() for partition in topic.partitions.values())
        brokers, trouble = assess(cluster.brokers, partitions)
        return Health(brokers, trouble, self._largest_message or _DEFAULT_LARGEST_MESSAGE)

    def _read_sizes(self, cluster: ClusterMetadata) -> None:
        """The brokers' limit and each topic's own. A topic that the advisor may not ask about is left out."""
        resources = [ConfigResource(ResourceType.BROKER, str(broker)) for broker in list(cluster.brokers)[:1]]
        resources += [ConfigResource(ResourceType.TOPIC, name) for name in cluster.topics]
        deadline = time.monotonic() + TIMEOUT
        sizes = []
        for first in range(0, len(resources), _TOPICS_PER_REQUEST):
            batch = resources[first : first + _TOPICS_PER_REQUEST]
            replies = self._admin.describe_configs(batch, request_timeout=max(deadline - time.monotonic(), 0.001))
            for settings in (reply.result() for reply in replies.values() if not reply.exception()):
                sizes += [float(settings[k].value) for k in ("max.message.bytes", "message.max.bytes") if k in settings]
        self._largest_message = max(sizes, default=self._largest_message)
        self._sizes_read = time.monotonic()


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
