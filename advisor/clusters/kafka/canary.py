"""Direct evidence of harm: how long a small message takes to be acknowledged."""

import logging
import time
from statistics import median_low

from advisor.clusters.kafka.sender import Record, Sender
from advisor.domain.errors import ClusterError
from advisor.policy.cluster import ClusterSection

TIMEOUT = 5.0  # seconds, for the metadata and for each round; no round starts later than this

_ROUNDS = 5

log = logging.getLogger(__name__)


class Canary:
    def __init__(self, section: ClusterSection) -> None:
        at_once = {"linger.ms": 0, "socket.nagle.disable": True}
        self._sender = Sender(section, section.canary_topic or "", TIMEOUT, at_once)

    def measure(self) -> float | None:
        """Milliseconds to the slowest broker that leads a partition of the topic, as the median of a few rounds.

        None when a broker does not answer: that may be an outage, for which no tenant is to blame.
        """
        deadline = time.monotonic() + TIMEOUT
        try:
            led = {partition.leader: partition.id for partition in self._sender.partitions()}
            probes = [Record(None, b"canary", partition) for partition in led.values()]
            self._sender.send(probes)  # may include connecting
            rounds = [self._sender.send(probes)]
            while len(rounds) < _ROUNDS and time.monotonic() < deadline:
                rounds.append(self._sender.send(probes))
        except ClusterError as error:
            log.warning("The canary measured nothing. %s", error)
            return None
        return 1000 * median_low(rounds)

    def close(self) -> None:
        self._sender.close()
