"""The daemon's hands: it alone talks to the cluster's quotas, and nothing slow runs on its thread."""

from dataclasses import replace
from datetime import datetime

from advisor.advice.readings import Readings
from advisor.changes.conditions import follow_health, note_recovery
from advisor.changes.identity import confirm_identity
from advisor.changes.intents import Holder
from advisor.changes.writer import Pass, Writer
from advisor.clusters.base import Cluster
from advisor.daemon.troubles import Troubles, log
from advisor.domain.clock import MINUTE, SECOND, Clock, floor_time
from advisor.domain.errors import ClusterError
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import HEALTH

_AFTER_FAILURE = 5 * SECOND


class Executor:
    def __init__(self, store: Store, cluster: Cluster, clock: Clock, troubles: Troubles) -> None:
        self.writer = Writer(store, cluster, clock)
        self._store = store
        self._clock = clock
        self._troubles = troubles
        self._journal_seen = -1
        self._minute: datetime | None = None
        self.again_at: datetime | None = None
        self._silent_since: datetime | None = None

    def tick(self, policy: Policy, readings: Readings | None) -> None:
        """Makes a pass each minute, for the windows, and whenever there is a new decision or a step is due."""
        now = self._clock.now()
        minute = floor_time(now, min(MINUTE, policy.history.interval) if policy.history else MINUTE)
        is_due = minute != self._minute or (self.again_at is not None and now >= self.again_at)
        if not is_due and self._store.journal.last_id() == self._journal_seen:
            return
        self._journal_seen, self.again_at = self._store.journal.last_id(), now + _AFTER_FAILURE
        with self._troubles.caught("cluster"):
            if minute != self._minute or "cluster" in self._troubles.current():
                self._minute = minute
                self.check_health(policy)
            self.again_at = self.run(policy, readings, "daemon").again_at

    def check_health(self, policy: Policy) -> None:
        """Raises if the cluster is silent, or is not the one that the database belongs to."""
        store = self._store
        try:
            health = self.writer.cluster.health()
        except ClusterError:
            self._follow_silence(policy)
            raise
        self._silent_since = None
        confirm_identity(store, health.cluster_id)
        known = store.facts.get(HEALTH)
        if known and health.settings is None:
            health = replace(health, settings=known.settings)
        if health != known:
            store.facts.set(HEALTH, health)
        follow_health(store, health, self._clock.now())

    def _follow_silence(self, policy: Policy) -> None:
        """Brokers that were there, and all stay silent for a minute, are missing too. A cloud's API is no broker."""
        now = self._clock.now()
        self._silent_since = self._silent_since or now
        if self._store.facts.get(HEALTH) and policy.cluster.platform.per_broker and now - self._silent_since >= MINUTE:
            note_recovery(self._store, now, "no broker answers")

    def run(self, policy: Policy, readings: Readings | None, holder: Holder) -> Pass:
        outcome = self.writer.run(policy, readings, holder)
        for write in outcome.written:
            log.info("Set %s from %s to %s (proposal %d).", write.tenant, write.before, write.after, write.proposal)
        for tenant, why in outcome.refused.items():
            log.warning("The cluster refused the quota for %s: %s", tenant, why)
        return outcome
