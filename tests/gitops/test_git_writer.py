"""`writer: git` from end to end. The test plays the pipeline: it applies the patch that the advisor prints."""

from dataclasses import replace

import pytest
import yaml

from advisor.changes import decisions
from advisor.changes.lock import daemon_lock
from advisor.domain.clock import DAY, HOUR, MINUTE, SystemClock
from advisor.domain.journal import Happening
from advisor.domain.proposal import State
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.policy.loading import load_policy
from tests.support.commands import cli
from tests.support.rig import POLICY, Rig

KEYS = {"producerByteRate": "ingress", "consumerByteRate": "egress", "requestPercentage": "request_percentage"}


class ReadOnly:
    def __init__(self, cluster):
        self.quotas, self.health = cluster.quotas, cluster.health


@pytest.fixture
def rig(folder):
    text = POLICY.format(mode="approve", interval="5m")
    (folder / "policy.yaml").write_text(
        text.replace("name: test", "name: test\n  writer: git\n  patch_format: strimzi")
    )
    rig = Rig(folder, load_policy(folder / "policy.yaml"), brokers=3, cluster=ReadOnly)
    rig.run()
    return rig


def merge(rig, patch):
    for document in yaml.safe_load_all(patch):
        tenant, quotas = document["metadata"]["name"], document["spec"]["quotas"]
        rig.simulated.write({tenant: replace(rig.raw(tenant), **{KEYS[key]: quotas[key] for key in quotas})})


def test_a_patch_lands_is_verified_and_is_undone_by_another(rig):
    assert rig.pending("etl").target.windows == ()
    proposal = rig.approve("etl")
    rig.run(10 * MINUTE)
    assert (rig.store.proposals.get(proposal.id).state, rig.raw("etl")) == (State.APPROVED, NO_QUOTA)

    merge(rig, cli("export", "--approved").out)
    assert rig.raw("etl").ingress == pytest.approx(proposal.target.quota.ingress / 3, rel=1e-3)  # on each of three
    rig.run(5 * MINUTE)
    assert rig.store.proposals.get(proposal.id).state is State.APPLIED
    rig.clock.sleep(DAY + HOUR)
    rig.run()
    assert rig.store.proposals.get(proposal.id).state is State.VERIFIED

    decisions.roll_back(rig.store, proposal.id, "tester", rig.now)
    patch = cli("export", "--approved").out
    assert f"Undoes proposal {proposal.id}" in patch
    merge(rig, patch)
    rig.run(5 * MINUTE)
    assert (rig.store.proposals.get(proposal.id).state, rig.raw("etl")) == (State.ROLLED_BACK, NO_QUOTA)
    assert rig.journal(Happening.DRIFT) == []


def test_a_different_value_is_drift(rig):
    proposal = rig.approve("etl")
    rig.run(5 * MINUTE)
    rig.simulated.write({"etl": Quota(7e6, 7e6)})
    rig.run(5 * MINUTE)
    assert rig.store.proposals.get(proposal.id).state is State.VOIDED
    assert [entry.tenant for entry in rig.journal(Happening.DRIFT)] == ["etl"]


def test_approve_prints_the_patch(rig, monkeypatch):
    monkeypatch.setattr(SystemClock, "now", lambda _: rig.now)
    with daemon_lock(rig.path):
        result = cli("approve", rig.pending("etl").id)
    assert result.out == cli("export", "--approved").out
    assert "for etl is approved" in result.err
    assert 'name: "etl"' in result.out
