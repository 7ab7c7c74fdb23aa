"""The opt-in canary and audit topic."""

from advisor.daemon.collector import Collector
from advisor.daemon.troubles import Troubles
from advisor.domain.clock import Clock
from advisor.policy.cluster import ClusterSection
from advisor.store.codec import encode
from advisor.store.database import Store
from advisor.store.facts import Fact

_AUDITED = Fact("audited up to", int)
_BATCH = 5000


class Extras:
    def __init__(self, section: ClusterSection, store: Store, clock: Clock, troubles: Troubles) -> None:
        self._name = section.name
        self._store = store
        self._clock = clock
        self._troubles = troubles
        self._canary = self._audit = None
        if section.canary_topic:
            from advisor.clusters.kafka.canary import Canary

            self._canary = Canary(section)
        if section.audit_topic:
            from advisor.clusters.kafka.audit import AuditTopic

            self._audit = AuditTopic(section)

    def measure(self, collector: Collector | None) -> None:
        with self._troubles.caught("canary"):
            now = self._clock.now()
            if self._canary and collector and (milliseconds := self._canary.measure()) is not None:
                collector.canary.append((now, milliseconds))

    def copy_journal(self) -> None:
        """At least once: after a failure some entries go again, and their ids tell them apart."""
        with self._troubles.caught("audit topic"):
            if self._audit and (
                entries := self._store.journal.find(after=self._store.facts.get(_AUDITED), first=_BATCH)
            ):
                self._audit.send([(self._name, encode(entry)) for entry in entries])
                self._store.facts.set(_AUDITED, entries[-1].id)

    def close(self) -> None:
        for extra in (self._canary, self._audit):
            if extra:
                extra.close()
