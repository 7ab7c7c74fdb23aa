"""What is said to be in force binds, through all eight of Kafka's levels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.changes.decisions import Refused, roll_back
from advisor.domain.binding import Binding
from advisor.domain.clock import DAY, HOUR, MINUTE
from advisor.domain.journal import Happening
from advisor.domain.plan import Role
from advisor.domain.platform import BrokerSettings, Health
from advisor.domain.proposal import State
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.tenant import DEFAULT_CLIENT, DEFAULT_PAIR, DEFAULT_TENANT
from advisor.planning.standing import InForce
from tests.support.bench import GOLD, SILVER, Bench, cap, megabytes
from tests.support.mutes import binding_entry, levels

OVERRIDING = ["user=etl,client-id=app", "user=etl,client-id=<default>"]
PLUGIN = "io.strimzi.kafka.quotas.StaticQuotaCallback"


def described(bench, tenant):
    in_force = InForce(bench.store, bench.policy)
    return in_force.binding.describe(tenant, in_force.live(tenant))


@given(st.sets(st.sampled_from(list(levels("etl")))))
def test_a_users_quota_is_allowed_exactly_where_it_would_bind(entries):
    raw = dict.fromkeys(entries, Quota(1e6))
    would_bind = binding_entry(raw | {"etl": Quota(2e6)}, "etl", Resource.INGRESS) == "etl"
    assert (Binding(raw).obstacle("etl", [Resource.INGRESS]) is None) == would_bind
    assert Binding(raw).obstacle("etl", [Resource.EGRESS]) is None
    if (entry := binding_entry(raw, "etl", Resource.INGRESS)) and "client-id" in entry:
        assert entry in Binding(raw).by_client_id("etl", Resource.INGRESS)


@pytest.mark.parametrize("entry", OVERRIDING)
def test_a_cap_that_a_client_ids_entry_would_override_is_refused_by_name(tmp_path, entry):
    bench = Bench(tmp_path, existing={entry: megabytes(500), "etl": megabytes(90)})
    with pytest.raises(Refused, match=f"the producer_byte_rate of {entry} overrides"):
        bench.override("etl", "silver")
    bench.wish("etl", cap("etl", 5))
    bench.send("etl", 400)
    bench.run(5 * MINUTE)
    assert (bench.proposals(), bench.cluster.landed) == ([], [])
    assert (
        f"etl cannot be capped, because the producer_byte_rate of {entry}" in bench.journal(Happening.EPISODE)[0].text
    )
    first, second, _ = described(bench, "etl")
    holds = "90 MB/s in for its other clients" if entry == OVERRIDING[0] else "no quota for the user as a whole"
    assert first == f"In force: {holds}."
    assert second.endswith(f"is held to 500 MB/s in per broker, by the entry {entry}.")


def test_an_entry_that_overrides_ours_later_is_noticed_and_so_is_its_removal(tmp_path):
    bench = Bench(tmp_path, "approve")
    number = bench.grant("etl", "gold")
    bench.settle()
    bench.simulated.write({OVERRIDING[0]: Quota(None, 900e6)})
    bench.run(MINUTE)
    assert bench.state(number) is State.NOT_BINDING
    assert f"the consumer_byte_rate of {OVERRIDING[0]} overrides" in bench.last("etl").note
    bench.simulated.write({OVERRIDING[0]: NO_QUOTA})
    bench.run(MINUTE)
    assert bench.state(number) is State.APPLIED


def test_a_proposal_shows_the_weaker_entries_that_it_takes_the_place_of(tmp_path):
    bench = Bench(tmp_path, "approve", existing={DEFAULT_PAIR: megabytes(20)})
    bench.wish("search", "silver")
    bench.run()
    assert bench.pending("search").displaces == (DEFAULT_PAIR,)


def test_a_tenant_that_runs_above_its_quota_is_noticed(tmp_path):
    bench = Bench(tmp_path, "approve")
    bench.wish("search", "silver", role=Role.JOB)
    bench.run()
    number = bench.approve("search").id
    bench.settle()
    bench.simulated._limits[:] = np.inf  # the brokers store quotas, and enforce none
    bench.send("search", 40)
    bench.run(10 * MINUTE)
    assert bench.state(number) is State.NOT_BINDING
    assert "search ran well above its producer_byte_rate, and was not throttled" in bench.last("search").note
    bench.simulated.write({"search": SILVER})
    bench.run(3 * MINUTE)
    assert bench.state(number) is State.APPLIED


@pytest.mark.parametrize("entry", [OVERRIDING[0], DEFAULT_CLIENT])
def test_only_a_write_that_would_hide_other_users_from_the_metrics_is_refused(tmp_path, entry):
    bench = Bench(tmp_path, "approve", existing={entry: megabytes(500)})
    if entry == OVERRIDING[0]:
        with pytest.raises(Refused, match=r"stop measuring other users.*first give the default user"):
            bench.override("search", "gold")
        bench.simulated.write({DEFAULT_TENANT: Quota(1e12, 1e12)})
        bench.run(MINUTE)
    number = bench.override("search", "gold")
    bench.settle()
    assert bench.state(number) is State.APPLIED


def test_under_a_quota_plugin_no_protection_is_claimed(tmp_path):
    bench = Bench(tmp_path, "approve")
    number = bench.grant("etl", "gold")
    bench.settle()
    bench.simulated.condition = Health(1, settings=BrokerSettings(quota_plugin=PLUGIN))
    bench.run(MINUTE)
    assert bench.state(number) is State.NOT_BINDING
    assert described(bench, "etl")[0] == "In force: no quota."
    with pytest.raises(Refused, match=PLUGIN):
        bench.override("search", "gold")

    cluster = bench.policy.cluster.model_copy(update={"plugin_honours_quotas": True})
    bench.policy = bench.policy.model_copy(update={"cluster": cluster})
    bench.run(MINUTE)
    assert bench.state(number) is State.APPLIED


def test_a_quota_that_one_client_escapes_is_still_raised_for_the_others(tmp_path):
    bench = Bench(tmp_path)
    bench.grant("search", "bronze")
    bench.settle()
    bench.simulated.write({"user=search,client-id=debug": megabytes(50)})
    bench.send("search", 12)
    since = bench.now
    bench.run(HOUR)
    assert bench.simulated.throttled_minutes(since, bench.now)["search"] <= 3
    bench.override("search", "gold")
    bench.run()
    assert bench.raw("search") == GOLD


def test_what_was_sent_under_an_earlier_quota_is_not_held_against_the_present_one(tmp_path):
    bench = Bench(tmp_path, "approve")
    bench.grant("etl", "gold")
    bench.run(HOUR)
    bench.simulated.write({OVERRIDING[0]: megabytes(500)})
    bench.send("etl", 80)
    bench.run(10 * MINUTE)
    bench.simulated.write({OVERRIDING[0]: NO_QUOTA})
    bench.run(MINUTE)
    bench.wish("etl", cap("etl", 12), role=Role.JOB)
    bench.run(2 * MINUTE)
    bench.approve("etl")
    bench.run(HOUR)
    bench.skip(DAY)
    assert bench.journal(Happening.EXCEEDED) == []
    assert described(bench, "etl") == ["In force: 12 MB/s in, 192 MB/s out."]


def test_a_default_that_nobody_enforces_is_noticed_and_can_still_be_raised(tmp_path):
    bench = Bench(tmp_path, "approve")
    number = bench.grant(DEFAULT_TENANT, "bronze")
    bench.settle()
    bench.simulated._limits[:] = np.inf
    bench.run(10 * MINUTE)
    assert bench.state(number) is State.NOT_BINDING
    assert "a tenant that inherits <default> ran well above" in described(bench, "etl")[-1]
    bench.override("etl", "gold")
    bench.run()
    assert bench.raw("etl") == GOLD


def test_a_users_quota_steps_down_to_a_hidden_default_before_it_is_removed(tmp_path):
    """Kafka can hold one last request to that default, and would mute its client for (16 / 2 - 1) windows."""
    existing = {DEFAULT_PAIR: megabytes(20), DEFAULT_TENANT: megabytes(2)}
    bench = Bench(tmp_path, "approve", existing=existing)
    number = bench.grant("search", "silver")
    bench.settle()
    bench.decide(roll_back, number)
    bench.settle()
    assert bench.ingress_writes("search")[-4:] == [16, 6.77, 2.87, None]
    assert bench.simulated.quotas() == existing
