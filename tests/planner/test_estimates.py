"""An estimated capacity outlives the episodes that showed it, and history can overrule a stated one."""

from dataclasses import replace

import numpy as np
import pytest

from advisor.domain.clock import WEEK
from advisor.domain.plan import Standing
from advisor.domain.quota import Quota, Resource
from advisor.domain.units import MB
from advisor.planning.standing import read_standing
from advisor.store.database import Store
from tests.support.scenes import MONDAY, Scene, plan, policy, with_signals

INGRESS = Resource.INGRESS


@pytest.fixture(scope="module")
def by_latency():
    """Clients suffer from about 70 MB/s, well under the 100 MB/s that the policy states."""
    history = Scene().job("etl", 60).unhindered()
    made = plan(with_signals(history, queue_ms=np.where(history.total(INGRESS) > 70 * MB, 400, 2)))
    assert made.capacity[INGRESS].rate < 75 * MB
    return made


def later(rate):
    return Scene(start=MONDAY + 8 * WEEK).job("etl", rate).unhindered()


def test_a_ceiling_is_remembered_while_the_cap_hides_it():
    running, rules = Scene(ahead=5).job("etl", 250).run(), policy(capacity=False)
    running.history = lambda whole=running.history: replace(whole(), signals={})
    first = running.plan(rules)
    running.follow(first, 5 * WEEK)
    made = running.plan(rules)
    assert not made.episodes
    assert made.capacity[INGRESS].rate == first.capacity[INGRESS].rate
    assert made.advice["etl"].target == first.advice["etl"].target


def test_the_rate_at_which_clients_suffered_is_remembered(by_latency):
    made = plan(later(30), standing=Standing(estimates=by_latency.capacity))
    assert made.capacity[INGRESS].rate == by_latency.capacity[INGRESS].rate
    assert not made.episodes


def test_an_estimate_is_dropped_once_more_is_carried_with_ease(by_latency):
    assert plan(later(60), standing=Standing(estimates=by_latency.capacity)).capacity[INGRESS].rate == 100 * MB


def test_an_estimate_is_dropped_when_the_cluster_is_resized(by_latency):
    standing = Standing(estimates=by_latency.capacity, capacity=Quota(200 * MB))
    assert plan(later(30), policy(capacity=False), standing).capacity[INGRESS].rate == 200 * MB


def test_estimates_come_from_the_stored_plan(by_latency, tmp_path):
    store = Store.open(tmp_path / "state.db", create=True)
    with store.transaction():
        store.plans.save(by_latency)
    assert read_standing(store, policy()).estimates == by_latency.capacity


def test_a_stated_capacity_that_history_contradicts():
    history = Scene().job("etl", 200).history()
    hopeful, timid = (plan(history, policy(cluster={"capacity": {"ingress": f"{rate} MB/s"}})) for rate in (300, 40))
    assert hopeful.capacity[INGRESS].rate == pytest.approx(100 * MB, rel=0.02)
    assert any("far above its stated capacity of 40 MB/s" in note for note in timid.notes)
