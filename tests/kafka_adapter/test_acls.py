"""Every command that `check` prints is run on Kafka's own authorizer, and takes nothing from another client."""

from contextlib import closing

import numpy as np
import pytest
from confluent_kafka import TopicCollection
from confluent_kafka.admin import AdminClient

from advisor.checks.kafka import diagnose
from advisor.checks.topics import _attribution, diagnose_access
from advisor.clusters.kafka import KafkaCluster
from advisor.domain.clock import SystemClock
from advisor.domain.quota import Quota, Resource
from advisor.policy.history import Owners
from advisor.policy.schema import Policy
from advisor.sources.topics.access import KafkaAccess
from advisor.sources.topics.evidence import Access, Traffic
from advisor.sources.topics.ownership import Ownership
from tests.support.kafka import Kafka
from tests.support.programs import wait_until

ADVISOR, OTHER = "CN=etl,O=Acme", "checkout"  # neither is a super user
TOPICS = ["audit", "logs", "orders", "pay.eu"]
GROUPS = ["readers", "shop", "pay.settle"]


def authorizer(allows_everyone):
    # A probe that let the brokers create topics would leave one behind.
    settings = {"allow.everyone.if.no.acl.found": allows_everyone, "auto.create.topics.enable": "true"}
    with Kafka(settings=settings, rules=None) as kafka:
        for topic in TOPICS:
            kafka.create_topic(topic)
        # The first question about a group starts its coordinator, which refuses until it has loaded.
        wait_until(lambda: set(GROUPS) <= {name for name, _ in abilities(kafka, "advisor")}, "the coordinator")
        yield kafka


@pytest.fixture(scope="module")
def open_by_default():
    yield from authorizer("true")


@pytest.fixture(scope="module")
def closed_by_default():
    yield from authorizer("false")


@pytest.fixture
def lenient(open_by_default):
    open_by_default.clear_acls()
    return open_by_default


def policy_for(kafka, **cluster):
    tiers = {"only": {"ingress": "2 MB/s", "egress": "2 MB/s"}}
    return Policy(cluster=kafka.cluster_section(ADVISOR, **cluster), mode="approve", tiers=tiers)


def amiss(policy):
    with closing(KafkaAccess(policy.cluster)) as brokers:
        diagnoses = [*diagnose(policy, SystemClock()), diagnose_access(brokers.read(), policy.cluster)]
    return {found.subject: found for found in diagnoses if found.state != "ok"}


def commands(diagnoses):
    return [line.strip() for found in diagnoses.values() for line in found.fix.splitlines() if line.startswith("  ")]


def abilities(kafka, user):
    """Each operation that the authorizer allows this user, on the cluster and on each topic and group."""
    admin = AdminClient(kafka.config(user))
    asking = {"include_authorized_operations": True, "request_timeout": 60}
    replies = {"the cluster": admin.describe_cluster(**asking)}
    replies |= admin.describe_topics(TopicCollection(TOPICS), **asking)
    replies |= admin.describe_consumer_groups(GROUPS, **asking)
    allowed = {name: reply.result().authorized_operations for name, reply in replies.items() if not reply.exception()}
    return {(name, operation.name) for name, operations in allowed.items() for operation in operations or ()}


def follow(kafka, policy, *rounds):
    """Runs what `check` prints, which must be about these subjects in turn, until it finds nothing."""
    before, quotas, ran = abilities(kafka, OTHER), kafka.quotas(), []
    assert {"the cluster", "orders", "shop"} <= {name for name, _ in before}
    for subjects in rounds:
        found = wait_until(lambda wanted=subjects: set(now := amiss(policy)) == wanted and now, subjects, timeout=30)
        for command in commands(found):
            kafka.run_pasted(command)
            ran.append(command)
    wait_until(lambda: not amiss(policy), "check to pass", timeout=30)
    assert abilities(kafka, OTHER) == before
    assert kafka.quotas() == quotas
    assert not [topic for topic in kafka.admin.list_topics(timeout=60).topics if "probe" in topic]
    return ran


def give_the_other_client_its_own(kafka):
    kafka.allow(OTHER, "DESCRIBE", "BROKER")
    for kind, name in (("TOPIC", "orders"), ("GROUP", "shop")):
        kafka.allow(OTHER, "READ", kind, name)
        kafka.allow(OTHER, "READ", kind, "pay.", "PREFIXED")


@pytest.mark.kafka
def test_an_open_cluster_needs_no_grant_and_a_missing_topic_only_creating(lenient):
    (command,) = follow(lenient, policy_for(lenient, canary_topic="canary", audit_topic="audit"), {"canary topic"})
    assert command.startswith("kafka-topics.sh")
    assert lenient.acls() == []


@pytest.mark.kafka
def test_the_grant_that_check_withholds_would_lock_the_other_client_out(lenient):
    before = abilities(lenient, OTHER)
    lenient.allow(ADVISOR, "DESCRIBE", "TOPIC", "*")
    assert ("logs", "WRITE") in before - abilities(lenient, OTHER)


@pytest.mark.kafka
def test_a_partly_closed_cluster_gets_grants_only_on_what_is_closed(lenient):
    give_the_other_client_its_own(lenient)
    lenient.allow("etl", "READ", "TOPIC", "audit")
    first = {"broker settings", "reading quotas", "writing quotas", "audit topic", "ACLs"}
    ran = follow(lenient, policy_for(lenient, audit_topic="audit"), first, {"topics", "ACLs"})
    assert not [command for command in ran if "*" in command]
    assert set(TOPICS) <= set(KafkaCluster(policy_for(lenient).cluster).topics())


@pytest.mark.kafka
@pytest.mark.parametrize("prefix", ["-", "*"])
def test_a_prefix_that_covers_a_probe_is_not_taken_for_every_name(lenient, prefix):
    lenient.allow(OTHER, "READ", "TOPIC", prefix, "PREFIXED")
    (command,) = commands(amiss(policy_for(lenient)))
    assert command.endswith("--resource-pattern-type prefixed")


@pytest.mark.kafka
def test_a_name_that_the_tool_would_trim_gets_no_grant(lenient):
    lenient.allow(OTHER, "READ", "TOPIC", "logs ")
    assert amiss(policy_for(lenient)) == {}


@pytest.mark.kafka
def test_an_acl_on_every_topic_has_closed_them_all_already(lenient):
    lenient.allow(OTHER, "READ", "TOPIC", "*")
    (command,) = follow(lenient, policy_for(lenient), {"topics"})
    assert command.endswith("--topic '*'")


@pytest.mark.kafka
def test_a_write_that_is_refused_for_another_cause_gets_no_grant(lenient, monkeypatch):
    monkeypatch.setattr("advisor.clusters.kafka.cluster.VERY_LARGE_RATE", 0.5)
    found = amiss(policy_for(lenient))
    assert (list(found), commands(found)) == (["writing quotas"], [])


@pytest.mark.kafka
def test_a_closed_cluster_gets_every_grant_at_once(closed_by_default):
    give_the_other_client_its_own(closed_by_default)
    policy = policy_for(closed_by_default, canary_topic="canary")
    refusal = KafkaCluster(policy.cluster).write({"etl": Quota(2e6)})
    assert refusal == {"etl": "the advisor's principal lacks AlterConfigs on the cluster"}
    subjects = {"broker settings", "reading quotas", "writing quotas", "topics", "canary topic", "ACLs"}
    ran = follow(closed_by_default, policy, subjects)
    assert [command.split()[-2] for command in ran if "*" in command] == ["--topic", "--group"]


def test_an_open_topic_is_settled_in_the_policy_and_not_by_an_acl():
    traffic = Traffic(None, ("1",), {Resource.INGRESS: {"logs": np.float32([[5e6]])}})
    fix = _attribution(Resource.INGRESS, traffic, Ownership(Owners(), Access())).fix
    assert "history.owners" in fix
    assert "Add no ACL" in fix
