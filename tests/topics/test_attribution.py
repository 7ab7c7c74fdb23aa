"""Attribution, through the source, with its two readers played by hand."""

from datetime import UTC, datetime, timedelta
from math import nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from advisor.domain.clock import HOUR, ManualClock
from advisor.domain.history import STEP, History, Signal, broker_traffic, unattributed
from advisor.domain.quota import DIRECTIONS
from advisor.sources.topics import TopicsSource
from advisor.sources.topics.evidence import EVERYONE, Access, Grant, Traffic
from advisor.store.database import Store
from tests.support.prometheus import history_policy

IN, OUT = DIRECTIONS
START = datetime(2026, 3, 2, tzinfo=UTC)


class Metrics:
    """Each topic's rates on two brokers, in one step."""

    delay = timedelta(0)

    def __init__(self, ingress=None, egress=None, signals=None):
        self.rates, self.signals = {IN: ingress or {}, OUT: egress or {}}, signals or {}

    def read(self, start, end, step):
        topics = {d: {t: np.float32(r)[:, None] for t, r in rates.items()} for d, rates in self.rates.items()}
        return Traffic(History(start, step, 1, (), {}, self.signals), ("1", "2"), topics)


class Brokers:
    def __init__(self, grants=(), offsets=None):
        self.grants, self.offsets = grants, offsets or {}

    def read(self):
        return Access(self.grants, self.offsets)


def source(metrics, brokers, clock=None, facts=None, **settings):
    guardrails = {"guardrails": {"min_history": "10m"}}
    policy = history_policy("http://127.0.0.1:1", policy=guardrails, kind="topics", **settings)
    return TopicsSource(policy, clock or ManualClock(START), metrics, brokers, facts)


def read(metrics, grants=(), offsets=None, **settings):
    return source(metrics, Brokers(grants, offsets), **settings).read(START, START + STEP, STEP)


def rates(history, direction):
    found = dict(zip(history.tenants, history.usage[direction].mean[:, 0].tolist(), strict=True))
    return found | {None: float(history.signals[unattributed(direction)][0])}


def test_a_single_writer_is_certain_and_has_its_share_of_each_broker():
    grants = [Grant("shop", "write", "orders.", is_prefix=True), Grant("etl", "read", "orders.eu")]
    history = read(Metrics({"orders.eu": [60, 20], "orders.us": [nan, 20], "logs": [7, 0]}), grants)
    assert rates(history, IN) == {"shop": 100, None: 7}
    assert history.inferred == set()
    assert_allclose(history.usage[IN].share, [[0.6]], atol=0.001)
    assert history.usage[IN].throttled is None
    assert history.signals[broker_traffic(IN, "1")] == 67
    assert history.total(IN) == 107


def test_several_writers_are_a_guess_even_while_they_are_idle():
    grants = [Grant("a", "write", "shared"), Grant("b", "write", "shared")]
    assert rates(read(Metrics({"shared": [10, 10]}), grants), IN) == {"a": 10, "b": 10, None: 0}
    assert read(Metrics({"shared": [0, 0]}), grants).inferred == {"a", "b"}


def test_the_narrowest_grant_is_the_guess_and_a_denial_makes_it_certain():
    grants = [Grant("shop", "write", "orders"), Grant("mirror", "write", "", is_prefix=True)]
    metrics = Metrics({"orders": [10, 0], "copies": [5, 0], "__consumer_offsets": [1, 0]})
    history = read(metrics, grants)
    assert rates(history, IN) == {"shop": 10, "mirror": 5, None: 1}
    assert history.inferred == {"shop", "mirror"}
    assert read(metrics, [*grants, Grant("mirror", "write", "ord", is_prefix=True, allows=False)]).inferred == set()


def test_a_topic_that_is_open_to_all_is_never_certain():
    history = read(Metrics({"a": [3, 0]}), [Grant("shop", "write", "a"), Grant(EVERYONE, "write", "a")])
    assert history.inferred == {"shop"}


def test_the_policys_owners_win_over_the_acls():
    owners = {"topics": [{"match": "orders", "reader": "bi"}, {"match": "ord*", "writer": "shop"}]}
    grants = [Grant("a", "write", "orders"), Grant("b", "write", "orders")]
    history = read(Metrics({"orders": [4, 4]}, {"orders": [1, 1]}), grants, owners=owners)
    assert (rates(history, IN), rates(history, OUT)) == ({"shop": 8, "bi": 0, None: 0}, {"shop": 0, "bi": 2, None: 0})
    assert history.inferred == set()


def test_readers_share_by_progress_and_are_certain_once_enough_was_watched():
    grants = [Grant(reader, "read", "orders") for reader in ("web", "etl")] + [Grant("web", "join", "web-", True)]
    clock, brokers = ManualClock(START), Brokers(grants, {"orders": {"web-1": 500, "night": 9000}})
    owners = {"groups": [{"match": "night", "reader": "etl"}]}
    topics = source(Metrics(egress={"orders": [50, 50]}), brokers, clock, owners=owners)

    def after(pause, web, night):
        clock.sleep(pause)
        brokers.offsets = {"orders": {"web-1": web, "night": night}}
        history = topics.read(clock.now() - STEP, clock.now(), STEP)
        return rates(history, OUT), history.inferred

    assert after(0 * STEP, 500, 9000) == ({"web": 50, "etl": 50, None: 0}, {"web", "etl"})
    assert after(STEP, 600, 9300) == ({"web": 25, "etl": 75, None: 0}, {"web", "etl"})
    assert after(STEP, 700, 0) == ({"web": 100, "etl": 0, None: 0}, set())  # a rewind is no progress
    assert after(2 * HOUR, 800, 100)[1] == {"web", "etl"}


def test_a_group_that_nobody_is_known_to_run_is_unattributed():
    grants = [Grant("web", "read", "orders"), Grant("etl", "read", "orders"), Grant("web", "join", "web")]
    history = read(Metrics(egress={"orders": [50, 50]}), grants, {"orders": {"web": 1, "console-7": 1}})
    assert rates(history, OUT) == {"web": 50, None: 50}
    assert history.inferred == {"web", "etl"}  # etl was given nothing, but that group may be its own


@pytest.mark.parametrize(
    ("topic", "rate", "inferred"), [("open", 3e5, {"a"}), ("open", 1e5, set()), ("__x", 9e6, set())]
)
def test_a_busy_topic_that_is_open_to_all_could_hold_anyones_bytes(topic, rate, inferred):
    assert read(Metrics({"a": [1, 1], topic: [rate, rate]}), [Grant("a", "write", "a")]).inferred == inferred


@pytest.fixture
def restarted(tmp_path):
    """Who is inferred in the last step, by a new source on the same database."""
    clock, facts = ManualClock(START), Store.open(tmp_path / "state.db", create=True).facts

    def inferred(metrics, brokers, reads, **settings):
        topics = source(metrics, brokers, clock, facts, **settings)
        for _ in range(reads):
            clock.sleep(STEP)
            history = topics.read(clock.now() - STEP, clock.now(), STEP)
        return history.inferred

    return inferred


def test_a_restart_does_not_begin_the_wait_for_progress_again(restarted):
    grants = [Grant(reader, action, name) for reader in "ab" for action, name in (("read", "t"), ("join", reader))]
    shared = Metrics(egress={"t": [50, 50]}), Brokers(grants, {"t": {"a": 1, "b": 1}})
    assert restarted(*shared, reads=2) == {"a", "b"}
    assert restarted(*shared, reads=2) == set()
    assert restarted(*shared, reads=1) == {"a", "b"}  # only until it has two readings again
    assert restarted(*shared, reads=2) == set()


def test_naming_an_owner_does_not_make_the_stored_guesses_certain(restarted):
    shared = Metrics({"t": [50, 50]}), Brokers([Grant("a", "write", "t"), Grant("b", "write", "t")])
    owners = {"topics": [{"match": "t", "writer": "a"}]}
    assert restarted(*shared, reads=1) == restarted(*shared, reads=1, owners=owners) == {"a", "b"}
    assert restarted(*shared, reads=1, owners=owners) == set()


def test_no_metrics_is_unknown_and_so_is_silence_while_a_broker_is_missing():
    grants = [Grant("a", "write", "a"), Grant("b", "write", "b")]
    assert np.isnan(read(Metrics({"a": [nan, nan]}), grants).total(IN)).all()
    history = read(Metrics({"a": [5, nan], "b": [0, nan]}, signals={Signal.PARTIAL: np.float32([1])}), grants)
    assert_allclose(history.usage[IN].mean, [[5], [nan]])


names = st.sampled_from(["", "a", "ab", "b"])
tenants = st.sampled_from(["x", "y", "z", EVERYONE])
grants = st.builds(Grant, tenants, st.sampled_from(["write", "read", "join"]), names, st.booleans(), st.booleans())
traffic = st.dictionaries(names, st.tuples(st.integers(0, 1000), st.integers(0, 1000)), min_size=1)


@given(traffic, traffic, st.lists(grants), st.dictionaries(names, st.dictionaries(names, st.just(1))))
def test_every_byte_is_counted_exactly_once(ingress, egress, grants, offsets):
    history = read(Metrics(ingress, egress), grants, offsets)
    for direction, topics in ((IN, ingress), (OUT, egress)):
        assert_allclose(history.total(direction), np.sum(list(topics.values())), rtol=1e-5)
