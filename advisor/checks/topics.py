"""What `check` says of the `topics` source: how much of the traffic it can attribute, and how surely."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from advisor.checks.kafka import allow, grant_on_cluster, grants
from advisor.checks.sample import ask_brokers, diagnose_harm, diagnose_signals, recent
from advisor.clusters.kafka.connection import Connection
from advisor.clusters.kafka.permissions import find_denials
from advisor.domain.clock import Clock
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.history import Floats
from advisor.domain.quota import DIRECTIONS, Resource
from advisor.domain.units import count, format_rate
from advisor.policy.cluster import ClusterSection
from advisor.policy.schema import Policy
from advisor.sources.topics.access import KafkaAccess
from advisor.sources.topics.attribution import STRAY_RATE
from advisor.sources.topics.evidence import Access, Traffic
from advisor.sources.topics.metrics import TopicMetrics
from advisor.sources.topics.ownership import Ownership

_SHOWN = 5
_TOLERATED = 0.05  # of the bytes


def diagnose_topics(policy: Policy, clock: Clock) -> Iterator[Diagnosis]:
    assert policy.history, "only a policy with a history section is checked"
    cluster = ask_brokers(policy).known(clock)
    with closing(TopicMetrics(policy, cluster)) as metrics, closing(KafkaAccess(policy.cluster)) as brokers:
        grid = recent(policy.history, metrics.delay, clock)
        traffic, coverage = metrics.survey(grid.start, grid.end, grid.step)
        yield Diagnosis("prometheus", "ok", f"{metrics.api.url} answers.")
        yield from diagnose_harm(metrics.api, policy, grid)
        if not any(traffic.topics.values()):
            fix = "Check history.labels, and that the exporter keeps BytesInPerSec and BytesOutPerSec for each topic."
            yield Diagnosis("usage", "failed", "There are no recent bytes for any topic.", fix)
            return
        yield from diagnose_signals(traffic.frame, coverage)
        access = brokers.read()
    yield diagnose_access(access, policy.cluster)
    ownership = Ownership(policy.history.owners, access)
    for direction in DIRECTIONS:
        yield _attribution(direction, traffic, ownership)


def diagnose_access(access: Access, cluster: ClusterSection) -> Diagnosis:
    groups = {group for committed in access.offsets.values() for group in committed}
    seen = f"{count(len(access.grants), 'grant')} and {count(len(groups), 'consumer group')} are visible."
    if cluster.kind not in ("kafka", "google-managed"):
        return Diagnosis("ACLs", "ok", "There are no brokers to ask, so history.owners alone names the owners.")
    connection = Connection.read(cluster)
    denials = find_denials(connection, "group", ["Describe"])
    commands = list(grants(connection, ["Describe"], "group", denials.patterns))
    if commands:
        seen += " The advisor may not read the offsets of every group."
    if not denials.lists_acls:
        seen += " The advisor may not list the ACLs."
        commands.append(grant_on_cluster(connection, "Describe"))
    return Diagnosis("ACLs", "warning", seen, allow(*commands)) if commands else Diagnosis("ACLs", "ok", seen)


def _attribution(direction: Resource, traffic: Traffic, ownership: Ownership) -> Diagnosis:
    topics = traffic.topics.get(direction, {})
    rates = {topic: _mean_rate(values) for topic, values in topics.items()}
    claims = {topic: ownership.claim(direction, topic) for topic, rate in rates.items() if rate > 0}
    if not claims:
        return Diagnosis(direction, "ok", "No topic has any at present.")
    doubtful = [topic for topic, claim in claims.items() if not (claim.is_certain or claim.is_measurable)]
    total = sum(rates.values())
    doubt = sum(rates[topic] for topic in doubtful) / total
    detail = f"{1 - doubt:.0%} of {format_rate(total)} in {count(len(claims), 'topic')} has a known owner."
    if doubt <= _TOLERATED and doubt * total < STRAY_RATE:
        return Diagnosis(direction, "ok", detail)
    lines = ["The rest supports no automatic cut. Name these topics' owners in history.owners:"]
    for topic in sorted(doubtful, key=rates.__getitem__, reverse=True)[:_SHOWN]:
        users = sorted(claims[topic].possible)[:_SHOWN] + ["anyone"] * claims[topic].is_open
        lines.append(f"  {topic}, {format_rate(rates[topic])}: {', '.join(users)}")
    if any(claims[topic].is_open for topic in doubtful):
        lines.append("Add no ACL for the advisor's sake: the first one on an open topic locks its other clients out.")
    return Diagnosis(direction, "warning", detail, "\n".join(lines))


def _mean_rate(on_brokers: Floats) -> float:
    measured_steps = int(np.isfinite(on_brokers).any(axis=0).sum())
    return float(np.nansum(on_brokers)) / max(measured_steps, 1)
