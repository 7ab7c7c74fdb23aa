"""Lets a minute-by-minute simulation of one broker's ingress drive the real cycle, with default settings.

The simulation calls `start(world)`, and then what that returns once a minute. Nothing here decides anything.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from advisor.daemon.cycle import Cycle
from advisor.domain.clock import DAY, MINUTE, ManualClock
from advisor.domain.history import History, Signal, Usage
from advisor.domain.platform import Health
from advisor.domain.quota import NO_QUOTA, Resource, effective
from advisor.policy.loading import parse_policy
from advisor.store.database import Store

MINUTE_ZERO = datetime(2026, 6, 1, tzinfo=UTC)


class WorldCluster:
    def __init__(self, world):
        self._world, self._entries = world, {}

    def health(self):
        return Health(brokers=1)

    def quotas(self):
        return {tenant: quota for tenant, quota in self._entries.items() if quota != NO_QUOTA}

    def write(self, quotas):
        self._entries.update(quotas)
        limits = [effective(self._entries, tenant).limit(Resource.INGRESS) for tenant in self._world.names]
        self._world.set_quotas(np.array(limits))
        return {}

    def close(self):
        pass


class WorldMetrics:
    """A tenant has series once it has sent something, as on a broker."""

    delay, reach = timedelta(0), 27 * DAY

    def __init__(self, world):
        self._world = world
        self._is_known = world.served[: world.minute].any(axis=0)

    def read(self, start, end, step):
        world = self._world
        first, last = (min(max((moment - MINUTE_ZERO) // MINUTE, 0), world.minute) for moment in (start, end))
        self._is_known |= world.served[first:last].any(axis=0)
        rows = np.flatnonzero(self._is_known)
        ingress = Usage.of(world.served[first:last].T[rows], world.throttled[first:last].T[rows])
        tenants, load = tuple(world.names[row] for row in rows), world.load[first:last].copy()
        minutes = History(
            MINUTE_ZERO + first * MINUTE,
            MINUTE,
            last - first,
            tenants,
            {Resource.INGRESS: ingress},
            {Signal.LOAD: load},
        )
        return minutes.resampled(step)

    def close(self):
        pass


class Daemon:
    def __init__(self, world):
        self._world, self._policy = world, parse_policy(world.policy())
        self._clock, self._folder = ManualClock(MINUTE_ZERO), TemporaryDirectory()
        store = Store.open(Path(self._folder.name, "quota-advisor.db"), create=True)
        store.connection.execute("PRAGMA synchronous = OFF")
        self._cycle = Cycle.simulating(store, WorldCluster(world), WorldMetrics(world), self._clock)

    def run_one_cycle(self):
        self._clock.time = MINUTE_ZERO + self._world.minute * MINUTE
        if troubles := self._cycle.run(self._policy).troubles:
            raise RuntimeError(troubles)


def start(world):
    return Daemon(world).run_one_cycle
