import os
import shlex
import subprocess

import pytest

from advisor.domain.quota import RESOURCES, Quota, Resource
from advisor.domain.tenant import Entity
from advisor.reports.gitops.script import render_script
from tests.support.gitops import edit, patch
from tests.support.kafka import Kafka, java
from tests.support.programs import wait_until

pytestmark = pytest.mark.kafka

# Each call starts a JVM, so each name is awkward in many ways at once.
QUOTED = 'CN=Zoë O\'Neil,O="Acme" $(touch pwned) `id`; *\\ %41 #'
OPTION = "--entity-default"
CONTROL = "two\nlines\t%s"


def test_the_script_sets_exactly_these_quotas_on_a_real_broker(folder):
    edits = (
        edit("done", Quota()),  # removes keys that are gone already, as a second run would
        edit(QUOTED, Quota(5e6, 7e6), RESOURCES),
        edit(Entity(OPTION, CONTROL).tenant, Quota(2e6, None, 12.5), RESOURCES),
        edit(Entity("<default>").tenant, Quota(3e6), (Resource.INGRESS,)),
        edit("<default>", Quota(4e6, 4e6)),
    )
    live = {"done": Quota(1e6), edits[2].tenant: Quota(egress=1e6)}
    (folder / "quotas.sh").write_bytes(render_script(patch(*edits, live=live)).text.encode())
    (shim := folder / "kafka-configs.sh").write_text(
        f'#!/bin/sh\nexec {shlex.join(java("kafka.admin.ConfigCommand"))} "$@"\n'
    )
    shim.chmod(0o755)
    expected = {
        (("user", QUOTED),): {"producer_byte_rate": 5e6, "consumer_byte_rate": 7e6},
        (("client-id", CONTROL), ("user", OPTION)): {"producer_byte_rate": 2e6, "request_percentage": 12.5},
        (("user", "<default>"),): {"producer_byte_rate": 3e6, "consumer_byte_rate": 9e6},
        (("user", None),): {"producer_byte_rate": 4e6, "consumer_byte_rate": 4e6},
    }
    with Kafka(rules=None) as kafka:
        kafka.set_quota(OPTION, CONTROL, consumer_byte_rate=1e6)
        kafka.set_quota("<default>", consumer_byte_rate=9e6)
        connection = ["--bootstrap-server", kafka.bootstrap, "--command-config", kafka.client_properties()]
        environment = {"PATH": f"{folder}:{os.defpath}", "LANG": "C"}
        done = subprocess.run(["sh", "quotas.sh", *connection], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        wait_until(lambda: (("user", None),) in kafka.quotas(), "the last quota")
        assert kafka.quotas() == expected
    assert not (folder / "pwned").exists()
