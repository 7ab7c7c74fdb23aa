from contextlib import closing
from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from advisor.domain.clock import DAY, HOUR, MINUTE, SECOND
from advisor.domain.errors import SourceError
from advisor.domain.history import STEP, Gauge, History, Signal, Usage, unattributed
from advisor.domain.quota import Resource
from advisor.sources.confluent import ConfluentSource, metrics
from tests.support.confluent import DROP, NOW

pytestmark = pytest.mark.confluent

IN, OUT = Resource.INGRESS, Resource.EGRESS
START = NOW - HOUR


def traffic(ingress, start=START, throttled=None, more=None, **fields):
    values = np.array(list(ingress.values()), np.float32)
    usage = {IN: Usage.of(values, None if throttled is None else np.array(throttled, bool))}
    usage |= {metric: Usage.of(np.array(rows, np.float32)) for metric, rows in (more or {}).items()}
    return History(start, MINUTE, values.shape[1], tuple(ingress), usage, **fields)


def crowd(principals):
    return traffic({f"sa-{number:04d}": [number + 1] * 2 for number in range(principals)})


@pytest.fixture
def source(cloud):
    with closing(ConfluentSource(cloud.policy(), cloud.clock)) as source:
        yield source


def test_sums_become_rates_for_each_principal(cloud, source):
    more = {
        OUT: [[3e6, 3e6], [0, 7e6]],
        Gauge.REQUESTS: [[100, 200], [4, 4]],
        Gauge.CONNECTIONS: [[12, 12], [900, 800]],
        Gauge.AUTHENTICATIONS: [[0, 0], [2, 0.5]],
    }
    names, signals = {"pool-AzXR": "Partners", "sa-1": "checkout"}, {Signal.LOAD: np.float32([0.25, 0.875])}
    cloud.metrics.show(traffic({"pool-AzXR": [1e6, 2e6], "sa-1": [5e6, 0]}, more=more, names=names, signals=signals))
    history = source.read(START, START + 2 * MINUTE, MINUTE)
    assert (history.start, history.steps, history.tenants, history.names) == (START, 2, ("pool-AzXR", "sa-1"), names)
    for metric, rows in (more | {IN: [[1e6, 2e6], [5e6, 0]]}).items():
        assert_allclose(history.usage[metric].mean, rows, rtol=1e-6)
    assert_allclose(history.signals[Signal.LOAD], [0.25, 0.875])


def test_a_step_has_the_mean_and_the_peak_of_its_minutes(cloud, source):
    cloud.metrics.show(traffic({"sa-1": [1, 1, 11, 1, 1, 2, 2, 2, 2, 2]}))
    usage = source.read(START, START + 2 * STEP, STEP).usage[IN]
    assert (usage.mean.tolist(), usage.peak.tolist()) == ([[3, 2]], [[11, 2]])


def test_a_step_shorter_than_a_minute_repeats_it(cloud, source):
    cloud.metrics.show(traffic({"sa-1": [1, 2, 3]}))
    history = source.read(START + 30 * SECOND, START + 150 * SECOND, 30 * SECOND)
    assert (history.start, history.usage[IN].mean.tolist()) == (START + 30 * SECOND, [[1, 2, 2, 3]])


def test_a_silent_principal_is_zero_but_a_silent_minute_is_unknown(cloud, source):
    cloud.metrics.show(traffic({"sa-1": [5, 0, 0, 5], "sa-2": [1, 1, 0, 0]}))
    assert_array_equal(source.read(START, START + 4 * MINUTE, MINUTE).usage[IN].mean, [[5, 0, nan, 5], [1, 1, nan, 0]])


def test_an_idle_cluster_gives_every_step_and_no_tenant(source):
    history = source.read(START, START + 3 * STEP, STEP)
    assert (history.steps, history.tenants) == (3, ())


def test_bytes_with_no_principal_count_toward_the_total(cloud, source):
    cloud.metrics.show(traffic({"": [7, 0], "sa-1": [1, 1]}))
    history = source.read(START, START + 2 * MINUTE, MINUTE)
    assert history.tenants == ("sa-1",)
    assert (history.signals[unattributed(IN)].tolist(), history.total(IN).tolist()) == ([7, 0], [8, 1])


def test_minutes_that_may_still_be_revised_are_unknown(cloud, source):
    cloud.metrics.show(traffic({"sa-1": [8] * 60}))
    assert_array_equal(source.read(NOW - 7 * MINUTE, NOW, MINUTE).usage[IN].mean, [[8, 8, *[nan] * 5]])
    cloud.clock.sleep(source.delay)
    assert_array_equal(source.read(NOW - 7 * MINUTE, NOW, MINUTE).usage[IN].mean, [[8] * 7])


def test_a_day_is_read_within_the_interval_cap_and_the_rate_limit(cloud, source):
    cloud.queries_per_minute = 10
    cloud.metrics.show(traffic({"sa-1": np.arange(1, 1441)}, NOW - 2 * DAY))
    assert_allclose(source.read(NOW - 2 * DAY, NOW - DAY, STEP).usage[IN].peak[0], np.arange(5, 1441, 5))
    assert [call.status for call in cloud.calls].count(429) == 2


def test_what_retention_has_dropped_is_unknown_and_not_asked_for(cloud, source):
    start = NOW - source.reach - 2 * STEP
    cloud.metrics.show(traffic({"sa-1": [4] * 25}, start))
    assert_array_equal(source.read(start, start + 5 * STEP, STEP).usage[IN].mean, [[nan, nan, nan, 4, 4]])
    asked = len(cloud.calls)
    assert source.read(NOW - 9 * DAY, NOW - 8 * DAY, STEP).steps == 288
    assert len(cloud.calls) == asked


def test_more_than_a_page_of_principals_and_a_token_that_expires(cloud, source):
    cloud.metrics.show(crowd(2_100))
    cloud.fail("POST", cloud.metrics.tokens.clear, skip=2)
    history = source.read(START, START + 2 * MINUTE, MINUTE)
    assert_allclose(history.usage[IN].mean[:, 0], np.arange(1, 2_101))
    assert [call.status for call in cloud.calls].count(400) == 1


def test_tokens_that_always_expire_give_an_error_and_no_partial_history(cloud, source):
    cloud.metrics.show(crowd(1_001))
    cloud.metrics.token_life = 0 * SECOND
    with pytest.raises(SourceError, match="token has expired"):
        source.read(START, START + 2 * MINUTE, MINUTE)


def test_too_many_principals_are_refused(cloud, source, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_TENANTS", 10)
    cloud.metrics.show(crowd(11))
    with pytest.raises(SourceError, match="more than 10 principals"):
        source.read(START, START + 2 * MINUTE, MINUTE)


THROTTLED = traffic({"sa-1": [5, 5, 5], "sa-2": [1, 1, 1]}, throttled=[[0, 1, 0], [0, 0, 0]])


def test_throttling_by_a_quota_is_told_from_throttling_by_a_full_cluster(cloud, source):
    cloud.metrics.show(replace(THROTTLED, signals={Signal.CLUSTER_THROTTLED: np.float32([0, 0, 1])}))
    history = source.read(START, START + 3 * MINUTE, MINUTE)
    assert history.usage[IN].throttled.tolist() == [[False, True, False], [False] * 3]
    assert not history.usage[OUT].throttled.any()
    assert history.signals[Signal.CLUSTER_THROTTLED].tolist() == [0, 0, 1]


@pytest.mark.parametrize("lacking", ["the metric", "a direction", "a known reason"])
def test_throttling_that_cannot_be_placed_is_left_to_plateaus(cloud, source, lacking):
    if lacking == "the metric":
        del cloud.metrics.labels["client_limit_milliseconds"]
    elif lacking == "a direction":
        cloud.metrics.labels["client_limit_milliseconds"] = ["principal_id", "reason"]
    else:
        cloud.metrics.own_quota = "newly_invented"
    cloud.metrics.show(THROTTLED)
    assert source.read(START, START + 3 * MINUTE, MINUTE).usage[IN].throttled is None


def test_only_metrics_that_the_descriptors_list_are_asked_for(cloud, source):
    cloud.metrics.labels = {name: cloud.metrics.labels[name] for name in ("request_bytes", "response_bytes")}
    cloud.metrics.labels["request_count"] = ["type"]
    cloud.metrics.show(THROTTLED)
    history = source.read(START, START + 3 * MINUTE, MINUTE)
    assert (set(history.usage), set(history.signals)) == ({IN, OUT}, {Signal.PARTIAL})


def test_a_metric_that_is_retired_costs_one_read(cloud, source):
    cloud.metrics.show(THROTTLED)
    source.read(START, START + MINUTE, MINUTE)
    del cloud.metrics.labels["request_count"]
    with pytest.raises(SourceError, match="Unknown metric"):
        source.read(START, START + MINUTE, MINUTE)
    assert Gauge.REQUESTS not in source.read(START, START + MINUTE, MINUTE).usage


@pytest.mark.parametrize("outcome", [DROP, 503, 429])
def test_a_passing_fault_is_retried(cloud, source, outcome):
    cloud.metrics.show(crowd(1))
    cloud.fail("POST", outcome, times=2)
    assert source.read(START, START + 2 * MINUTE, MINUTE).usage[IN].mean.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("outcome", "body", "message"),
    [
        (DROP, None, "No answer from"),
        (403, None, "refused to give response_bytes"),
        (500, None, "answered 500"),
        (200, {"data": [{"points": [{"timestamp": "noon", "value": 1}]}]}, "did not answer as Confluent Cloud does"),
    ],
)
def test_one_failed_metric_fails_the_read(cloud, source, outcome, body, message):
    cloud.metrics.show(crowd(1))
    cloud.fail("POST", outcome, skip=1, times=inf, body=body)
    with pytest.raises(SourceError, match=message):
        source.read(START, START + 2 * MINUTE, MINUTE)
