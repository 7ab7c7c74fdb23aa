from datetime import UTC, datetime

import numpy as np
import pytest

from advisor.advice.storms import find_storms
from advisor.domain.history import STEP, Gauge, History, Usage
from advisor.domain.plan import FindingKind
from advisor.domain.quota import Resource


def day(usual, surge=None, steps=12):
    values = np.full((1, 288), usual, np.float32)
    values[0, 100 : 100 + steps] = usual if surge is None else surge
    return Usage.of(values)


def storms(connections=None, authentications=None, ingress=None):
    usage = {Gauge.CONNECTIONS: connections, Gauge.AUTHENTICATIONS: authentications, Resource.INGRESS: ingress}
    usage = {metric: values for metric, values in usage.items() if values}
    return find_storms(History(datetime(2027, 3, 1, tzinfo=UTC), STEP, 288, ("sa-1",), usage, names={"sa-1": "web"}))


def test_a_connection_leak_is_a_storm_that_no_quota_cures():
    (finding,) = storms(connections=day(200, 9_000), ingress=day(1e6))
    assert (finding.kind, finding.principal, finding.minutes) == (FindingKind.STORM, "sa-1", 60)
    assert finding.summary.startswith("web held up to 9,000 connections for 1 hour in all. A byte quota will not cure")


def test_a_client_that_always_reconnects_is_a_storm_though_it_never_surges():
    (finding,) = storms(connections=day(40), authentications=day(120))
    assert ("120 times a second" in finding.summary, finding.minutes) == (True, 1440)


@pytest.mark.parametrize(
    "usage",
    [
        pytest.param({}, id="not measured"),
        pytest.param({"connections": day(np.nan)}, id="unknown"),
        pytest.param({"connections": day(2, 300)}, id="small"),
        pytest.param({"connections": day(30_000), "authentications": day(60)}, id="large and steady"),
        pytest.param({"authentications": day(1, 400, steps=1)}, id="a deployment"),
        pytest.param({"connections": day(0, 4_000), "ingress": day(0, 80e6)}, id="a job with many workers"),
    ],
)
def test_what_is_no_storm(usage):
    assert storms(**usage) == []
