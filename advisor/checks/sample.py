"""The last few minutes of history, as the checks of Prometheus and of topics both look at them."""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from advisor.checks.kafka import tool
from advisor.clusters.kafka import KafkaCluster
from advisor.clusters.kafka.connection import Connection
from advisor.domain.clock import SECOND, Clock, floor_time
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.errors import AdvisorError, SourceError
from advisor.domain.history import Floats, History, Signal
from advisor.domain.platform import BrokerSettings
from advisor.domain.quota import Quota
from advisor.domain.units import count
from advisor.policy.history import HistorySection
from advisor.policy.schema import Policy
from advisor.sources.known import KnownCluster
from advisor.sources.prometheus.api import Api, Grid
from advisor.sources.prometheus.coverage import Coverage
from advisor.sources.prometheus.harm import read_harm

RULES = "the three quota rules of deploy/jmx-exporter.yaml"

_STEPS = 10


@dataclass(frozen=True)
class Told:
    """What the brokers say of themselves, to hold the metrics against. None is unknown."""

    brokers: int | None = None
    settings: BrokerSettings | None = None
    quotas: Mapping[str, Quota] | None = None
    kafka_configs: str = ""  # the start of a command that reaches this cluster

    @property
    def plugin(self) -> str | None:
        return self.settings.quota_plugin if self.settings else None

    def known(self, clock: Clock) -> KnownCluster:
        return KnownCluster(lambda: self.brokers, lambda: self.quotas, clock)


def ask_brokers(policy: Policy) -> Told:
    """As much as they tell. The check of Kafka reports why they do not."""
    told = Told()
    if policy.cluster.kind and policy.cluster.platform.per_broker:
        with suppress(AdvisorError), closing(KafkaCluster(policy.cluster)) as cluster:
            health = cluster.health()
            told = Told(health.brokers, health.settings)
            command = tool("kafka-configs.sh", Connection.read(policy.cluster))
            told = Told(health.brokers, health.settings, cluster.quotas(), command)
    return told


def recent(section: HistorySection, delay: timedelta, clock: Clock) -> Grid:
    """Not on the daemon's grid, so that a fix shows as soon as it is scraped."""
    end = floor_time(clock.now() - delay, SECOND)
    return Grid(end - _STEPS * section.interval, section.interval, _STEPS)


def shortfall(coverage: Coverage) -> Diagnosis | None:
    """The failure, if the newest step with any broker leaves some out."""
    steps = np.flatnonzero(coverage.watched)
    if not len(steps) or not coverage.short[newest := steps[-1]]:
        return None
    unmetered = sorted(name for name, flags in coverage.unmetered.items() if flags[newest])
    covered = int(coverage.covered[newest])
    size = coverage.size or covered + len(unmetered)
    detail = f"The metrics cover {covered} of the cluster's {count(size, 'broker')}, so they support no cut."
    fixes = []
    if unmetered:
        detail += f" The topics on {', '.join(unmetered)} carry bytes, but there is no quota series."
        fixes.append(f"Check that every broker's exporter has {RULES}.")
    if covered + len(unmetered) < size:
        fixes.append("Scrape every broker, and check that history.labels and history.broker_label fit them all.")
        fixes.append("A broker with no clients is recognised by UnderReplicatedPartitions, so export that too.")
    return Diagnosis("scraping", "failed", detail, "\n".join(fixes))


def diagnose_signals(history: History, coverage: Coverage) -> Iterator[Diagnosis]:
    if failure := shortfall(coverage):
        yield failure
    elif _newest(history.signals.get(Signal.PARTIAL)):
        detail = "A broker is not being scraped, or was lost within the hour, or the server's reply is partial."
        yield Diagnosis("scraping", "warning", detail, "Look at Prometheus's targets. No quota is cut meanwhile.")
    if (load := _newest(history.signals.get(Signal.LOAD))) is None:
        fix = "Export RequestHandlerAvgIdlePercent's Count, as deploy/jmx-exporter.yaml does."
        yield Diagnosis("load", "warning", "The brokers' load is not measured, so harm is judged from bytes.", fix)
    else:
        yield Diagnosis("load", "ok", f"The busiest broker is at {load:.0%}.")


def diagnose_harm(api: Api, policy: Policy, grid: Grid) -> Iterator[Diagnosis]:
    for query, match in {rule.harm.query: rule.match for rule in policy.tenants if rule.harm}.items():
        try:
            value = _newest(read_harm(api, query, grid).highest())
        except SourceError as error:
            yield Diagnosis("harm", "failed", f"For {match}: {error}")
            continue
        if value is None:
            yield Diagnosis("harm", "warning", f"The query for {match} finds nothing.")
        else:
            yield Diagnosis("harm", "ok", f"The query for {match} reads {value:.4g}.")


def _newest(values: Floats | None) -> float | None:
    return None if values is None or np.isnan(values).all() else float(values[~np.isnan(values)][-1])
