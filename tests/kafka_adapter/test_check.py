import json
import sqlite3
from contextlib import closing

import pytest

from advisor.policy.loading import load_policy
from advisor.store.database import Store
from tests.support.commands import cli
from tests.support.programs import free_ports

TIERS = {"bronze": {"ingress": "2 MB/s", "egress": "6 MB/s"}}


def write_policy(folder, cluster, **more):
    (folder / "policy.yaml").write_text(json.dumps({"cluster": cluster, "tiers": TIERS, **more}))
    return load_policy(folder / "policy.yaml")


def checked():
    result = cli("check", "--format", "json")
    report = json.loads(result.out)
    assert result.status == (0 if report["ok"] else 1)
    return {found["subject"]: found for found in report["checks"]}


def test_a_policy_for_files_passes_and_nothing_is_made(folder):
    write_policy(folder, {"name": "test"})
    result = cli("check")
    assert (result.status, result.out.splitlines()[-1]) == (0, "2 checks: 0 failed, 0 warnings.")
    assert [path.name for path in folder.iterdir()] == ["policy.yaml"]


def test_a_bad_policy_is_bad_input(folder):
    (folder / "policy.yaml").write_text("cluster: {name: test}\ntiers: {a: {ingress: 2, egress: 2 MB/s}}")
    result = cli("check")
    assert result.status == 2
    assert "line 2: tiers.a.ingress: 2 needs a unit" in result.err


def test_each_broken_part_is_reported_without_hiding_the_next(folder):
    broker, prometheus = free_ports(2)
    cluster = {"name": "production", "kind": "kafka", "bootstrap": f"127.0.0.1:{broker}"}
    write_policy(folder, cluster, history={"url": f"http://127.0.0.1:{prometheus}"})
    with closing(Store.open(folder / "quota-advisor.db", create=True)) as store:
        store.belong_to("staging")
    _, database, brokers, history = checked().values()
    assert {database["state"], brokers["state"], history["state"]} == {"failed"}
    assert "holds the cluster staging" in database["detail"]
    assert brokers["detail"].startswith(f"Cannot reach a broker at 127.0.0.1:{broker}")
    assert brokers["fix"].startswith("Check the bootstrap address")
    assert f"127.0.0.1:{prometheus}" in history["detail"]


def test_another_programs_database_is_left_alone(folder):
    write_policy(folder, {"name": "test"})
    with closing(sqlite3.connect(path := folder / "quota-advisor.db")) as other:
        other.execute("CREATE TABLE notes (text)")
    before = path.read_bytes()
    assert checked()["database"]["state"] == "failed"
    assert path.read_bytes() == before


def test_a_store_that_cannot_be_read_comes_with_its_conversion(folder):
    (folder / "ca.jks").write_bytes(b"\xfe\xed\xfe\xed")
    (folder / "client.properties").write_text("security.protocol=SSL\nssl.truststore.location=ca.jks")
    cluster = {"name": "test", "kind": "kafka", "bootstrap": f"127.0.0.1:{free_ports(1)[0]}"}
    write_policy(folder, cluster | {"client_properties": "client.properties"})
    assert "keytool -list -rfc" in checked()["kafka"]["fix"]


@pytest.mark.kafka
def test_the_advisors_own_topics_must_exist(kafka, folder):
    kafka.create_topic("present")
    write_policy(folder, kafka.cluster_section(canary_topic="present", audit_topic="absent"), mode="auto")
    found = checked()
    assert [found[subject]["state"] for subject in ("brokers", "writing quotas", "canary topic")] == ["ok"] * 3
    assert found["audit topic"]["state"] == "failed"
    assert "--create --topic absent" in found["audit topic"]["fix"]
