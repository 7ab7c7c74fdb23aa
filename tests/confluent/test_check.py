from math import inf

import numpy as np
import pytest

from advisor.checks.confluent import diagnose
from advisor.domain.clock import HOUR, MINUTE
from advisor.domain.history import History, Usage
from advisor.domain.quota import Resource
from tests.support.confluent import NOW

pytestmark = pytest.mark.confluent


def check(cloud, **settings):
    return {line.subject: line for line in diagnose(cloud.policy(**settings), cloud.clock)}


def test_a_sound_set_up_is_described_and_left_alone(cloud):
    cloud.quotas.add(["sa-1", "sa-2"], 1e7, 1e7)
    usage = {Resource.INGRESS: Usage.of(np.ones((1, 60), np.float32))}
    cloud.metrics.show(History(NOW - HOUR, MINUTE, 60, ("sa-1",), usage))
    lines = check(cloud)
    assert {line.state for line in lines.values()} == {"ok"}
    assert lines["capacity"].detail == "120 MB/s in, 360 MB/s out, from 2 CKUs."
    assert lines["quotas"].detail == "1 quota for 2 principals; 1 shared; there is no default."
    assert lines["metrics"].detail == "1 principal in 15 minutes."
    assert cloud.writes == []


@pytest.mark.parametrize(("mode", "state"), [("advise", "warning"), ("auto", "failed")])
def test_a_cluster_type_with_no_quotas(cloud, mode, state):
    cloud.config = {"kind": "Standard"}
    lines = check(cloud, mode=mode)
    assert (lines["cluster"].state, lines["capacity"].state) == (state, "warning")


def test_a_missing_role_is_told_from_a_wrong_key(cloud, monkeypatch):
    cloud.fail("POST", 403, "/query", times=inf)
    monkeypatch.setenv("CONFLUENT_WRITE_SECRET", "mistyped")
    lines = check(cloud)
    assert (lines["quotas"].state, lines["metrics"].state, lines["write key"].state) == ("ok", "failed", "failed")
    assert "MetricsViewer" in lines["metrics"].fix
    assert "must be a Cloud API key" in lines["write key"].detail


def test_the_write_key_is_needed_only_where_the_advisor_writes(cloud, monkeypatch):
    monkeypatch.delenv("CONFLUENT_WRITE_KEY")
    assert "cluster.confluent.write_key.key is not set" in check(cloud)["write key"].detail
    assert "write key" not in check(cloud, mode="advise") | check(cloud, writer="git")
