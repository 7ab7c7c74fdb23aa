"""The latest reading of each tenant, as its busiest broker sees it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from advisor.domain.history import History, Signal, unattributed
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Quota, Resource, precedence


@dataclass(frozen=True)
class Readings:
    recent: History  # the last few collection intervals
    taken: datetime

    def is_fresh(self, now: datetime) -> bool:
        """Whether they are recent and whole. Only then may they support a cut."""
        return self._is_whole and timedelta(0) <= now - self.taken <= 3 * self.recent.step

    def of(self, tenant: str) -> Quota:
        """None where it is unknown. An entry that binds others, such as the default, reads as the busiest of them."""
        rows = self._bound_by.get(tenant, [])

        def reading(resource: Resource) -> float | None:
            usage = self.recent.usage.get(resource)
            if usage is None or resource not in self._watched:
                return None
            peaks = usage.peak[rows, -1] * (1 if usage.share is None else np.nan_to_num(usage.share[rows, -1], nan=1))
            stray = self.recent.signals.get(unattributed(resource), np.zeros(1))[-1]  # may be this tenant's
            highest = float(peaks.max(initial=0) + np.nan_to_num(stray))
            return None if np.isnan(highest) else highest

        return Quota.build(reading) if self.recent.steps else NO_QUOTA

    @cached_property
    def _watched(self) -> set[object]:
        return {metric for metric, usage in self.recent.usage.items() if not np.isnan(usage.mean[:, -1:]).all()}

    @cached_property
    def _is_whole(self) -> bool:
        partial = self.recent.signals.get(Signal.PARTIAL, np.zeros(1))[-1:] > 0
        return not self._watched.isdisjoint(DIRECTIONS) and not partial.any()

    @cached_property
    def _bound_by(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, tenant in enumerate(self.recent.tenants):
            for level in precedence(tenant):
                rows.setdefault(level, []).append(row)
        return rows
