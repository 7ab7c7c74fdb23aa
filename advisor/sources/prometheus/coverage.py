"""How many of the cluster's brokers the metrics cover in each step. No I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from advisor.domain.history import Flags
from advisor.sources.prometheus.api import Table

Presence = Mapping[str, Flags]  # by broker: the steps in which something holds of it


@dataclass(frozen=True, eq=False)
class Coverage:
    steps: int
    size: int | None  # the cluster's brokers, if known
    scraped: Presence
    unmetered: Presence = field(default_factory=dict)  # its topics carry bytes, but it has no quota series

    @property
    def covered(self) -> NDArray[np.intp]:
        return self._count(self.scraped) - self._count(self.unmetered)

    @property
    def watched(self) -> Flags:
        return self._count(self.scraped) > 0

    @property
    def short(self) -> Flags:
        """The steps that leave out some broker. One with no broker at all is a gap, and not partial."""
        return (self.watched & (self.covered < (self.size or 0))) | (self._count(self.unmetered) > 0)

    def _count(self, presence: Presence) -> NDArray[np.intp]:
        counts: NDArray[np.intp] = np.sum([np.zeros(self.steps, np.intp), *presence.values()], axis=0)
        return counts


def presence(table: Table, label: str) -> Presence:
    """The steps in which each broker has any of the table's series."""
    names = np.array([labels.get(label, "") for labels in table.labels])
    has_point = ~np.isnan(table.values)
    return {name: has_point[names == name].any(axis=0) for name in np.unique(names).tolist()}


def either(presences: Iterable[Presence]) -> Presence:
    merged: dict[str, Flags] = {}
    for each in presences:
        for name, steps in each.items():
            merged[name] = merged.get(name, False) | steps
    return merged


def lacking(scraped: Presence, usage: Presence) -> Presence:
    """The steps in which a broker has no series of usage although another has."""
    measured = np.logical_or.reduce(list(usage.values()))
    gaps = {name: steps & measured & ~usage.get(name, np.False_) for name, steps in scraped.items()}
    return {name: steps for name, steps in gaps.items() if steps.any()}
