"""A simulated cluster as the `topics` source sees it: bytes per topic and broker, ACLs, and no throttle metric."""

from dataclasses import replace

import numpy as np

from advisor.sources.topics import TopicsSource
from advisor.sources.topics.evidence import Access, Grant, Traffic


def through_topics(simulated, policy, clock):
    """Each tenant alone writes and reads a topic of its own."""
    return TopicsSource(policy, clock, _Traffic(simulated), _Acls(simulated))


class _Traffic:
    def __init__(self, simulated):
        self.delay = simulated.delay
        self._simulated = simulated
        others = simulated.condition.brokers - 1
        self._brokers = tuple(map(str, range(others + 1)))
        parts = [[share, *(others * [(1 - share) / max(others, 1)])] for share in simulated.shares]
        self._parts = np.array([np.roll(row, turn) for turn, row in enumerate(parts)], np.float32)[:, :, None]

    def read(self, start, end, step):
        history = self._simulated.read(start, end, step)
        names = [f"{tenant}.events" for tenant in history.tenants]
        topics = {
            direction: dict(zip(names, self._parts * usage.mean[:, None], strict=True))
            for direction, usage in history.usage.items()
        }
        return Traffic(replace(history, tenants=(), usage={}), self._brokers, topics)


class _Acls:
    def __init__(self, simulated):
        grants = [Grant(name, action, f"{name}.", True) for name in simulated.tenants for action in ("write", "read")]
        self._access = Access(grants)

    def read(self):
        return self._access
