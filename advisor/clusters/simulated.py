"""A cluster in memory, for `backtest`, the demo and the scenario tests. It is both a Cluster and a Source.

It follows the clock: each call first serves the steps that have passed, under the quotas that were in force.
A full cluster serves everyone in proportion to what they offer, and what is not served waits.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from advisor.clusters.workloads import Timeline, Workload
from advisor.domain.clock import MINUTE, WEEK, Clock
from advisor.domain.history import Floats, History, Metric, Signal, Usage
from advisor.domain.platform import Health
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Quota, Resource, effective, precedence
from advisor.domain.tenant import Entity

CLIENT_ID = "app"  # of every simulated user

_CATCH_UP = 2.0


class SimulatedCluster:
    delay = timedelta(0)
    reach = 4 * WEEK

    def __init__(
        self, timeline: Timeline, workloads: Sequence[Workload], capacity: Quota, clock: Clock, brokers: int = 1
    ) -> None:
        self.timeline = timeline
        self.tenants = tuple(workload.tenant for workload in workloads)
        self.condition = Health(brokers)  # replace it to lose a broker
        self.shows_load = True
        self.measures: Collection[Resource] = DIRECTIONS
        self.shares = np.array([workload.share or 1 / brokers for workload in workloads])
        self.capacity = np.array([capacity.limit(direction) for direction in DIRECTIONS])
        self._clock = clock
        self._clients = [replace(e, client=e.client or CLIENT_ID).tenant for e in map(Entity.of, self.tenants)]
        self._raw: dict[str, Quota] = {}
        self._is_job = np.array([workload.is_job for workload in workloads])
        self._keeps_backlog = np.array([workload.keeps_backlog for workload in workloads])
        # Everything below is (steps, directions, tenants).
        self.demand = np.array([(w.ingress, w.egress) for w in workloads], np.float32).transpose(2, 1, 0).copy()
        self._usual = self.demand.mean(axis=0)
        self._top_speed = self.demand.max(axis=0)
        self._served = np.full_like(self.demand, np.nan)
        self._backlog = np.zeros_like(self.demand)  # after the step, in steps' worth of bytes per second
        self._throttled = np.zeros(self.demand.shape, bool)
        self._offered = np.zeros(self.demand.shape[:2])
        self._limits = np.full(self.demand.shape[1:], np.inf)
        self._done = 0

    def quotas(self) -> dict[str, Quota]:
        return dict(self._raw)

    def write(self, quotas: Mapping[str, Quota]) -> dict[str, str]:
        self._advance()
        written = {
            tenant: raw.keeping(raw.untouched, self._raw.get(tenant, NO_QUOTA)) for tenant, raw in quotas.items()
        }
        self._raw = {tenant: raw for tenant, raw in (self._raw | written).items() if raw != NO_QUOTA}
        for row, client in enumerate(self._clients):
            if not quotas.keys().isdisjoint(precedence(client)):
                self._limits[:, row] = [effective(self._raw, client).limit(direction) for direction in DIRECTIONS]
        return {}

    def health(self) -> Health:
        return self.condition

    def read(self, start: datetime, end: datetime, step: timedelta) -> History:
        self._advance()
        steps = self._steps(start, end)
        served = self._served[steps]
        share = np.broadcast_to(self.shares[:, None], (len(self.tenants), len(served))).astype(np.float16)
        usage: dict[Metric, Usage] = {}
        for index, direction in enumerate(DIRECTIONS):
            if direction not in self.measures:
                continue
            rates = served[:, index].T.copy()
            usage[direction] = Usage(rates, rates, self._throttled[steps, index].T.copy(), share)
        signals: dict[str, Floats] = {}
        if self.shows_load:  # as on a real broker, clients start to queue at about where the bytes stop fitting
            signals[Signal.LOAD] = (0.85 * served.sum(axis=2) / self.capacity).max(axis=1).astype(np.float32)
        first = self.timeline.start + steps.start * self.timeline.step
        return History(first, self.timeline.step, len(served), self.tenants, usage, signals).resampled(step)

    def close(self) -> None:
        pass

    def starved_minutes(self, start: datetime, end: datetime) -> dict[str, float]:
        """The truth, which no metric shows: for how long each service was more than a minute behind."""
        self._advance()
        behind = self._backlog[self._steps(start, end)] * (self.timeline.step / MINUTE) > self._usual
        minutes = behind.any(axis=1).sum(axis=0) * (self.timeline.step / MINUTE)
        return {tenant: float(minutes[row]) for row, tenant in enumerate(self.tenants) if not self._is_job[row]}

    def throttled_minutes(self, start: datetime, end: datetime) -> dict[str, float]:
        """The truth, whether or not the source can measure it."""
        self._advance()
        minutes = self._throttled[self._steps(start, end)].any(axis=1).sum(axis=0) * (self.timeline.step / MINUTE)
        return dict(zip(self.tenants, minutes.tolist(), strict=True))

    def overloaded_minutes(self, start: datetime, end: datetime) -> float:
        """For how long tenants offered more, within their quotas, than the cluster could carry."""
        self._advance()
        overloaded = (self._offered[self._steps(start, end)] > self.capacity).any(axis=1)
        return float(overloaded.sum() * (self.timeline.step / MINUTE))

    def came_near(self, quota_part: float, capacity_part: float) -> bool:
        """Whether the last step took a tenant to this part of its quota, or the cluster to this part of capacity."""
        self._advance()
        served = self._served[self._done - 1]
        is_pressing = (served * self.shares >= quota_part * self._limits).any()
        return bool(is_pressing or (served.sum(axis=1) >= capacity_part * self.capacity).any())

    def caught_up(self, tenant: str, after: datetime) -> datetime | None:
        """The first moment from then on at which the tenant has nothing waiting. None if that never came."""
        self._advance()
        first = max(self._steps(after, after).start - 1, 0)
        clear = np.flatnonzero(~self._backlog[first : self._done, :, self.tenants.index(tenant)].any(axis=1))
        return self.timeline.start + int(first + clear[0] + 1) * self.timeline.step if len(clear) else None

    def _steps(self, start: datetime, end: datetime) -> slice:
        origin, step = self.timeline.start, self.timeline.step
        return slice(max(0, (start - origin) // step), max(0, -((origin - end) // step)))

    def _advance(self) -> None:
        due = min(self.timeline.steps, (self._clock.now() - self.timeline.start) // self.timeline.step)
        limits = self._limits / self.shares
        for step in range(self._done, due):
            waiting = self.demand[step] + (self._backlog[step - 1] if step else 0)
            speed = np.where(self._is_job, self._top_speed, _CATCH_UP * np.maximum(self.demand[step], self._usual))
            wanted = np.minimum(waiting, speed)
            offered = np.minimum(wanted, limits)
            served = offered * np.minimum(1, self.capacity / np.maximum(offered.sum(axis=1), 1))[:, None]
            self._served[step], self._throttled[step] = served, wanted > limits
            self._offered[step] = offered.sum(axis=1)
            self._backlog[step] = (waiting - served) * self._keeps_backlog
        self._done = max(self._done, due)
