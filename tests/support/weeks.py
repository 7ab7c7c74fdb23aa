"""Made-up earlier weeks for a real Prometheus, which end where its live scrapes begin."""

from datetime import UTC, datetime

import numpy as np

from advisor.domain.clock import DAY, HOUR, floor_time
from advisor.domain.history import STEP
from tests.support.prometheus import Series, quota_series


class Weeks:
    """Hours are counted from the present time of day, so that a test knows what is due while it runs."""

    def __init__(self, days):
        self.start = floor_time(datetime.now(UTC), STEP) - days * DAY
        self._hours = np.arange(days * DAY // STEP) * (STEP / HOUR)
        self._random = np.random.default_rng(0)

    def steady(self, rate):
        return rate * self._random.normal(1, 0.02, len(self._hours))

    def daily(self, rate, first_hour, hours):
        return self.steady(rate) * ((self._hours - first_hour) % 24 < hours)

    def burst(self, total, hour):
        """Exactly `total` bytes a day, within one step."""
        return total / STEP.total_seconds() * (np.arange(len(self._hours)) % (DAY // STEP) == hour * HOUR // STEP)

    def series(self, resource, demand, broker, capacity=np.inf):
        """What `broker` would have served. When it is full, everyone gets the same part of their demand."""
        part = np.minimum(1, capacity / np.maximum(sum(demand.values()), 1))
        served = {user: (rates * part).round().tolist() for user, rates in demand.items()}
        attribute = "request_time" if resource == "Request" else "byte_rate"
        return quota_series(resource, served, self.start, STEP, attribute, instance=broker)

    def scraped(self, brokers):
        """Shows that these brokers were there, even with no clients. Weeks that leave one out support no cut."""
        name, zeros = "kafka_server_replicamanager_underreplicatedpartitions", [0] * len(self._hours)
        return [Series(name, {"job": "kafka", "instance": broker}, self.start, STEP, zeros) for broker in brokers]
