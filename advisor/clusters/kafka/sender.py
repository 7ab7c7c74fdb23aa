"""A producer that waits, for a bounded time, until what it sent is acknowledged. The canary and the audit use it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import PartitionMetadata  # type: ignore[attr-defined]

from advisor.clusters.kafka.connection import client_config
from advisor.domain.errors import ClusterError, InputError
from advisor.policy.cluster import ClusterSection


class Record(NamedTuple):
    key: str | None
    value: bytes
    partition: int = -1  # by its key


class Sender:
    """Connects on first use, and again after a failure. Each call raises ClusterError."""

    def __init__(self, section: ClusterSection, topic: str, timeout: float, config: dict[str, Any]) -> None:
        self._section, self._topic, self._timeout, self._config = section, topic, timeout, config
        self._producer: Producer | None = None

    def partitions(self) -> list[PartitionMetadata]:
        with self._producing() as producer:
            topic = producer.list_topics(self._topic, timeout=self._timeout).topics[self._topic]
            if topic.error:
                raise KafkaException(topic.error)
            return list(topic.partitions.values())

    def send(self, records: Iterable[Record]) -> float:
        """The seconds that the slowest took."""
        outcomes: list[tuple[KafkaError | None, Message]] = []
        with self._producing() as producer:
            for key, value, partition in records:
                producer.produce(self._topic, value, key, partition, on_delivery=lambda *both: outcomes.append(both))
            if producer.flush(self._timeout):
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"no answer within {self._timeout:.0f} s"))
            for error, _ in outcomes:
                if error:
                    raise KafkaException(error)
            return max((message.latency() or 0.0 for _, message in outcomes), default=0.0)

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge(blocking=False)  # what was reported as failed must not be sent later
        self._producer = None

    @contextmanager
    def _producing(self) -> Iterator[Producer]:
        try:
            if self._producer is None:
                self._producer = Producer(client_config(self._section) | self._config)
            self._producer.poll(0)
            yield self._producer
        except (KafkaException, BufferError, InputError) as error:
            self.close()
            reason = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            raise ClusterError(f"Cannot produce to the topic {self._topic}: {reason.rstrip('.')}.") from None
