"""The adapter, and what the domain believes of precedence and names, against a real broker of each version."""

import logging
from math import inf, nan

import pytest
from confluent_kafka import Producer

from advisor.clusters.kafka import KafkaCluster
from advisor.domain.errors import ClusterError
from advisor.domain.platform import BrokerSettings, Health
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota, Resource, effective, precedence
from advisor.domain.tenant import Default, Entity
from advisor.policy.cluster import ClusterSection
from tests.support.kafka import NEWEST, PASSWORD, RELEASES, Kafka
from tests.support.programs import wait_until

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module", params=RELEASES)
def kafka(request, kafka):
    if request.param == NEWEST:
        yield kafka
    else:
        with Kafka(version=request.param) as older:
            yield older


def write(cluster, quotas):
    assert cluster.write(quotas) == {}
    wait_until(lambda: all(seen.get(t, NO_QUOTA) == quotas[t] for seen in [cluster.quotas()] for t in quotas))


def test_a_write_makes_the_entry_exactly_that(kafka, cluster):
    write(cluster, {"etl": Quota(2e6, 6e6, 150.5)})
    assert kafka.quotas() == {
        (("user", "etl"),): {"producer_byte_rate": 2e6, "consumer_byte_rate": 6e6, "request_percentage": 150.5}
    }
    write(cluster, {"etl": Quota(egress=3e6)})
    write(cluster, {"etl": Quota(egress=3e6)})
    assert kafka.quotas() == {(("user", "etl"),): {"consumer_byte_rate": 3e6}}
    write(cluster, {"etl": NO_QUOTA, "never-had-one": NO_QUOTA})
    assert kafka.quotas() == {}


def test_untouched_keys_keep_what_someone_else_wrote_meanwhile(kafka, cluster):
    kafka.set_quota("etl", producer_byte_rate=9e6, consumer_byte_rate=7e6, request_percentage=50)
    cut = Quota(2e6, 3e6, None, untouched=(Resource.EGRESS, Resource.REQUEST))
    assert cluster.write({"etl": cut, "web": Quota(1e6, untouched=RESOURCES)}) == {}
    wait_until(lambda: cluster.quotas()["etl"].ingress == 2e6)
    assert cluster.quotas() == {"etl": Quota(2e6, 7e6, 50)}


@pytest.mark.parametrize(
    ("tenant", "entity"),
    [
        ("CN=etl,O=Acme", [("user", "CN=etl,O=Acme")]),
        ("etl@acme.example", [("user", "etl@acme.example")]),
        ("zoë 100% *", [("user", "zoë 100% *")]),
        ("<default>", [("user", None)]),
        ("user=%3Cdefault%3E", [("user", "<default>")]),
        ("client-id=<default>", [("client-id", None)]),
        ("user=CN%3Detl%2CO%3DAcme,client-id=a%2Cb", [("client-id", "a,b"), ("user", "CN=etl,O=Acme")]),
        ("user=<default>,client-id=<default>", [("client-id", None), ("user", None)]),
    ],
)
def test_names_reach_the_broker_raw(kafka, cluster, tenant, entity):
    write(cluster, {tenant: Quota(2e6)})
    assert kafka.quotas() == {tuple(entity): {"producer_byte_rate": 2e6}}


@pytest.mark.parametrize("kafka", [NEWEST], indirect=True)
def test_kafkas_own_tool_agrees_and_its_other_quotas_are_left_alone(kafka, cluster):
    alter = ("--alter", "--add-config")
    kafka.config_command(*alter, "controller_mutation_rate=5,consumer_byte_rate=7000000", "--user", "CN=etl,O=Acme")
    kafka.config_command(*alter, "connection_creation_rate=900", "--ip-defaults")
    wait_until(lambda: len(kafka.quotas()) == 2)
    assert cluster.quotas() == {"CN=etl,O=Acme": Quota(egress=7e6)}

    write(cluster, {"CN=etl,O=Acme": Quota(2e6)})
    shown = kafka.config_command("--describe", "--user", "CN=etl,O=Acme")
    assert "producer_byte_rate=2000000.0" in shown
    assert "consumer_byte_rate" not in shown

    write(cluster, {"CN=etl,O=Acme": NO_QUOTA})
    assert cluster.quotas() == {}
    assert kafka.quotas() == {
        (("user", "CN=etl,O=Acme"),): {"controller_mutation_rate": 5},
        (("ip", None),): {"connection_creation_rate": 900},
    }


def test_a_refusal_leaves_that_tenant_as_it_was_and_the_others_written(cluster):
    write(cluster, {"zero": Quota(2e6, 2e6)})
    refused = cluster.write(
        {
            "zero": Quota(5e6, 0),
            "fraction": Quota(1000000.5),
            "nan": Quota(request_percentage=nan),
            "endless": Quota(inf),
            "fine": Quota(3e6),
            "user=fine": Quota(4e6),
        }
    )
    assert refused == {
        "zero": "Quota consumer_byte_rate must be greater than 0",
        "fraction": "producer_byte_rate cannot be a fractional value",
        "nan": "a quota must be a finite number",
        "endless": "a quota must be a finite number",
        "user=fine": "it is another spelling of fine",
    }
    wait_until(lambda: "fine" in cluster.quotas())
    assert cluster.quotas() == {"zero": Quota(2e6, 2e6), "fine": Quota(3e6)}


def test_more_quotas_than_one_request_may_hold(cluster):
    quotas = {f"tenant-{n}": Quota(1e6 + n, 2e6 + n, 10 + n) for n in range(3400)}  # 10,200 records
    write(cluster, quotas)
    assert cluster.quotas() == quotas
    write(cluster, dict.fromkeys(quotas, NO_QUOTA))


def enforced_rate(kafka, user, client, topic):
    """The delay after a first message is its size over the quota, less the ten-second window."""
    delays, size = [], 500_000
    producer = Producer(kafka.config(user) | {"client.id": client, "throttle_cb": delays.append})
    producer.produce(topic, bytes(size))
    assert producer.flush(120) == 0
    wait_until(lambda: producer.poll(0.05) or delays)
    return size / (delays[0].throttle_time + 10)


@pytest.mark.parametrize("strongest", range(8))
def test_the_broker_enforces_the_effective_quota(kafka, cluster, strongest):
    user, client = f"user-{strongest}", f"client-{strongest}"
    tenant = Entity(user, client).tenant
    levels = precedence(tenant)
    assert {Entity.of(level) for level in levels} == {
        Entity(u, c) for u in (user, Default.ANY, None) for c in (client, Default.ANY, None) if u or c
    }
    # The stronger levels set only the other key, so they must not count. No two levels are near in rate.
    rates = (800, 100, 6400, 400, 12800, 200, 3200, 1600)
    write(cluster, {level: Quota(rates[n] if n >= strongest else None, 1e9) for n, level in enumerate(levels)})

    assert effective(cluster.quotas(), tenant).ingress == rates[strongest]
    topic = kafka.create_topic(f"precedence-{strongest}")
    assert enforced_rate(kafka, user, client, topic) == pytest.approx(rates[strongest], rel=0.15)


def test_only_kafka_3_remembers_a_kind_of_quota_that_was_removed(kafka, cluster):
    """Among quotas for users alone, everyone is measured as a user. Among mixed kinds, only as a client id."""
    write(cluster, {"user=etl,client-id=gone": Quota(1e9)})
    write(cluster, {"user=etl,client-id=gone": NO_QUOTA})
    write(cluster, {"etl": Quota(1e9)})
    with kafka.producer("newcomer", kafka.create_topic("remembered"), client="newcomer-app", total=1) as load:
        wait_until(lambda: load.done)
    series = {line.split()[0] for line in kafka.metrics().splitlines() if "newcomer" in line}
    (produced,) = (name for name in series if "byte_rate" in name and "Produce" in name)
    assert ('user="newcomer"' in produced, "newcomer-app" in produced) == {"4.2": (True, False), "3.9": (False, True)}[
        kafka.version
    ]


def test_health_knows_the_cluster_its_settings_and_the_largest_message(kafka, cluster):
    kafka.create_topic("large-messages", config={"max.message.bytes": "25000000"})
    assert cluster.health() == Health(1, largest_message=25e6, cluster_id=kafka.cluster_id, settings=BrokerSettings())
    kafka.admin.delete_topics(["large-messages"])["large-messages"].result()


@pytest.mark.parametrize("user", ["advisor", "scram=user,1"])
def test_a_wrong_password_is_named_and_a_corrected_one_needs_no_restart(kafka, user, caplog):
    caplog.set_level(logging.DEBUG)
    properties = kafka.client_properties(user, password="not-the-password")
    cluster = KafkaCluster(ClusterSection(name="test", kind="kafka", client_properties=properties))
    for call in (cluster.quotas, cluster.health):
        with pytest.raises(ClusterError, match=f"login of {user}: the user name or the password is wrong") as refusal:
            call()
        assert "not-the-password" not in str(refusal.value) + caplog.text

    properties.write_text(kafka.client_properties(user).read_text())
    assert cluster.health().brokers == 1
    assert PASSWORD not in caplog.text
