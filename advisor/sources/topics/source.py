"""Joins the topics' traffic to what the cluster says of who may use them."""

from datetime import datetime, timedelta

from advisor.domain.clock import HOUR, MINUTE, Clock
from advisor.domain.history import History
from advisor.policy.schema import Policy
from advisor.sources.prometheus.harm import with_harm
from advisor.sources.prometheus.tenants import refuse_past_limit
from advisor.sources.topics.access import KafkaAccess
from advisor.sources.topics.attribution import attribute
from advisor.sources.topics.evidence import Access, AccessReader, TrafficReader
from advisor.sources.topics.metrics import TopicMetrics
from advisor.sources.topics.ownership import Ownership
from advisor.sources.topics.progress import Reading

_KEEP_READINGS = 40 * MINUTE  # longer than the daemon looks back when it reads a step again
_LONGEST_GAP = HOUR  # between two readings, for the progress between them to count as measured


class TopicsSource:
    def __init__(
        self, policy: Policy, clock: Clock, traffic: TrafficReader | None = None, access: AccessReader | None = None
    ) -> None:
        assert policy.history, "only a policy with a history section has a source"
        self._policy = policy
        self._section = policy.history
        self._clock = clock
        self._traffic = traffic or TopicMetrics(policy)
        self._access = access or KafkaAccess(policy.cluster)
        self._ownership = Ownership(self._section.owners, Access())
        self._readings: list[Reading] = []
        self._watching_since = clock.now()
        self.reach = self._section.backfill
        self.delay = self._traffic.delay

    def read(self, start: datetime, end: datetime, step: timedelta) -> History:
        self._look()
        # Earlier history was split by a guess, so a cut waits for enough that was split by progress.
        trust_progress = end - self._watching_since >= self._policy.guardrails.min_history
        history = attribute(self._traffic.read(start, end, step), self._ownership, self._readings, trust_progress)
        refuse_past_limit(len(history.tenants))
        history = history.resampled(step)
        if isinstance(self._traffic, TopicMetrics):
            return with_harm(history, self._traffic.api, self._policy)
        return history

    def close(self) -> None:
        self._traffic.close()
        self._access.close()

    def _look(self) -> None:
        """Reads the ACLs and offsets, unless this cycle has done so already."""
        now = self._clock.now()
        gap = now - self._readings[-1].at if self._readings else None
        if gap is not None and timedelta(0) <= gap < self._section.interval / 2:
            return
        access = self._access.read()
        if gap is None or gap > _LONGEST_GAP:
            self._watching_since = now
        self._ownership = Ownership(self._section.owners, access)
        earlier = [reading for reading in self._readings if reading.at < now]
        expired = sum(reading.at < now - _KEEP_READINGS for reading in earlier)
        self._readings = [*earlier[max(expired - 1, 0) :], Reading(now, access.offsets)]
