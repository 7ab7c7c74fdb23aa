from contextlib import closing

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from advisor.advice.readings import Readings
from advisor.daemon.metrics import MOST_TENANTS, Scrape, quota_use
from advisor.domain.binding import Binding
from advisor.domain.clock import HOUR, MINUTE
from advisor.domain.history import History, Usage
from advisor.domain.quota import Quota, Resource
from advisor.store.database import Store
from advisor.store.facts import HEARTBEAT
from tests.support.rig import START, policy


@pytest.fixture
def store(saved):
    with closing(Store.open(saved)) as store:
        yield store


def minute_of(rates, shares=None):
    means = np.array(list(rates.values()), np.float32)[:, None]
    usage = Usage(means, means, None, shares and np.array(shares, np.float16)[:, None])
    return History(START, MINUTE, 1, tuple(rates), {Resource.INGRESS: usage})


def scraped(store, now, readings=None, troubled=(), slack_connected=None):
    """Each value by its name and the values of its labels, apart from the cluster's."""
    text = Scrape(store, policy(), readings, troubled, slack_connected, now).text().decode()
    return {
        (sample.name.removeprefix("quota_advisor_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.labels.pop("kafka_cluster", None) == "test"
    }


def test_the_metrics_tell_how_things_stand(store):
    now = store.facts.get(HEARTBEAT).at + 2 * MINUTE
    expected = {
        ("info", "auto"): 1,
        ("cycle_age_seconds",): 120,
        ("source_lag_seconds",): (now - store.history.extent()[1]).total_seconds(),
        ("plan_age_seconds",): (now - store.plans.made_at()).total_seconds(),
        ("paused",): 1,
        ("slack_connected",): 0,
        ("trouble", "history"): 1,
        ("trouble", "cluster"): 0,
        ("proposals", "verified"): 1,
        ("changes_total", "applied"): 3,
        ("changes_total", "rolled_back"): 1,
        ("changes_total", "failed"): 0,
    }
    values = scraped(store, now, troubled=["history"], slack_connected=False)
    assert {key: values[key] for key in expected} == expected


def test_what_is_unknown_is_absent_and_not_zero(folder):
    with closing(Store.open(folder / "new.db", create=True)) as store:
        names = {name for name, *_ in scraped(store, START)}
    assert "paused" in names
    assert names.isdisjoint({"cycle_age_seconds", "source_lag_seconds", "plan_age_seconds", "slack_connected"})


def test_use_is_measured_on_the_busiest_broker_against_the_quota_that_binds():
    recent = minute_of({"own": 80, "inherits": 5, "unknown": np.nan, "client-id=free": 9}, [0.5, np.nan, 1, 1])
    raw = {"own": Quota(100), "<default>": Quota(20)}
    assert quota_use(recent, Binding(raw)) == {Resource.INGRESS: {"own": 0.4, "inherits": 0.25}}
    overridden = Binding(raw | {"user=own,client-id=loader": Quota(1e9)})
    assert quota_use(recent, overridden) == {Resource.INGRESS: {"inherits": 0.25}}


def test_only_the_highest_tenants_get_a_series_and_only_while_fresh(store):
    odd = 'a"b\\c\nd'
    readings = Readings(minute_of({f"t{rate}": rate for rate in range(1000)} | {odd: 2000}), START)
    store.quotas.see("<default>", Quota(1000))
    values = scraped(store, START, readings)
    ratios = {key[2]: value for key, value in values.items() if key[0] == "tenant_quota_use_ratio"}
    assert (len(ratios), ratios[odd], min(ratios.values())) == (MOST_TENANTS, 2, 0.951)
    assert values["tenants_near_quota", "ingress"] == 101
    assert not [name for name, *_ in scraped(store, START + HOUR, readings) if name.startswith("tenant")]
