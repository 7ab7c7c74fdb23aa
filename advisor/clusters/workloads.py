"""Made-up tenants for the simulated cluster."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from advisor.domain.clock import DAY, HOUR
from advisor.domain.history import STEP

Demand = NDArray[np.float64]  # bytes per second in each step


@dataclass(frozen=True)
class Workload:
    tenant: str
    ingress: Demand
    egress: Demand
    is_job: bool = False  # sends a backlog at its top speed; a service catches up at twice its demand
    keeps_backlog: bool = True  # otherwise, what is not served is lost
    share: float | None = None  # on its busiest broker; None is evenly spread


@dataclass(frozen=True)
class Timeline:
    """The steps of a simulation, and the shapes of demand over them. Hours of the day are in UTC."""

    start: datetime  # a midnight, for the shapes below
    length: timedelta
    step: timedelta = STEP
    seed: int = 0

    @property
    def steps(self) -> int:
        return self.length // self.step

    @cached_property
    def days(self) -> NDArray[np.float64]:
        """The time of each step, in days from the start."""
        return np.arange(self.steps, dtype=np.float64) * (self.step / DAY)

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def service(self, tenant: str, peak: float, fan_out: float = 2.0, weekly_growth: float = 0.0) -> Workload:
        """Busiest in the afternoon at about `peak`, quieter at weekends, and a little different every day."""
        busiest = self._random.uniform(13, 17) / 24
        daily = 0.7 + 0.3 * np.cos(2 * np.pi * (self.days - busiest))
        weekly = np.where((self.start.weekday() + self.days) % 7 >= 5, 0.8, 1.0)
        knots = np.arange(0, self.days[-1] + 1, 0.25)
        wander = np.interp(self.days, knots, self._random.normal(1, 0.04, len(knots)))
        noise = self._random.normal(1, 0.03, self.steps)
        ingress = peak * daily * weekly * wander * noise * (1 + weekly_growth) ** (self.days / 7)
        return Workload(tenant, ingress, fan_out * ingress)

    def job(self, tenant: str, rate: float, hour: float, length: timedelta, weekdays: Collection[int] = ()) -> Workload:
        """Produces at `rate` from about `hour`, every day or on these weekdays (0 is Monday)."""
        ingress = np.zeros(self.steps)
        for day in range(-(-self.length // DAY)):
            if not weekdays or (self.start.weekday() + day) % 7 in weekdays:
                begins = self.start + day * DAY + (hour + self._random.uniform(-0.1, 0.1)) * HOUR
                ingress[self.during(begins, length * self._random.uniform(0.9, 1.1))] = rate
        return Workload(tenant, ingress, np.zeros(self.steps), is_job=True)

    def during(self, begins: datetime, length: timedelta) -> slice:
        first = max(0, round((begins - self.start) / self.step))
        return slice(first, first + round(length / self.step))
