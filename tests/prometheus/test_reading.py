"""Reading known samples back from a real Prometheus. Each case is a cluster of its own, picked by a label."""

from contextlib import closing
from datetime import UTC, datetime
from itertools import accumulate
from math import nan

import numpy as np
import pytest
from numpy.testing import assert_allclose

from advisor.advice.completion import with_silent_tenants
from advisor.domain.clock import DAY, HOUR, MINUTE, SECOND
from advisor.domain.errors import SourceError
from advisor.domain.history import STEP, Gauge, Signal, broker_traffic, unattributed
from advisor.domain.quota import Quota, Resource
from advisor.sources.known import KnownCluster
from advisor.sources.prometheus import PrometheusSource
from tests.support.prometheus import Prometheus, Series, history_policy

pytestmark = pytest.mark.kafka

IN, OUT, REQUEST = Resource
START = datetime(2026, 3, 2, tzinfo=UTC)
SCRAPE = 30 * SECOND
AWKWARD = 'a"b\\c\n} or vector(1)'
IDLE = "kafka_server_kafkarequesthandlerpool_requesthandleravgidlepercent_count_total"
BEHIND = "kafka_server_replicamanager_underreplicatedpartitions"
# By the half hour. The first level has stood for three hours.
UNDER_REPLICATED = {
    "stuck": [1, 1, 1, 1, 1, 1, 1, 1],
    "sticks": [0, 1, 1, 1, 1, 1, 1, 1],
    "on top": [1, 40, 1, 1, 1, 1, 1, 1],
    "falling": [9, 8, 7, 6, 5, 4, 3, 2],
    "appears": [None, 1, 1, 1, 1, 1, 1, 1],
    "mended": [1, 1, 0, 0, 0, 0, 0, 0],
}


def steps(*levels):
    """Ten scrapes for each five-minute step."""
    return [level for level in levels for _ in range(10)]


def series(case, name, values, broker="b1", start=START, step=SCRAPE, **labels):
    return Series(name, {"case": case, "instance": broker, **labels}, start, step, values)


def quota(case, values, broker="b1", resource="Produce", attribute="byte_rate", **labels):
    return series(case, f"kafka_server_quota_{attribute}", values, broker, resource=resource, **labels)


def idle(case, broker, *fractions):
    return series(case, IDLE, list(accumulate((30e9 * part for part in steps(*fractions)), initial=1e12)), broker)


def exported(name, values, kafka_id="lkc-1", **labels):
    return Series(f"confluent_kafka_server_{name}", {"kafka_id": kafka_id, **labels}, START, MINUTE, values)


def samples():
    yield quota("sums", [100, 300] * 10, "b1", user="etl")  # the two brokers peak in turn
    yield quota("sums", [500, 100] * 10, "b2", user="etl")
    yield quota("sums", [None] * 18 + [1000, 1000], user="late")
    yield quota("sums", steps(10, 10), user="web", clientId="a")
    yield quota("sums", steps(20, 20), user="web", clientId='"b:1"')
    yield quota("sums", steps(7, 7), resource="Fetch", user="web")
    yield quota("sums", steps(30, 30), "b1", "Request", "request_time", user="etl")
    yield quota("sums", steps(50, 50), "b2", "Request", "request_time", user="etl")
    yield quota("sums", [nan] * 13 + [250] + [nan] * 6, attribute="throttle_time", user="etl")
    yield quota("sums", [nan] * 20, attribute="throttle_time", user="web", clientId="a")
    yield quota("sums", steps(900, nan), "b2", "Request", "throttle_time", user="etl")
    yield series("sums", "lag", steps(3, 90), group="web")

    yield quota("names", steps(1), user="CN%3Da%20b%2CO%3Dx")
    yield quota("names", steps(2), user="a%2540b")
    yield quota("names", steps(3), user="%3Cdefault%3E")
    yield quota("names", steps(4), clientId=r'"my \"app\":%31"')
    yield quota("names", steps(5))
    yield quota(AWKWARD, steps(6), user="etl")

    yield quota("gaps", steps(None, 5, 5, None, 5), user="web")
    yield quota("gaps", steps(None, 9, None, None, nan), user="etl")
    yield quota("gaps", steps(None, None, 4, None, 4), resource="Fetch", user="web")
    yield quota("gaps", [8] * 130, user="nightly", start=START - 20 * HOUR)
    yield quota("gaps", steps(8), user="unborn", start=START + HOUR)
    yield quota("mixed", steps(5, 5), user="web")
    yield quota("mixed", steps(9, None), user="etl")
    yield quota("mixed", steps(None, 9), clientId="loader")
    for case, labels in (("switched", {"clientId": "loader"}), ("nameless", {})):
        yield quota(case, steps(5, 5, 5), user="web")
        yield quota(case, steps(9e6, 0, 0), user="etl")
        yield quota(case, steps(None, 9e6, 0), **labels)
    yield quota("unset", steps(9, 0), user="etl")
    yield quota("unset", steps(0, 0), user="web")
    yield quota("unset", steps(0, 0), resource="Fetch", user="web")

    for case, up in (("down", steps(1, 0, 1)), ("removed", steps(1, None, 1))):
        yield series(case, "up", [1] * 14 + [0] + [1] * 15, "b1.x:9404")
        yield series(case, "up", up, "b2.x:9404")
        yield series(case, "up", steps(0, 0, 0), "a-database")
        yield quota(case, steps(5, 5, 5), "b1.x:9404", user="web")
        yield quota(case, steps(5, None, 5), "b2.x:9404", user="web")
        yield quota(case, steps(9, None, 9), "b2.x:9404", user="etl")

    for replica in "ab":
        yield quota("replicas", steps(100, 100 if replica == "b" else None), user="etl", replica=replica)
        yield series("replicas", "up", steps(1, int(replica == "b")), replica=replica)
    yield quota("slow", [60, 120, 180], user="etl", step=2 * MINUTE)

    yield from (idle("load", "b1", 0.9, 0.2), idle("load", "b2", 0.6, 0.7), idle("combined", "b1", 1.9, 1.05))
    queue = "kafka_network_requestmetrics_requestqueuetimems"
    yield series("load", queue, steps(2, 40), request="Produce", quantile="0.99")
    yield series("load", queue, steps(900, 900), request="FetchFollower", quantile="0.99")
    yield series("recovery", BEHIND, steps(0, 3, *[0] * 14))
    for case, levels in UNDER_REPLICATED.items():
        before = [levels[0]] * 6
        yield series(
            case, BEHIND, [level for level in before + levels for _ in range(30)], start=START - 3 * HOUR, step=MINUTE
        )

    yield series("custom", "proxy_kilobytes", steps(2, 4), principal="100%25", node="n1")
    yield series("custom", "proxy_kilobytes", steps(6, 4), principal="100%25", node="n2")
    for number in range(40):
        yield quota("many", [number * 1000 + step for step in range(288)], user=f"u{number:02}", step=STEP)

    etl = {"principal_id": "sa-1", "principal_name": "etl"}
    for replica in "ab":
        yield exported("request_bytes", [6000, None, 24000, None, None], type="Produce", replica=replica, **etl)
    yield exported("request_bytes", [600] * 10, type="Fetch", **etl)
    yield exported("request_bytes", [9e9] * 15, "lkc-2", type="Produce", **etl)
    yield exported("response_bytes", [1200] * 10, type="Fetch", principal_id="pool-2")
    yield exported("request_count", [60] * 10, type="Fetch", **etl)
    yield exported("request_count", [120] * 10, type="Produce", **etl)
    yield exported("cluster_load_percent", [0.4] * 10)
    for values, reason in (([None, 250], "principal_quota_violation"), ([None] * 5 + [90] * 5, "skewed_traffic")):
        cause = {"reason": reason, "violated_limit": "produce_throughput_quota"}
        yield exported("client_limit_milliseconds", values, **cause, **etl)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Its limit of samples is low enough that a day of 40 tenants must be split."""
    flags = ["--query.max-samples=20000"]
    with Prometheus(tmp_path_factory.mktemp("reading"), past=list(samples()), flags=flags) as server:
        yield server


@pytest.fixture
def read(prometheus):
    def read(case, count, step=STEP, start=START, quotas=None, **settings):
        policy = history_policy(prometheus.url, labels={"case": case} if case else {}, **settings)
        with closing(PrometheusSource(policy, KnownCluster(quotas=lambda: quotas))) as source:
            history = source.read(start, start + count * step, step)
        assert (history.start, history.step, history.steps) == (start, step, count)
        return history

    return read


def column(history, metric, field="mean"):
    """Each tenant's values, with None for unknown."""
    rows = getattr(history.usage[metric], field).astype(float).round(3).tolist()
    return {tenant: [None if v != v else v for v in row] for tenant, row in zip(history.tenants, rows, strict=True)}


def test_bytes_are_summed_over_brokers_and_client_ids(read):
    history = read("sums", 2)
    assert column(history, IN) == {"etl": [500, 500], "late": [0, 200], "web": [30, 30]}
    assert column(history, OUT) == {"etl": [0, 0], "late": [0, 0], "web": [7, 7]}
    assert history.signals[broker_traffic(IN, "b1")].tolist() == [230, 430]
    assert history.signals[broker_traffic(IN, "b2")].tolist() == [300, 300]
    assert history.signals[Signal.PARTIAL].tolist() == [0, 0]


def test_the_peak_is_of_the_sum_and_the_share_is_of_the_busiest_broker(read):
    history = read("sums", 2)
    assert column(history, IN, "peak") == {"etl": [600, 600], "late": [0, 1000], "web": [30, 30]}
    assert column(history, IN, "share") == {"etl": [0.6, 0.6], "late": [None, 1], "web": [1, 1]}
    assert column(history, REQUEST)["etl"] == column(history, REQUEST, "peak")["etl"] == [50, 50]


def test_throttling_is_found_among_the_nans(read):
    history = read("sums", 2)
    assert column(history, IN, "throttled") == {"etl": [0, 1], "late": [0, 0], "web": [0, 0]}
    assert column(history, REQUEST, "throttled")["etl"] == [1, 0]
    assert read("names", 1).usage[IN].throttled is None


def test_pairs_are_tenants_on_request(read):
    history = read("sums", 1, tenants="pairs")
    expected = {"user=web,client-id=a": [10], "user=web,client-id=b:1": [20], "etl": [500], "web": [0]}
    assert column(history, IN) == expected
    assert column(history, IN, "peak")["user=web,client-id=b:1"] == [20]


def test_names_are_decoded_exactly_once(read):
    history = read("names", 1)
    expected = {"CN=a b,O=x": [1], "a%40b": [2], "user=%3Cdefault%3E": [3], "client-id=my %22app%22:%2531": [4]}
    assert column(history, IN) == column(history, IN, "peak") == expected
    assert history.signals[unattributed(IN)].tolist() == [5]


def test_a_label_value_stays_text(read):
    assert column(read(AWKWARD, 1), IN) == {"etl": [6]}


def test_silence_is_zero_only_while_the_resource_has_metrics(read):
    history = read("gaps", 5)
    assert column(history, IN) == {
        "web": [None, 5, 5, None, 5],
        "etl": [None, 9, 0, None, None],  # the last reading was not a number
        "nightly": [None, 0, 0, None, 0],  # its metrics expired hours ago
    }
    assert column(history, IN, "peak")["web"] == [None, 5, 5, None, 5]
    assert column(history, OUT)["etl"] == [None, None, 0, None, 0]
    assert REQUEST not in history.usage


def test_a_user_may_be_hidden_behind_a_client_id(read):
    assert column(read("mixed", 2), IN) == {"web": [5, 5], "etl": [9, None], "client-id=loader": [None, 9]}


@pytest.mark.parametrize("case", ["switched", "nameless"])
def test_a_lingering_zero_is_unknown_while_series_with_no_user_carry_traffic(read, case):
    history = with_silent_tenants(read(case, 3), ["etl", "monthly", "client-id=old"])
    ingress = column(history, IN)
    assert ingress["etl"] == column(history, IN, "peak")["etl"] == [9e6, None, 0]
    assert (ingress["monthly"], ingress["client-id=old"], ingress["web"]) == ([0, None, 0], [0, 0, 0], [5, 5, 5])


@pytest.mark.parametrize(
    ("quotas", "last"), [({"web": Quota(egress=1e6)}, None), ({"web": Quota(1e6, 1e6)}, 0), (None, 0)]
)
def test_zeros_are_unknown_once_the_last_quota_of_their_key_is_removed(read, quotas, last):
    history = with_silent_tenants(read("unset", 2, quotas=quotas), ["monthly"])
    assert column(history, IN) == {"etl": [9, last], "web": [0, last], "monthly": [0, last]}
    assert np.isnan(history.total(IN)[1]) == np.isnan(history.signals[broker_traffic(IN, "b1")][1]) == (last is None)
    assert column(history, OUT)["web"] == [0, 0]


def test_a_time_with_no_metrics_has_no_tenants(read):
    history = read("sums", 3, start=START - 30 * DAY)
    assert (history.tenants, history.usage, history.signals) == ((), {}, {})


@pytest.mark.parametrize("case", ["down", "removed"])
def test_a_broker_that_was_not_scraped_makes_the_step_partial(read, case):
    history = read(case, 3)
    assert history.signals[Signal.PARTIAL].tolist() == [0, 1, 0]
    assert column(history, IN) == {"web": [10, 5, 10], "etl": [9, None, 9]}
    assert column(history, IN, "share")["web"] == [0.5, None, 0.5]


def test_replicas_count_once_and_fill_each_others_gaps(read):
    history = read("replicas", 2)
    assert column(history, IN) == column(history, IN, "peak") == {"etl": [100, 100]}
    assert history.signals[Signal.PARTIAL].tolist() == [0, 0]


def test_a_step_between_two_scrapes_takes_the_earlier(read):
    assert column(read("slow", 5, MINUTE), IN) == {"etl": [60, 60, 120, 120, 180]}


def test_load_and_queue_time_are_the_worst_brokers(read):
    signals = read("load", 2).signals
    assert_allclose(signals[Signal.LOAD], [0.4, 0.8], atol=0.001)
    assert signals[Signal.QUEUE_MS].tolist() == [2, 40]


def test_a_saturated_node_that_is_also_a_controller_does_not_look_idle(read):
    assert_allclose(read("combined", 2).signals[Signal.LOAD], [0.1, 0.95], atol=0.001)
    assert_allclose(read("combined", 1, start=START + STEP).signals[Signal.LOAD], [0.95], atol=0.001)


def test_recovery_lasts_an_hour_longer_than_the_under_replication(read):
    assert (read("recovery", 16).signals[Signal.RECOVERING] > 0).tolist() == [False, *[True] * 13, False, False]


@pytest.mark.parametrize("is_custom", [False, True])
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("stuck", "........"),
        ("sticks", ".RRRR..."),
        ("on top", ".RRRRR.."),
        ("falling", ".RRRRRRR"),
        ("appears", ".RRRR..."),
        ("mended", "..RR...."),
    ],
)
def test_a_count_that_stands_for_two_hours_is_stuck_and_no_recovery(read, case, expected, is_custom):
    queries = {"under_replicated": f'{BEHIND}{{case="{case}"}}'} if is_custom else {}
    recovering = read(case, 48, queries=queries).signals[Signal.RECOVERING][2::6] > 0
    assert "".join(".R"[flag] for flag in recovering.tolist()) == expected


def test_custom_queries(read):
    queries = {"ingress": "proxy_kilobytes * 1000", "ingress_throttle": "proxy_kilobytes > 5", "load": "vector(0.3)"}
    history = read("custom", 2, queries=queries, broker_label="node")
    assert column(history, IN) == {"100%25": [8000, 8000]}
    assert column(history, IN, "share") == {"100%25": [0.75, 0.5]}
    assert column(history, IN, "throttled") == {"100%25": [1, 0]}
    assert_allclose(history.signals[Signal.LOAD], [0.3, 0.3])


def test_harm_is_read_for_the_tenants_that_have_a_query(read, caplog):
    rules = [
        {"match": "w*", "harm": {"query": 'lag{group="web"}', "above": 60}},
        {"match": "etl", "harm": {"query": "lag{", "above": 60}},
    ]
    history = read("sums", 2, policy={"tenants": rules})
    assert column(history, Gauge.HARM) == {"web": [3, 90], "etl": [None, None], "late": [None, None]}
    assert "The harm query of etl failed" in caplog.text


def test_a_range_past_the_limit_of_samples_is_split(read):
    usage = read("many", 288).usage[IN]
    expected = np.arange(40)[:, None] * 1000 + np.arange(288)
    assert (usage.mean == expected).all()
    assert (usage.peak == expected).all()


def test_a_range_past_the_limit_of_points_is_split(read):
    history = read("slow", 12_000, MINUTE, START - 11_998 * MINUTE)
    assert column(history, IN)["etl"] == [None] * 11_998 + [60, 60]


def test_too_many_tenants_are_refused(read, monkeypatch):
    monkeypatch.setattr("advisor.sources.prometheus.tenants.MAX_TENANTS", 39)
    with pytest.raises(SourceError, match="name 40 tenants, and the limit is 39"):
        read("many", 288)


def test_a_bad_query_gives_the_servers_reason(read):
    with pytest.raises(SourceError, match=r"refused a query with HTTP 400: .*parse error"):
        read("sums", 1, queries={"egress": "sum("})


def test_confluents_export_holds_counts_for_each_minute(read):
    key = {"key": {"env": "KEY"}, "secret": {"env": "SECRET"}}
    confluent = {"environment": "env-1", "cluster": "lkc-1", "read_key": key}
    history = read(None, 3, cluster={"name": "test", "kind": "confluent-cloud", "confluent": confluent})
    assert column(history, IN) == {"sa-1": [100, 0, None], "pool-2": [0, 0, None]}
    assert column(history, IN, "peak")["sa-1"] == [400, 0, None]
    assert column(history, OUT)["pool-2"] == [20, 20, None]
    assert column(history, Gauge.REQUESTS)["sa-1"] == [3, 3, None]
    assert_allclose(history.signals[Signal.LOAD], [0.4, 0.4, nan])
    assert history.names == {"sa-1": "etl"}
    assert column(history, IN, "throttled") == {"sa-1": [True, False, False], "pool-2": [False] * 3}
    assert not history.usage[OUT].throttled.any()
    assert_allclose(history.signals[Signal.CLUSTER_THROTTLED], [0, 1, nan])
