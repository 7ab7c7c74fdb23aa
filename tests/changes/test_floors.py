"""No quota that the advisor chooses loses a message."""

import pytest

from advisor.advice.floors import least_ingress
from advisor.changes import drafting
from advisor.domain.clock import MINUTE
from advisor.domain.platform import BrokerSettings, Health
from advisor.domain.proposal import State
from advisor.domain.quota import NO_QUOTA
from advisor.domain.units import MB
from tests.support.bench import Bench, megabytes
from tests.support.rig import policy

CROWDED = {"large": 50, "other": 40, "etl": 1}  # they leave next to nothing for a flood


@pytest.mark.parametrize(
    ("rule", "largest_run", "least"),
    [
        ("", 300 * MB, 3.4),
        ("", 450 * MB, 5),
        ("", 90_000 * MB, 12),
        ("", None, 12),
        ("producer_buffer: 32 MiB", None, 0.38),
        ("delivery_timeout: 30s", 450 * MB, 20),
    ],
)
def test_full_buffers_drain_within_the_delivery_timeout(rule, largest_run, least):
    etl = policy(more=f"tenants: [{{match: etl, {rule}}}]").rule_for("etl", None)
    assert least_ingress(etl, largest_run) == pytest.approx(least * MB)


def test_a_live_cap_stops_at_the_floor(tmp_path):
    bench = Bench(tmp_path, rates=CROWDED)
    bench.send("etl", 60)
    bench.run(6 * MINUTE)
    assert (bench.raw("etl"), bench.last("etl").loss_warning) == (megabytes(12), None)


def test_a_live_cap_that_may_lose_messages_waits_for_a_person(tmp_path):
    bench = Bench(tmp_path, rates=CROWDED, more="tenants: [{match: etl, producer_buffer: 16 GiB}]")
    bench.send("etl", 60)
    bench.run(6 * MINUTE)
    assert bench.raw("etl") == NO_QUOTA
    assert bench.pending("etl").loss_warning.startswith("Messages may be lost")


def test_a_raise_needs_no_warning_however_low_it_stays(tmp_path):
    bench = Bench(tmp_path, "approve", existing={"emails": megabytes(2, 2)})
    assert bench.store.proposals.get(bench.override("emails", "bronze")).loss_warning is None


def test_the_largest_message_passes_within_the_brokers_own_window(tmp_path):
    bench = Bench(tmp_path, "approve")
    number = bench.grant("emails", "bronze")
    bench.settle()
    settings = BrokerSettings(shortest_window=2, longest_window=3)
    bench.simulated.condition = Health(1, largest_message=10 * MB, settings=settings)
    bench.run(MINUTE)
    assert bench.raw("emails").ingress * settings.shortest_window > 10 * MB
    assert bench.state(number) is State.APPLIED


def test_a_waiting_cut_is_void_once_its_floor_has_risen(tmp_path):
    bench = Bench(tmp_path, "approve", more="tenants: [{match: etl, producer_buffer: 256 MiB}]")
    request = drafting.request(bench.store, bench.policy, bench.tier("etl", "bronze"), "ann", bench.now)
    assert request.loss_warning is None
    bench.edit_policy("approve")
    bench.approve("etl")
    bench.settle()
    assert (bench.state(request.id), bench.cluster.landed) == (State.VOIDED, [])
