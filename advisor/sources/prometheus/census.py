"""Finds the brokers behind the series that were read, and holds them against the cluster's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from advisor.domain.quota import Resource
from advisor.policy.history import HistorySection
from advisor.sources.known import KnownCluster
from advisor.sources.prometheus.api import Api, Grid, Table
from advisor.sources.prometheus.catalog import BROKERS_ONLY, TOPIC_BYTES, Catalog
from advisor.sources.prometheus.coverage import Coverage, Presence, either, lacking, presence
from advisor.sources.prometheus.mixing import Mixing
from advisor.sources.prometheus.promql import Expression, Selector, Vector, any_of, by, matcher, per_second, within
from advisor.sources.prometheus.tenants import USER

_CLIENTS_TOPICS = 'topic!~"__.*"'  # coordinators write to the brokers' own topics, with no quota series


@dataclass(frozen=True, eq=False)
class Sample:
    """One direction's bytes, by tenant or by topic, as they were asked for and as they came."""

    vector: Vector
    table: Table


@dataclass(frozen=True)
class Census:
    api: Api
    section: HistorySection
    catalog: Catalog
    grid: Grid
    cluster: KnownCluster

    def take(self, samples: Mapping[Resource, Sample]) -> Coverage:
        """Raises SourceError if the series are of several clusters.

        It takes no request time, which a dedicated controller reports too.
        """
        size, label = self.cluster.brokers(), self.section.broker_label
        seen = {direction: presence(sample.table, label) for direction, sample in samples.items()}
        roll_call, answered = self._roll_call(self._broker_metrics(samples), either(seen.values()))
        usage = {d: names for d, names in seen.items() if _is_by_broker(samples[d], names, answered)}

        mixing = Mixing(self.api, self.section, label, size)
        of_brokers = [*roll_call, *(samples[direction].vector for direction in usage)]
        mixing.refuse_by_labels(of_brokers, self.grid)
        mixing.refuse_by_labels([samples[d].vector for d in samples if d not in usage], self.grid)
        mixing.refuse_by_count(of_brokers, self.cluster.clock.now())

        scraped = either([answered, *usage.values()])
        gaps = usage if self.section.kind == "prometheus" else {}  # with no series, a topic has no bytes
        unmetered = either(self._carrying(direction, lacking(scraped, names)) for direction, names in gaps.items())
        return Coverage(self.grid.steps, size, scraped, unmetered)

    def _roll_call(self, metrics: Iterable[Vector], with_usage: Presence) -> tuple[list[Vector], Presence]:
        """A metric that a broker has even with no clients, if there is one, and who has it."""
        label = self.section.broker_label
        for vector in metrics:
            table = self.api.table(by("count", [label], within("count", vector, self.grid.step)), self.grid)
            answered = {name: steps for name, steps in presence(table, label).items() if name}
            # The policy's own query may read an exporter of lag, which is no broker.
            if answered if isinstance(vector, Selector) else answered.keys() & with_usage.keys():
                return [vector], answered
        return [], {}

    def _broker_metrics(self, samples: Mapping[Resource, Sample]) -> list[Vector]:
        """Best first. A policy that gives all its own queries may pick the cluster in them, and not in `labels`."""
        detected: list[Vector] = [*self.catalog.find(BROKERS_ONLY)]
        own: list[Vector] = [Expression(query)] if (query := self.section.queries.under_replicated) else []
        return detected + own if any(isinstance(each.vector, Selector) for each in samples.values()) else own + detected

    def _carrying(self, direction: Resource, suspects: Presence) -> Presence:
        """Of these brokers and steps, those with clients' bytes. Topics are many, so no other broker's are read."""
        label = self.section.broker_label
        for topics in self.catalog.find(TOPIC_BYTES[direction]) if suspects else ():
            theirs = topics.where(_CLIENTS_TOPICS, matcher(label, any_of(suspects), "=~"))
            table = self.api.table(f"{by('sum', [label], per_second(theirs, self.grid.step))} > 0", self.grid)
            if table.labels:
                return {name: steps & suspects[name] for name, steps in presence(table, label).items()}
        return {}


def _is_by_broker(sample: Sample, names: Presence, brokers: Presence) -> bool:
    """The policy's own query may read proxies, whose number says nothing of the cluster.

    It reads brokers if it names a known one or, where none is known, if it has the label that brokers give to users.
    """
    if isinstance(sample.vector, Selector):
        return True
    if brokers:
        return not brokers.keys().isdisjoint(names)
    return any(names) and any(USER in labels for labels in sample.table.labels)
