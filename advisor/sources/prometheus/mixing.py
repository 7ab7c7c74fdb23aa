"""Refuses the series of several clusters, which would be added up, or taken for each other's replicas."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from advisor.domain.clock import SECOND, floor_time
from advisor.domain.errors import SourceError
from advisor.domain.tenant import printable
from advisor.policy.history import HistorySection
from advisor.sources.prometheus.api import Api, Grid, Labels
from advisor.sources.prometheus.promql import Vector, by

CLUSTER_LABELS = ("cluster", "kafka_cluster", "strimzi_io_cluster", "namespace", "cluster_id")

_GRACE = 3  # intervals, for a pod to change its address, or for a new broker to be counted in the cluster's size
_SHOWN = 3

Objection = Callable[[list[Labels]], str | None]


@dataclass(frozen=True)
class Mixing:
    api: Api
    section: HistorySection
    label: str  # tells brokers apart
    size: int | None  # the cluster's brokers, if known
    naming: Sequence[str] = CLUSTER_LABELS

    def refuse_by_labels(self, vectors: Sequence[Vector], grid: Grid) -> None:
        """Looking once an hour keeps it cheap."""
        self._refuse(vectors, grid.hours, self._labels_differ)

    def refuse_by_count(self, vectors: Sequence[Vector], now: datetime) -> None:
        """Only the present is judged, since the cluster may once have been larger."""
        if self.size:
            self._refuse(vectors, Grid.at(floor_time(now, SECOND)), self._too_many)

    def _labels_differ(self, brokers: list[Labels]) -> str | None:
        """One cluster may span namespaces. Its brokers then have names of their own, and their number is right."""
        for key in self.naming:
            values = defaultdict(set)
            for labels in brokers:
                if key in labels:  # of two jobs that scrape a broker, only one may add the label
                    values[labels.get(self.label) if self.size else None].add(labels[key])
            if several := next((sorted(found) for found in values.values() if len(found) > 1), None):
                return (
                    f"Prometheus mixes clusters: the series differ in {key} ({_some(several)}).\n"
                    f"Pick this cluster's {key} in history.labels, and in any of history.queries."
                )
        return None

    def _too_many(self, brokers: list[Labels]) -> str | None:
        names = sorted({labels[self.label] for labels in brokers if self.label in labels})
        if not self.size or len(names) <= self.size:
            return None
        return (
            f"Prometheus has {len(names)} brokers by {self.label} ({_some(names)}), but the cluster has {self.size}.\n"
            "Pick one cluster, and one job that scrapes it, in history.labels and in any of history.queries."
        )

    def _refuse(self, vectors: Sequence[Vector], moments: Grid, objection: Objection) -> None:
        if not vectors:
            return
        for step, brokers in enumerate(self._brokers(vectors, moments)):
            moment = moments.start + (step + 1) * moments.step
            if objection(brokers) and (message := objection(self._lasting(vectors, brokers, moment))):
                raise SourceError(message)

    def _lasting(self, vectors: Sequence[Vector], brokers: list[Labels], moment: datetime) -> list[Labels]:
        """Those that were also there a while before the first of them fell silent, or all if none was there then.

        A series can linger for five minutes beside the one that replaces it.
        """
        ages = " or ".join(self._each("min", f"time() - timestamp({vector})") for vector in vectors)
        oldest = int(np.nan_to_num(self.api.table(f"max({ages})", Grid.at(moment)).highest()[0])) * SECOND
        (earlier,) = self._brokers(vectors, Grid.at(moment - oldest - _GRACE * self.section.interval))
        return [labels for labels in brokers if labels in earlier or not earlier]

    def _brokers(self, vectors: Sequence[Vector], moments: Grid) -> list[list[Labels]]:
        """At each moment, every broker with the labels that name its cluster."""
        table = self.api.table(" or ".join(self._each("count", vector) for vector in vectors), moments)
        return [[table.labels[row] for row in np.flatnonzero(column)] for column in ~np.isnan(table.values.T)]

    def _each(self, operator: str, query: object) -> str:
        return by(operator, (self.label, *self.naming), query)


def _some(values: Sequence[str]) -> str:
    return printable(", ".join(values[:_SHOWN])) + ", ..." * (len(values) > _SHOWN)
