"""Asks the Metrics API for each metric that it offers, over the minutes that are kept and final."""

import logging
from datetime import datetime, timedelta

from advisor.domain.clock import DAY, MINUTE, Clock, floor_time
from advisor.domain.history import History
from advisor.domain.quota import DIRECTIONS
from advisor.domain.tenant import printable
from advisor.policy.schema import Policy
from advisor.sources.confluent.metrics import MetricsApi
from advisor.sources.confluent.minutes import LATENCY, LOAD, MEASURES, THROTTLE, THROTTLE_LABELS, Minutes

log = logging.getLogger(__name__)

RETENTION = 7 * DAY


class ConfluentSource:
    delay = LATENCY
    reach = RETENTION

    def __init__(self, policy: Policy, clock: Clock) -> None:
        assert policy.cluster.confluent, "the policy requires it"
        self._api = MetricsApi(policy.cluster.confluent, clock)
        self._clock = clock
        self._logged: set[tuple[str, str]] = set()

    def read(self, start: datetime, end: datetime, step: timedelta) -> History:
        now = floor_time(self._clock.now(), MINUTE)
        minutes = Minutes(start, end)
        # The oldest minutes could expire while we ask for them, and the newest are not final.
        since = max(minutes.start, now - RETENTION + LATENCY)
        until = min(minutes.start + minutes.steps * MINUTE, now - LATENCY)
        if since < until:
            self._fill(minutes, since, until)
            self._log_unplaced(minutes.unplaced)
        return minutes.history().resampled(step).between(start, end)

    def offers(self, metric: str, *labels: str) -> bool:
        return metric in self._api.labels and self._api.labels[metric].issuperset(labels)

    def close(self) -> None:
        self._api.close()

    def _fill(self, minutes: Minutes, since: datetime, until: datetime) -> None:
        query = self._api.query
        for metric, measure in MEASURES.items():
            if metric in DIRECTIONS or self.offers(measure.name, "principal_id"):
                minutes.add_usage(metric, query(measure.name, since, until, ["principal_id"], measure.request_type))
        if self.offers(LOAD):
            minutes.add_load(query(LOAD, since, until))
        if self.offers(THROTTLE, "principal_id", "reason"):
            labels = [label for label in THROTTLE_LABELS if self.offers(THROTTLE, label)]
            minutes.add_throttles(query(THROTTLE, since, until, labels))

    def _log_unplaced(self, causes: set[tuple[str, str]]) -> None:
        for reason, limit in sorted(causes - self._logged):
            log.info(
                "Confluent Cloud reports throttling for %s with no direction, so plateaus near quotas stand in for it.",
                printable(f"{reason} {limit}".strip()),
            )
        self._logged |= causes
