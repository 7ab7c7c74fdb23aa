"""A made-up cluster of any size, as a source and as a cluster, with no simulation behind it to slow things down."""

from datetime import timedelta

import numpy as np

from advisor.domain.clock import DAY
from advisor.domain.history import History, Signal, Usage
from advisor.domain.platform import Health
from advisor.domain.quota import DIRECTIONS
from advisor.domain.units import MB

BROKERS = 6
_EACH = 2 * MB  # of capacity, for each tenant


def policy_text(tenants):
    tiers = "".join(f"  t{n}: {{ingress: {n} MB/s, egress: {n} MB/s}}\n" for n in (2, 8, 32, 128, 512))
    rate = f"{tenants * _EACH:.0f} B/s"
    return (
        f"cluster: {{name: fleet, capacity: {{ingress: {rate}, egress: {rate}}}}}\n"
        f"history: {{url: 'http://127.0.0.1:9'}}\nmode: approve\ntimezone: Europe/Berlin\ntiers:\n{tiers}"
    )


class Fleet:
    """Daily and weekly services of very different sizes, a tenth of them jobs, some spiky, some throttled.

    The first tenant fills the cluster for two hours each night.
    """

    delay = timedelta(0)
    reach = timedelta(weeks=4)

    def __init__(self, tenants, seed):
        self.tenants = tuple(f"team-{number % 300}-app-{number}" for number in range(tenants))
        self._random = random = np.random.default_rng(seed)
        self._capacity = tenants * _EACH
        sizes = random.lognormal(0, 1.2, (tenants, 1))
        self._sizes = 0.6 * self._capacity * sizes / sizes.sum()
        self._phase = random.uniform(0.45, 0.75, (tenants, 1))
        self._kind = random.choice(["smooth", "job", "spiky", "throttled"], (tenants, 1), p=[0.73, 0.1, 0.15, 0.02])
        self._starts = random.random((tenants, 1))
        self._raw = {}

    def read(self, start, end, step):
        days = start.timestamp() / 86400 + np.arange((end - start) // step) * (step / DAY)
        usage = {direction: self._usage(days) for direction in DIRECTIONS}
        load = 0.85 * usage[DIRECTIONS[0]].mean.sum(axis=0) / self._capacity
        return History(start, step, len(days), self.tenants, usage, {Signal.LOAD: load.astype(np.float32)})

    def _usage(self, days):
        noise = self._random.random((len(self.tenants), len(days)), np.float32)
        shape = (0.7 + 0.3 * np.cos(2 * np.pi * (days - self._phase))) * np.where((days + 3) % 7 >= 5, 0.8, 1)
        shape = np.where(self._kind == "job", 3.0 * ((days + self._starts) % 1 < 1 / 24), shape)
        shape *= np.where(self._kind == "spiky", 0.5 + 3 * noise**8, 0.9 + 0.2 * noise)
        throttled = (self._kind == "throttled") & (shape > 0.9)
        mean = (self._sizes * np.where(throttled, 0.9, shape)).astype(np.float32)
        mean[0] = 1.5 * self._capacity * (abs(24 * (days % 1) - 3) < 1)
        mean *= self._capacity / np.maximum(mean.sum(axis=0), self._capacity)
        return Usage(mean, mean * (1 + noise / 5), throttled, np.full(mean.shape, 1 / BROKERS, np.float16))

    def quotas(self):
        return dict(self._raw)

    def write(self, quotas):
        self._raw.update(quotas)
        return {}

    def health(self):
        return Health(BROKERS)

    def close(self):
        pass
