"""Direct evidence of harm: how long a small message takes to be acknowledged."""

import logging
import time

from advisor.clusters.kafka.sender import Record, Sender
from advisor.domain.errors import ClusterError
from advisor.policy.cluster import ClusterSection

TIMEOUT = 5.0  # seconds, for the metadata and for each probe

_LEADERS_KEPT_FOR = 60  # seconds

log = logging.getLogger(__name__)


class Canary:
    def __init__(self, section: ClusterSection) -> None:
        at_once = {"linger.ms": 0, "socket.nagle.disable": True}
        self._sender = Sender(section, section.canary_topic or "", TIMEOUT, at_once)
        self._probes: list[Record] = []
        self._leaders_due = time.monotonic()

    def measure(self) -> float | None:
        """Milliseconds to the slowest broker that leads a partition of the topic.

        None when a broker does not answer: that may be an outage, for which no tenant is to blame.
        """
        try:
            if time.monotonic() >= self._leaders_due:
                led = {partition.leader: partition.id for partition in self._sender.partitions()}
                self._probes = [Record(None, b"canary", partition) for partition in led.values()]
                self._sender.send(self._probes)  # may include connecting
                self._leaders_due = time.monotonic() + _LEADERS_KEPT_FOR
            return 1000 * self._sender.send(self._probes)
        except ClusterError as error:
            log.warning("The canary measured nothing. %s", error)
            self._leaders_due = time.monotonic()
            return None

    def close(self) -> None:
        self._sender.close()
