"""What `check` says of Apache Kafka: the connection, the advisor's permissions, and its own topics."""

import shlex
from collections.abc import Iterator
from contextlib import closing

from advisor.checks.metering import diagnose_metering
from advisor.clusters.kafka import KafkaCluster
from advisor.clusters.kafka.connection import Connection
from advisor.clusters.kafka.troubles import Trouble
from advisor.clusters.kafka.wire import Denied
from advisor.domain.clock import Clock
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.units import count
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode


def diagnose(policy: Policy, clock: Clock) -> Iterator[Diagnosis]:
    connection = Connection.read(policy.cluster)
    with closing(KafkaCluster(policy.cluster)) as cluster:
        try:
            yield from _brokers(cluster, connection, policy)
            yield from _reading(cluster, connection, policy)
            yield _writing(cluster, connection, policy)
            yield from _topics(cluster, connection, policy)
        except Trouble as trouble:
            yield Diagnosis("brokers", "failed", trouble.cause, trouble.fix)


def _brokers(cluster: KafkaCluster, connection: Connection, policy: Policy) -> Iterator[Diagnosis]:
    health = cluster.health()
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


def _reading(cluster: KafkaCluster, connection: Connection, policy: Policy) -> Iterator[Diagnosis]:
    try:
        quotas = cluster.quotas()
    except Denied as denial:
        yield Diagnosis("reading quotas", "failed", str(denial), _grant(connection, "DescribeConfigs", "--cluster"))
        return
    yield Diagnosis("reading quotas", "ok", f"The cluster has {count(len(quotas), 'quota')}.")
    if policy.history and policy.history.kind == "prometheus":
        yield from diagnose_metering(quotas, _tool("kafka-configs.sh", connection))


def _writing(cluster: KafkaCluster, connection: Connection, policy: Policy) -> Diagnosis:
    if policy.mode is Mode.ADVISE or policy.cluster.writer == "git":
        why = "mode: advise" if policy.mode is Mode.ADVISE else "writer: git"
        return Diagnosis("writing quotas", "ok", f"Not needed with `{why}`.")
    if reason := cluster.refusal_to_write():
        fix = _grant(connection, "AlterConfigs", "--cluster")
        return Diagnosis("writing quotas", "failed", f"A write would be refused: {reason}.", fix)
    return Diagnosis("writing quotas", "ok", "The brokers would accept a write. None was made.")


def _topics(cluster: KafkaCluster, connection: Connection, policy: Policy) -> Iterator[Diagnosis]:
    topics = cluster.topics()
    if topics:
        yield Diagnosis("topics", "ok", f"Watching the replicas of {count(len(topics), 'topic')}.")
    else:
        detail = "The advisor sees none. If there are some, a lost broker or a recovery would go unnoticed."
        yield Diagnosis("topics", "warning", detail, _grant(connection, "Describe DescribeConfigs", "--topic '*'"))
    own = {"canary topic": policy.cluster.canary_topic, "audit topic": policy.cluster.audit_topic}
    for subject, topic in own.items():
        if topic in topics:
            yield Diagnosis(subject, "ok", f"{topic} exists.")
        elif topic:
            named = f"--topic {shlex.quote(topic)}"
            create = f"Create it:\n  {_tool('kafka-topics.sh', connection)} --create {named}"
            fix = f"{create}\n{_grant(connection, 'Write', named)}"
            yield Diagnosis(subject, "failed", f"{topic} does not exist, or the advisor may not use it.", fix)


def _grant(connection: Connection, operations: str, resource: str) -> str:
    principal = shlex.quote(f"User:{(connection.login and connection.login.username) or 'PRINCIPAL'}")
    allowed = " ".join(f"--operation {operation}" for operation in operations.split())
    command = f"{_tool('kafka-acls.sh', connection)} --add --allow-principal {principal} {allowed} {resource}"
    return f"Allow it:\n  {command}"


def _tool(script: str, connection: Connection) -> str:
    """The start of a command for an administrator, whose settings are not the advisor's."""
    settings = "" if connection.protocol == "PLAINTEXT" else " --command-config admin.properties"
    return f"{script} --bootstrap-server {shlex.quote(connection.addresses[0])}{settings}"
