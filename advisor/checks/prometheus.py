"""What `check` says of Prometheus: whether it answers, and whether it holds what the advisor reads."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from advisor.checks.metering import PLUGIN_FIX, diagnose_metering, observed
from advisor.checks.sample import RULES, Told, ask_brokers, diagnose_harm, diagnose_signals, recent, shortfall
from advisor.checks.topics import diagnose_topics
from advisor.domain.clock import DAY, MINUTE, Clock
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.history import History
from advisor.domain.quota import DIRECTIONS, RESOURCES, Resource
from advisor.domain.tenant import Entity
from advisor.domain.units import MB, count, format_duration, format_rate
from advisor.policy.history import HistorySection
from advisor.policy.schema import Policy
from advisor.sources.prometheus import PrometheusSource
from advisor.sources.prometheus.api import Api, Grid, Labels
from advisor.sources.prometheus.catalog import CONFLUENT_PREFIX, TOPIC_BYTES, Catalog
from advisor.sources.prometheus.coverage import Coverage
from advisor.sources.prometheus.mixing import CLUSTER_LABELS
from advisor.sources.prometheus.promql import Selector, by, seconds
from advisor.sources.prometheus.queries import candidates
from advisor.sources.prometheus.tenants import TENANT_LABELS

_USAGE = "usage"
_MANGLED = "(?i)kafka_server_(produce|fetch|request)_(user|client_id)_.+_(byte_rate|request_time)"
_ANY_KAFKA = "(?i)kafka_(server|network)_.+"
_COMPARED = 15 * MINUTE
_LEAST_COVERED = 0.7  # of the topics' bytes; the two are measured differently, so they never quite agree


def diagnose(policy: Policy, clock: Clock) -> Iterator[Diagnosis]:
    assert policy.history, "only a policy with a history section is checked"
    if policy.history.kind == "topics":
        yield from diagnose_topics(policy, clock)
        return
    told = ask_brokers(policy)
    with closing(PrometheusSource(policy, told.known(clock))) as source, closing(Api(policy.history)) as api:
        grid = recent(policy.history, source.delay, clock)
        history, coverage = source.survey(grid)
        yield Diagnosis("prometheus", "ok", f"{api.url} answers.")
        if policy.cluster.kind == "confluent-cloud":
            yield _export(history)
        else:
            yield from diagnose_metering(observed(history, told), told)
            if any(direction in history.usage for direction in DIRECTIONS):
                yield from _Exporters(api, policy.history, grid, history, coverage, told).diagnose()
                yield from diagnose_signals(history, coverage)
            else:
                yield from filter(None, [shortfall(coverage)])
                yield _why_nothing(api, policy.history, grid, told)
        yield from diagnose_harm(api, policy, grid)


def _export(history: History) -> Diagnosis:
    if history.tenants:
        return Diagnosis(_USAGE, "ok", f"{count(len(history.tenants), 'principal')}, from Confluent's export.")
    fix = "Scrape /v2/metrics/cloud/export for this cluster once a minute, and check history.labels."
    return Diagnosis(_USAGE, "failed", f"There is no recent {CONFLUENT_PREFIX}request_bytes.", fix)


def _why_nothing(api: Api, section: HistorySection, grid: Grid, told: Told) -> Diagnosis:
    def names(pattern: str, where: HistorySection = section) -> tuple[str, ...]:
        return Catalog.read(api, where, grid, pattern).names

    if section.queries.ingress or section.queries.egress:
        detail, fix = "The policy's queries find nothing.", "Try history.queries in Prometheus's own console."
    elif told.plugin and names(_ANY_KAFKA):
        detail, fix = f"Prometheus has Kafka's metrics, but under {told.plugin} none for any user.", PLUGIN_FIX
    elif mangled := names(_MANGLED):
        detail = f"The exporter folds the user into the metric's name, as in {mangled[0]}."
        fix = f"Put {RULES} ahead of its other rules."
    elif names(f"{CONFLUENT_PREFIX}request_bytes"):
        detail, fix = "These are Confluent Cloud's metrics.", "Set cluster.kind to confluent-cloud."
    elif names(_ANY_KAFKA):
        detail = "Prometheus has Kafka's metrics, but no recent one for any user."
        fix = (
            "Brokers measure users only once a quota exists, and while clients run: see `per-user metrics` above.\n"
            f"Otherwise the exporter drops them, as Strimzi's and Bitnami's stock rules do. Add {RULES}.\n"
            "Allow two minutes after either change. If neither can be made, use history.kind: topics."
        )
    elif section.labels and names(_ANY_KAFKA, section.model_copy(update={"labels": {}})):
        detail, fix = "Prometheus has Kafka's metrics, but none with these labels.", "Check history.labels."
    else:
        detail = "Prometheus has no metric of Kafka's."
        fix = "Run the JMX exporter on each broker with deploy/jmx-exporter.yaml, and scrape it. Allow a minute."
    return Diagnosis(_USAGE, "failed", detail, fix)


@dataclass(frozen=True)
class _Exporters:
    api: Api
    section: HistorySection
    grid: Grid
    history: History
    coverage: Coverage
    told: Told

    def diagnose(self) -> Iterator[Diagnosis]:
        catalog = Catalog.read(self.api, self.section, self.grid)
        direction = next(direction for direction in DIRECTIONS if direction in self.history.usage)
        for queries in candidates(self.section, catalog, direction):
            if series := self.api.table(queries.usage.over("last", self.grid.step), self.grid).labels:
                name = queries.usage.name if isinstance(queries.usage, Selector) else "the policy's query"
                days = Grid.between(self.grid.end - self.section.backfill, self.grid.end, DAY)
                kept = np.isfinite(self.api.table(f"count({queries.usage})", days).highest()).sum() * DAY
                depth = f"about {format_duration(kept)}" if kept > DAY else "a day or less"
                tenants = count(len(self.history.tenants), "tenant")
                yield Diagnosis(_USAGE, "ok", f"{tenants}, from {name}, with {depth} of history.")
                yield from self._brokers(series)
                if direction is Resource.INGRESS and isinstance(queries.usage, Selector):
                    yield from self._against_topics(catalog, queries.usage)
                break
        yield from self._names()
        yield from self._resources()

    def _brokers(self, series: list[Labels]) -> Iterator[Diagnosis]:
        label = self.section.broker_label
        brokers = {labels.get(label) for labels in series}
        if None in brokers:
            detail = f"Some series have no label {label}, so brokers cannot be told apart, and usage reads too low."
            yield Diagnosis("scraping", "failed", detail, "Set history.broker_label to the label that does.")
            return
        varying = sorted({key for labels in series for key in labels if labels[key] != series[0].get(key)})
        copies = Counter(tuple(labels.get(key) for key in (label, *TENANT_LABELS)) for labels in series)
        if max(copies.values()) > 1:
            others = ", ".join(key for key in varying if key not in (label, *TENANT_LABELS))
            detail = f"Series that differ only in {others} count once, as replicas."
            fix = "If that tells brokers or clusters apart, set history.broker_label or history.labels."
            yield Diagnosis("scraping", "warning", detail, fix)
        elif mixed := [key for key in (*CLUSTER_LABELS, "job") if key in varying]:
            detail = f"The series differ in {mixed[0]}, and are added up as one cluster."
            yield Diagnosis("scraping", "warning", detail, "If they are several, pick one with history.labels.")
        elif self.coverage.size and not self.coverage.watched.any():
            detail = "The policy's queries name no known broker, so a missing one would go unnoticed."
            fix = "If they read brokers, give each broker's UnderReplicatedPartitions in history.queries."
            yield Diagnosis("scraping", "warning", detail, fix)
        elif not shortfall(self.coverage):
            yield Diagnosis("scraping", "ok", f"{count(len(brokers), 'broker')} with usage, by {label}.")

    def _against_topics(self, catalog: Catalog, ingress: Selector) -> Iterator[Diagnosis]:
        """Rules may keep one kind of bean, such as users, and drop another, such as pairs."""
        if not (topics := next(catalog.find(TOPIC_BYTES[Resource.INGRESS]), None)):
            return
        label, last = self.section.broker_label, Grid(self.grid.end - _COMPARED, _COMPARED, 1)
        totals = (
            by("max", (label, *TENANT_LABELS), ingress.over("avg", _COMPARED)),
            by("max", (label, "topic"), f"rate({topics}[{seconds(_COMPARED)}])"),
        )
        by_user, by_topic = (float(self.api.table(f"sum({total})", last).highest()[0]) for total in totals)
        if by_topic > MB and by_user < _LEAST_COVERED * by_topic:
            detail = f"Topics receive {format_rate(by_topic)}, but tenants account for only {format_rate(by_user)}."
            fix = PLUGIN_FIX if self.told.plugin else f"Check that every broker's exporter has all of {RULES}."
            yield Diagnosis(_USAGE, "warning", detail, fix)

    def _names(self) -> Iterator[Diagnosis]:
        users = (Entity.of(tenant).user for tenant in self.history.tenants)
        if joined := [user for user in users if isinstance(user, str) and ", client-id=" in user]:
            detail = f"The exporter folds the client id into the user, as in {joined[0]}."
            yield Diagnosis(_USAGE, "failed", detail, f"Put {RULES} ahead of its other rules, in their order.")

    def _resources(self) -> Iterator[Diagnosis]:
        usage = self.history.usage
        if missing := [resource for resource in RESOURCES if resource not in usage]:
            detail = f"There is no recent metric of {' or '.join(missing)}, so that gets no advice."
            yield Diagnosis(_USAGE, "warning", detail, "See `per-user metrics` above.")
        if not self.told.plugin and any(
            usage[direction].throttled is None for direction in DIRECTIONS if direction in usage
        ):
            detail = "There is no throttle time, so a plateau near the quota counts as throttled."
            yield Diagnosis("throttling", "warning", detail, f"Use {RULES}, or set it in history.queries.")
