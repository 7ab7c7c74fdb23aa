"""The last few collection intervals, and whether they show enough to support a cut."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from advisor.advice.completion import may_hide_users
from advisor.domain.history import History, Signal
from advisor.domain.quota import DIRECTIONS, Resource, precedence


@dataclass(frozen=True)
class Readings:
    recent: History  # the last few collection intervals
    taken: datetime

    def is_fresh(self, now: datetime) -> bool:
        """Whether they are recent and whole. Only then may they support a cut."""
        return self._is_whole and timedelta(0) <= now - self.taken <= 3 * self.recent.step

    def shows(self, tenant: str, resource: Resource) -> bool:
        """Whether the tenant's newest usage is known. One with no series is idle, unless other traffic could be its."""
        if resource not in self._watched:
            return False
        if rows := self._bound_by.get(tenant):
            return not np.isnan(self.recent.usage[resource].peak[rows, -1]).any()
        return not may_hide_users(self.recent, resource)[-1]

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
