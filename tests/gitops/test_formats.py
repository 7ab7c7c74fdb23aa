import os
import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from advisor.domain.platform import BrokerSettings
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota, Resource
from advisor.domain.tenant import Entity
from advisor.reports.gitops.script import render_script
from advisor.reports.gitops.strimzi import render_strimzi
from advisor.reports.gitops.terraform import render_terraform
from tests.support.gitops import GOLD, SILVER, code, edit, patch, prose

KEY = {"key": {"env": "KEY"}, "secret": {"env": "SECRET"}}
CLOUD = {"kind": "confluent-cloud", "confluent": {"environment": "env-1", "cluster": "lkc-1", "read_key": KEY}}
SHARED = dict.fromkeys(["sa-a", "sa-b", "sa-c"], replace(SILVER, shared_in="cq-1"))
AWKWARD = st.text(
    st.sampled_from("\"'`$%{}()\\#;:*-=, \n\r\t\x1b\x85\u2028é名a0") | st.characters(codec="utf-8"), min_size=1
)


def terraform(*edits, live=None):
    return render_terraform(patch(*edits, live=live, **CLOUD)).text


def principals(text):
    return dict(re.findall(r'resource "\w+" "(.*)" {\n.*\n  principals   = \[(.*)\]', text))


def test_a_terraform_resource():
    assert terraform(edit("sa-a", name="checkout")).endswith("""
# sa-a (checkout)
# It has outgrown silver.
resource "confluent_kafka_client_quota" "sa-a" {
  display_name = "quota-advisor sa-a"
  principals   = ["sa-a"]

  throughput {
    ingress_byte_rate = "50000000"
    egress_byte_rate  = "150000000"
  }
  kafka_cluster {
    id = "lkc-1"
  }
  environment {
    id = "env-1"
  }
}
""")


def test_terraform_takes_a_member_out_of_its_shared_quota_first():
    text = terraform(edit("sa-a"), edit("sa-b", SILVER), live=SHARED)
    assert principals(text) == {"cq-1": '"sa-b", "sa-c"', "sa-a": '"sa-a"'}
    assert re.findall(r'ingress_byte_rate = "(\d+)"', text) == ["10000000", "50000000"]
    assert "depends_on = [confluent_kafka_client_quota.cq-1]" in text


def test_terraform_never_leaves_a_shared_quota_empty():
    text = terraform(*map(edit, SHARED), live=SHARED)
    assert list(principals(text)) == list(SHARED)
    assert "Every member leaves the shared quota cq-1" in text
    assert "depends_on" not in text


def test_terraform_returns_an_undone_member_to_its_shared_quota():
    text = terraform(edit("sa-own", SHARED["sa-a"]), live=SHARED | {"sa-own": GOLD})
    assert principals(text) == {"cq-1": '"sa-a", "sa-b", "sa-c", "sa-own"'}
    assert "Delete the resource of its own quota" in prose(text)


@pytest.mark.parametrize(("live", "egress"), [({}, "1000000000000"), ({"<default>": SILVER}, "30000000")])
def test_terraform_repeats_the_direction_that_is_kept(live, egress):
    text = terraform(edit("sa-a", Quota(5e6), (Resource.INGRESS,)), live=live)
    assert f'egress_byte_rate  = "{egress}"' in text


def test_terraform_says_to_delete_a_quota_that_goes():
    text = terraform(edit("sa-a", NO_QUOTA), live={"sa-a": GOLD})
    assert (code(text), "Delete the resource of its quota." in text) == ("", True)


def test_terraform_asks_for_the_ids_that_the_policy_lacks():
    text = render_terraform(patch(edit("<default>"))).text
    assert principals(text) == {"_default": '"<default>"'}
    assert 'variable "cluster_id"' in text
    assert "id = var.cluster_id" in text


@given(st.lists(AWKWARD, min_size=1, max_size=3, unique=True))
@example(["${file(1)}", "%{if}", "$${a}"])
@example(["a.b", "a,b", "a_b"])
def test_names_stay_text_in_terraform(names):
    text = terraform(*(edit(name, name=name, reason=name) for name in names))
    assert all(line.isprintable() for line in text.split("\n"))
    assert len(code(text).split("\n")) == 14 * len(names)
    assert not re.search(r"[$%]\{", code(text))
    labels, strings = zip(*principals(code(text)).items(), strict=True)
    assert all(re.fullmatch(r"[A-Za-z_][\w-]*", label, re.ASCII) for label in labels)
    assert [yaml.safe_load(string) for string in strings] == names  # HCL's escapes are also YAML's


def strimzi(*edits):
    rendered = render_strimzi(replace(patch(*edits), settings=BrokerSettings()))
    return list(yaml.safe_load_all(rendered.text)), rendered.unfit


def test_strimzi_patches_only_the_keys_that_are_set():
    documents, _ = strimzi(
        edit("<default>", SILVER),
        edit("CN=etl", Quota(5e6, 7e6, 150), (Resource.INGRESS, Resource.REQUEST)),
        edit("1e3", NO_QUOTA, (Resource.EGRESS,)),
    )
    default = {"type": "kafka", "producerByteRate": 10_000_000, "consumerByteRate": 30_000_000}
    assert [(d["kind"], d["metadata"]["name"], d["spec"]) for d in documents] == [
        ("Kafka", "prod", {"kafka": {"quotas": default}}),
        ("KafkaUser", "etl", {"quotas": {"producerByteRate": 5_000_000, "requestPercentage": 150}}),
        ("KafkaUser", "1e3", {"quotas": {"consumerByteRate": None}}),
    ]


def test_what_strimzi_cannot_hold_is_left_out_and_said():
    unfit = [edit("client-id=web"), edit("CN=a,O=Acme"), edit("etl"), edit("CN=etl"), edit("big", Quota(3e9, 1e6))]
    documents, reasons = strimzi(edit("fine"), *unfit)
    assert [document["metadata"]["name"] for document in documents] == ["fine"]
    assert list(reasons) == [each.tenant for each in unfit]


@given(AWKWARD)
@example("x\n---\nkind: Secret")
def test_names_stay_text_in_yaml(name):
    documents, unfit = strimzi(edit("fine", name=name, reason=name), edit(name))
    assert [d["metadata"]["name"] for d in documents] == ["fine", *[name] * (name not in unfit)]


def run_script(text, *arguments):
    """The arguments of each call that it makes."""
    with tempfile.TemporaryDirectory() as folder:
        (shim := Path(folder, "kafka-configs.sh")).write_text("#!/bin/sh\nprintf '%s\\0' \"$@\" END >> calls\n")
        shim.chmod(0o755)
        (calls := Path(folder, "calls")).touch()
        (script := Path(folder, "quotas.sh")).write_bytes(text.encode())
        path = {"PATH": f"{folder}:{os.defpath}"}
        done = subprocess.run(["sh", script, *arguments], cwd=folder, env=path, capture_output=True, check=True)
        assert done.stdout.strip() + done.stderr == b""
        return [call.split("\0") for call in calls.read_bytes().decode().split("\0END\0")[:-1]]


def test_the_script_sets_and_removes_keys_at_every_level():
    edits = edit("user=etl,client-id=<default>", Quota(5e6, None, 12.5), RESOURCES), edit("client-id=web", SILVER)
    text = render_script(patch(*edits, live={edits[0].tenant: GOLD}, kind="kafka", bootstrap="broker:9092")).text
    assert [" ".join(call) for call in run_script(text)] == [
        "--bootstrap-server broker:9092 --alter --entity-type users --entity-name etl --entity-type clients "
        "--entity-default --add-config producer_byte_rate=5000000,request_percentage=12.5 "
        "--delete-config consumer_byte_rate",
        "--bootstrap-server broker:9092 --alter --entity-type clients --entity-name web "
        "--add-config producer_byte_rate=10000000,consumer_byte_rate=30000000",
    ]
    assert run_script(text, "--bootstrap-server", "other:1")[0][:3] == ["--bootstrap-server", "other:1", "--alter"]


@given(AWKWARD)
@example("$(echo a)`echo b`'; echo c #")
@example("two\nlines %s")
def test_names_stay_text_in_the_shell(name):
    rendered = render_script(patch(edit(Entity(name).tenant, name=name, reason=name)))
    names = [call[call.index("--entity-name") + 1] for call in run_script(rendered.text)]
    assert names == ([] if "\0" in name or name.endswith("\n") else [name])
    assert all(line.isprintable() for line in rendered.text.split("\n"))


def test_an_empty_name_is_not_taken_for_the_default():
    rendered = render_script(patch(edit("user=etl,client-id=")))
    assert (run_script(rendered.text), list(rendered.unfit)) == ([], ["user=etl,client-id="])
