"""Copies journal entries to a topic, for those who gather a fleet's changes in one place."""

from collections.abc import Sequence

from advisor.clusters.kafka.sender import Record, Sender
from advisor.policy.cluster import ClusterSection

TIMEOUT = 10.0  # seconds


class AuditTopic:
    def __init__(self, section: ClusterSection) -> None:
        # Entries with one key keep their order, in the partition that a Java producer would choose.
        config = {"enable.idempotence": True, "partitioner": "murmur2_random"}
        self._sender = Sender(section, section.audit_topic or "", TIMEOUT, config)

    def send(self, entries: Sequence[tuple[str, bytes]]) -> None:
        """Takes keys and values. Raises ClusterError unless all were delivered; some of them may have been."""
        if entries:
            self._sender.partitions()  # names a missing topic at once
            self._sender.send(Record(key, value) for key, value in entries)

    def close(self) -> None:
        self._sender.close()
