"""What `check` says of Apache Kafka: the connection, the brokers' settings, the advisor's permissions and its topics.

A grant is printed only for a resource on which the advisor was denied. Anywhere else it could lock other clients out.
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing

from advisor.clusters.kafka import KafkaCluster
from advisor.clusters.kafka.connection import Connection
from advisor.clusters.kafka.permissions import denied_on_topic, find_denials
from advisor.clusters.kafka.troubles import Trouble
from advisor.clusters.kafka.wire import DENIED, Denied, Kind, Operation, Pattern
from advisor.domain.clock import Clock
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.platform import BrokerSettings, Health
from advisor.domain.units import count
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode


def diagnose(policy: Policy, clock: Clock) -> Iterator[Diagnosis]:
    connection = Connection.read(policy.cluster)
    with closing(KafkaCluster(policy.cluster)) as cluster:
        try:
            health = cluster.health()
            yield from _brokers(health, connection, policy)
            yield from _settings(health.settings, policy)
            yield _reading(cluster, connection)
            yield _writing(cluster, connection, policy)
            topics = cluster.topics()
            yield _topics(topics, connection)
            own = {"canary topic": policy.cluster.canary_topic, "audit topic": policy.cluster.audit_topic}
            yield from (_own_topic(subject, name, name in topics, connection) for subject, name in own.items() if name)
        except Trouble as trouble:
            yield Diagnosis("brokers", "failed", trouble.cause, trouble.fix)


def _brokers(health: Health, connection: Connection, policy: Policy) -> Iterator[Diagnosis]:
    how = f"{connection.protocol} with {connection.login.mechanism}" if connection.login else connection.protocol
    found = f"{count(health.brokers, 'broker')}, over {how}"
    if health.trouble:
        yield Diagnosis(
            "brokers", "warning", f"{found}; {health.trouble}.", "No quota is cut until an hour after that."
        )
    else:
        yield Diagnosis("brokers", "ok", f"{found}.")
    if policy.cluster.kind == "google-managed" and not policy.cluster.capacity.ingress:
        if vcpus := policy.cluster.google.vcpus:
            yield Diagnosis("capacity", "ok", f"{health.capacity}, from {count(vcpus, 'vCPU')}.")
        else:
            yield Diagnosis("capacity", "warning", "It is not known.", "Set cluster.google.vcpus in the policy.")


def _settings(settings: BrokerSettings | None, policy: Policy) -> Iterator[Diagnosis]:
    if settings is None:
        detail = "No broker told them, so a quota plugin or a short quota window would go unnoticed."
        fix = "They take the same permission as reading quotas, and a route to each broker's advertised address."
        yield Diagnosis("broker settings", "warning", detail, fix)
        return
    if settings.quota_plugin:
        yield _plugin(settings.quota_plugin, policy)
    if (window := _window(settings)) != (usual := _window(BrokerSettings())):
        yield Diagnosis("quota window", "ok", f"The brokers measure rates over {window}. Kafka's default is {usual}.")


def _window(settings: BrokerSettings) -> str:
    ends = dict.fromkeys(f"{seconds:g}" for seconds in (settings.shortest_window, settings.longest_window))
    return f"{' to '.join(ends)} s"


def _plugin(plugin: str, policy: Policy) -> Diagnosis:
    decides = f"The plugin {plugin} decides each client's limit"
    if policy.cluster.plugin_honours_quotas:
        return Diagnosis("quota plugin", "ok", f"{decides}. The policy says that it enforces stored quotas.")
    detail = f"{decides}. A stored quota may bind nobody, so the advisor sets none."
    fix = (
        "If it is known to enforce stored quotas, set cluster.plugin_honours_quotas: true. Strimzi's does not.\n"
        "Otherwise the advisor can only advise. Removing a plugin also removes what it guards, such as the disks."
    )
    return Diagnosis("quota plugin", "warning" if policy.mode is Mode.ADVISE else "failed", detail, fix)


def _reading(cluster: KafkaCluster, connection: Connection) -> Diagnosis:
    try:
        return Diagnosis("reading quotas", "ok", f"The cluster has {count(len(cluster.quotas()), 'quota')}.")
    except Denied as denial:
        return Diagnosis(
            "reading quotas", "failed", str(denial), allow(grant_on_cluster(connection, "DescribeConfigs"))
        )


def _writing(cluster: KafkaCluster, connection: Connection, policy: Policy) -> Diagnosis:
    if policy.mode is Mode.ADVISE or policy.cluster.writer == "git":
        why = "mode: advise" if policy.mode is Mode.ADVISE else "writer: git"
        return Diagnosis("writing quotas", "ok", f"Not needed with `{why}`.")
    if reason := cluster.refusal_to_write():
        fix = "No ACL is missing, so add none. The controller's log may say more."
        if reason == DENIED.format("AlterConfigs"):
            fix = allow(grant_on_cluster(connection, "AlterConfigs"))
        return Diagnosis("writing quotas", "failed", f"A write would be refused: {reason}.", fix)
    return Diagnosis("writing quotas", "ok", "The brokers would accept a write. None was made.")


def _topics(topics: Sequence[str], connection: Connection) -> Diagnosis:
    needed: tuple[Operation, ...] = ("Describe", "DescribeConfigs")
    denials = find_denials(connection, "topic", needed)
    seen = f"Watching the replicas of {count(len(topics), 'topic')}."
    if denials.patterns:
        detail = f"{seen} Where the advisor is denied, a lost broker, a recovery or a large message goes unnoticed."
        return Diagnosis("topics", "warning", detail, allow(*grants(connection, needed, "topic", denials.patterns)))
    if not topics and not denials.lists_acls:
        detail = "The advisor sees none, and may not list the ACLs to find those that are closed to it."
        return Diagnosis("topics", "warning", detail, allow(grant_on_cluster(connection, "Describe")))
    return Diagnosis("topics", "ok", seen)


def _own_topic(subject: str, topic: str, is_seen: bool, connection: Connection) -> Diagnosis:
    denied = denied_on_topic(connection, topic)
    create = f"{tool('kafka-topics.sh', connection)} --create --topic {shlex.quote(topic)} --if-not-exists"
    fixes = [] if is_seen else [f"Create it:\n  {create}"]
    found = f"{topic} exists" if is_seen else f"{topic} {'may' if 'Describe' in denied else 'does'} not exist"
    if "Write" in denied:
        found += ", and the advisor may not write to it"
        fixes.append(allow(*grants(connection, ["Write"], "topic", [Pattern(topic)])))
    return Diagnosis(subject, "failed" if fixes else "ok", f"{found}.", "\n".join(fixes))


def allow(*commands: str) -> str:
    return "\n  ".join(["Allow it. This locks nobody out, since what it names is closed already:", *commands])


def grant_on_cluster(connection: Connection, operation: str) -> str:
    return _grant(connection, [operation], "--cluster")


def grants(connection: Connection, operations: Sequence[str], kind: Kind, patterns: Sequence[Pattern]) -> Iterator[str]:
    """One command for the whole names and one for the prefixes."""
    for is_prefix, option in ((False, ""), (True, " --resource-pattern-type prefixed")):
        if names := [f"--{kind} {shlex.quote(each.name)}" for each in patterns if each.is_prefix == is_prefix]:
            yield _grant(connection, operations, " ".join(names) + option)


def _grant(connection: Connection, operations: Sequence[str], resources: str) -> str:
    principal = shlex.quote(f"User:{(connection.login and connection.login.username) or 'PRINCIPAL'}")
    allowed = " ".join(f"--operation {operation}" for operation in operations)
    return f"{tool('kafka-acls.sh', connection)} --add --allow-principal {principal} {allowed} {resources}"


def tool(script: str, connection: Connection) -> str:
    """The start of a command for an administrator, whose settings are not the advisor's."""
    settings = "" if connection.protocol == "PLAINTEXT" else " --command-config admin.properties"
    return f"{script} --bootstrap-server {shlex.quote(connection.addresses[0])}{settings}"
