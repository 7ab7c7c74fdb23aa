"""The opt-in canary and audit topic."""

import threading
from contextlib import closing
from datetime import timedelta

from advisor.daemon.collector import Collector
from advisor.daemon.troubles import Troubles
from advisor.domain.clock import Clock
from advisor.policy.cluster import ClusterSection
from advisor.store.codec import encode
from advisor.store.database import Store
from advisor.store.facts import Fact

_AUDITED = Fact("audited up to", int)
_BATCH = 5000
_PROBES = 100  # in each interval


class Extras:
    def __init__(self, section: ClusterSection, store: Store, clock: Clock, troubles: Troubles) -> None:
        self._section = section
        self._store = store
        self._clock = clock
        self._troubles = troubles
        self._closed = threading.Event()
        self._prober: threading.Thread | None = None
        self._audit = None
        if section.audit_topic:
            from advisor.clusters.kafka.audit import AuditTopic

            self._audit = AuditTopic(section)

    def start_canary(self, collector: Collector | None, interval: timedelta) -> None:
        """On a thread of its own, since the cycle must not be slowest when the cluster is."""
        if self._section.canary_topic and collector:
            self._prober = threading.Thread(target=self._probe, args=(collector, interval), name="canary", daemon=True)
            self._prober.start()

    def copy_journal(self) -> None:
        """At least once: after a failure some entries go again, and their ids tell them apart."""
        with self._troubles.caught("audit topic"):
            if self._audit and (
                entries := self._store.journal.find(after=self._store.facts.get(_AUDITED), first=_BATCH)
            ):
                self._audit.send([(self._section.name, encode(entry)) for entry in entries])
                self._store.facts.set(_AUDITED, entries[-1].id)

    def close(self) -> None:
        self._closed.set()
        if self._prober:
            self._prober.join()
        if self._audit:
            self._audit.close()

    def _probe(self, collector: Collector, interval: timedelta) -> None:
        from advisor.clusters.kafka.canary import Canary

        with closing(Canary(self._section)) as canary:
            pause = timedelta(0)
            while not self._closed.wait(pause.total_seconds()):
                pause = interval  # after a failure
                with self._troubles.caught("canary"):
                    if (milliseconds := canary.measure()) is not None:
                        collector.canary.append((self._clock.now(), milliseconds))
                        pause = interval / _PROBES
