"""Wrappers that make the simulated cluster and its metrics misbehave when a test says so."""

from dataclasses import replace

import numpy as np

from advisor.domain.errors import ClusterError, SourceError
from advisor.domain.history import Signal
from advisor.domain.quota import NO_QUOTA


class FaultyCluster:
    """It also keeps its own record of our writes, to hold the journal against."""

    def __init__(self, simulated):
        self.simulated = simulated
        self.landed = []  # (tenant, before, after)
        self.is_down = False
        self.refuses = set()
        self.times_out = None  # "before" or "after" the next write lands
        self.stale_reads = 0  # so many reads after each write still show what was there before it
        self.on_write = lambda quotas: None
        self._stale = []

    def quotas(self):
        self._answer()
        return self._stale.pop() if self._stale else self.simulated.quotas()

    def write(self, quotas):
        self._answer()
        self.on_write(quotas)
        times_out, self.times_out = self.times_out, None
        refused = {tenant: "not allowed" for tenant in quotas if tenant in self.refuses}
        if times_out != "before":
            before = self.simulated.quotas()
            taken = {tenant: raw for tenant, raw in quotas.items() if tenant not in refused}
            self.simulated.write(taken)
            after = self.simulated.quotas()
            self.landed += [(tenant, before.get(tenant, NO_QUOTA), after.get(tenant, NO_QUOTA)) for tenant in taken]
            self._stale = [dict(before) for _ in range(self.stale_reads)]
        if times_out:
            raise ClusterError("The write timed out.")
        return refused

    def health(self):
        self._answer()
        return self.simulated.health()

    def _answer(self):
        if self.is_down:
            raise ClusterError("No broker answers.")


class FaultySource:
    """`fault` is "down", "empty" (it answers, with no data) or "partial" (two brokers in three are silent)."""

    def __init__(self, source):
        self.source = source
        self.delay, self.reach = source.delay, source.reach
        self.fault = None

    def read(self, start, end, step):
        if self.fault == "down":
            raise SourceError("Prometheus does not answer.")
        history = self.source.read(start, end, step)
        if self.fault is None:
            return history
        part, flag = (1 / 3, 1) if self.fault == "partial" else (np.nan, np.nan)
        usage = {
            metric: replace(one, mean=one.mean * part, peak=one.peak * part, throttled=None)
            for metric, one in history.usage.items()
        }
        return replace(history, usage=usage, signals={Signal.PARTIAL: np.full(history.steps, flag, np.float32)})
