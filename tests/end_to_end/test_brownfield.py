"""The daemon on a cluster that already has quotas. `benchmarks/brownfield.py` plays it with default timings."""

import pytest

from tests.support.brownfield import LONGEST_MUTE, SET_BY_HAND, Timing, play

pytestmark = [pytest.mark.kafka, pytest.mark.faults]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    return play(tmp_path_factory.mktemp("brownfield"), Timing(window=3, interval=2, scrape=2))


def test_no_message_is_lost(outcome):
    assert {str(client): client.load.errors for client in outcome.clients if client.load.errors} == {}
    assert {str(client): client.unacknowledged for client in outcome.clients if client.unacknowledged} == {}


def test_no_client_is_muted_for_long(outcome):
    mutes = {str(client): client.longest_mute for client in outcome.clients}
    assert 0 < max(mutes.values()) <= LONGEST_MUTE, mutes


def test_every_quota_that_is_said_to_be_in_force_binds(outcome):
    """On a busy machine a client may fall short of its quota, so only the benchmark holds each one to reaching it."""
    assert outcome.unmeasured == set()
    assert [str(measurement) for measurement in outcome.measurements if measurement.exceeds] == []
    assert any(measurement.binds for measurement in outcome.measurements)
    assert {claim.entry for claim in outcome.claims} == {
        *("checkout", "search", "apps", "billing", "etl"),
        "user=billing,client-id=invoices",
        "user=mobile,client-id=<default>",
        "user=<default>,client-id=backup",
        "user=<default>,client-id=<default>",
        "client-id=dashboard",
        "client-id=<default>",
    }


def test_the_first_wave_leaves_the_shared_principal_to_a_person(outcome):
    wave = {proposal["tenant"]: (proposal["state"], proposal["approvers"]) for proposal in outcome.wave}
    assert wave == {"checkout": ("applied", ["advisor"]), "search": ("applied", ["advisor"]), "apps": ("pending", [])}


def test_a_quota_that_a_client_id_would_override_is_refused(outcome):
    assert outcome.refusal.status == 1
    assert "user=billing,client-id=invoices overrides" in outcome.refusal.err
    assert [proposal for proposal in outcome.proposals if proposal["tenant"] == "billing"] == []


def test_the_cap_outlasts_a_kill_and_an_edit_and_then_ends(outcome):
    assert outcome.killed_at in outcome.steps[:-1]
    assert outcome.steps == sorted(set(outcome.steps), reverse=True)
    assert (outcome.cap["approvers"], outcome.cap["state"]) == (["advisor"], "ended")
    assert [entry["tenant"] for entry in outcome.journal if entry["kind"] == "drift"] == ["etl"]
    assert "Traceback" not in outcome.log


def test_the_brokers_end_as_they_began_but_for_the_edit(outcome):
    assert len(outcome.before) == len(SET_BY_HAND)
    assert outcome.after == outcome.expected != outcome.before
    wave = {proposal["id"] for proposal in outcome.wave}
    assert {proposal["state"] for proposal in outcome.proposals if proposal["id"] in wave} == {"rolled_back"}
