"""Joins the topics' traffic to what the cluster says of who may use them."""

from dataclasses import replace
from datetime import datetime, timedelta

from advisor.domain.clock import MINUTE, Clock
from advisor.domain.history import History
from advisor.policy.schema import Policy
from advisor.sources.known import UNKNOWN_CLUSTER, KnownCluster
from advisor.sources.prometheus.harm import with_harm
from advisor.sources.prometheus.tenants import refuse_past_limit
from advisor.sources.topics.access import KafkaAccess
from advisor.sources.topics.attribution import Attribution, attribute
from advisor.sources.topics.doubts import Doubts
from advisor.sources.topics.evidence import Access, AccessReader, TrafficReader
from advisor.sources.topics.metrics import TopicMetrics
from advisor.sources.topics.ownership import Ownership
from advisor.sources.topics.progress import Reading
from advisor.store.facts import Fact, Facts

_KEEP_READINGS = 40 * MINUTE  # longer than the daemon looks back when it reads a step again
_DOUBTS = Fact("attribution doubts", Doubts)


class TopicsSource:
    """With `facts`, it keeps its doubts across a restart."""

    def __init__(
        self,
        policy: Policy,
        clock: Clock,
        traffic: TrafficReader | None = None,
        access: AccessReader | None = None,
        facts: Facts | None = None,
        cluster: KnownCluster = UNKNOWN_CLUSTER,
    ) -> None:
        assert policy.history, "only a policy with a history section has a source"
        self._policy = policy
        self._section = policy.history
        self._clock = clock
        self._traffic = traffic or TopicMetrics(policy, cluster)
        self._access = access or KafkaAccess(policy.cluster)
        self._ownership = Ownership(self._section.owners, Access())
        self._readings: list[Reading] = []
        self._facts = facts
        self._doubts = (facts.get(_DOUBTS) if facts else None) or Doubts()
        self.reach = self._section.backfill
        self.delay = self._traffic.delay

    def read(self, start: datetime, end: datetime, step: timedelta) -> History:
        self._look()
        found = attribute(self._traffic.read(start, end, step), self._ownership, self._readings)
        refuse_past_limit(len(found.history.tenants))
        history = replace(found.history.resampled(step), inferred=self._inferred(found, start, end))
        if isinstance(self._traffic, TopicMetrics):
            return with_harm(history, self._traffic.api, self._policy)
        return history

    def close(self) -> None:
        self._traffic.close()
        self._access.close()

    def _inferred(self, found: Attribution, start: datetime, end: datetime) -> frozenset[str]:
        guessed = found.guessed | found.by_progress if start < self._doubts.watching_since else found.guessed
        self._keep(self._doubts.after_read(guessed, end, self._policy.guardrails.min_history))
        # The minutes around a restart are split by a guess. That is too little to spoil a plan, but not to misblame.
        unread = found.by_progress if start < self._readings[0].at else frozenset()
        return unread.union(self._doubts.guessed_until)

    def _keep(self, doubts: Doubts) -> None:
        if self._facts and doubts != self._doubts:
            self._facts.set(_DOUBTS, doubts)
        self._doubts = doubts

    def _look(self) -> None:
        """Reads the ACLs and offsets, unless this cycle has done so already."""
        now = self._clock.now()
        gap = now - self._readings[-1].at if self._readings else None
        if gap is not None and timedelta(0) <= gap < self._section.interval / 2:
            return
        access = self._access.read()
        self._keep(self._doubts.after_look(now))
        self._ownership = Ownership(self._section.owners, access)
        earlier = [reading for reading in self._readings if reading.at < now]
        expired = sum(reading.at < now - _KEEP_READINGS for reading in earlier)
        self._readings = [*earlier[max(expired - 1, 0) :], Reading(now, access.offsets)]
