"""The operate commands with no daemon, on the bench's cluster and clock."""

import io
import sys

import pytest

from advisor.changes.lock import daemon_lock
from advisor.cli import audit, carrying_out, decide, status
from advisor.clusters import connect
from advisor.daemon import connections
from advisor.domain.clock import HOUR
from advisor.domain.journal import Happening
from advisor.domain.platform import Health
from advisor.domain.proposal import State
from advisor.domain.quota import NO_QUOTA
from tests.support.bench import BRONZE, GOLD, SILVER, Bench, cap
from tests.support.commands import cli
from tests.support.rig import POLICY


@pytest.fixture
def bench(folder, monkeypatch):
    """Proposal 1 caps etl, and 2 gives search silver."""
    bench = Bench(folder, "approve")
    bench.wish("etl", cap("etl", 5), victims=("checkout",))
    bench.wish("search", "silver")
    bench.run()
    bench.cluster.close = bench.source.close = lambda: None
    (folder / "policy.yaml").write_text(POLICY.format(mode="approve", interval="1m"))
    monkeypatch.setenv("LOGNAME", "ann")
    for module in (connections, connect):
        monkeypatch.setattr(module, "open_cluster", lambda *_: bench.cluster)
    monkeypatch.setattr(connections, "open_source", lambda *_: bench.source)
    for command in (audit, carrying_out, decide, status):
        monkeypatch.setattr(command, "SystemClock", lambda: bench.clock)
    return bench


def test_proposals(bench):
    table = cli("proposals").out.splitlines()
    assert [line.split()[:3] for line in table if "pending" in line] == [
        ["1", "etl", "pending"],
        ["2", "search", "pending"],
    ]
    assert "Who is hurt:    checkout" in cli("proposals", 1).out
    (found,) = cli("proposals", "--tenant", "search", "--format", "json").json
    assert (found["id"], found["state"], found["target"]["tier"]) == (2, "pending", "silver")


def test_approve_sees_a_cut_through_its_steps_and_rollback_undoes_it(bench):
    result = cli("approve", 1)
    assert (result.status, result.out) == (0, "Proposal 1 for etl is applied: 5 MB/s in.\n")
    assert "Cuts go in steps" in result.err
    assert bench.ingress_writes("etl") == [1330, 563, 239, 102, 43.2, 18.3, 7.75, 5]
    assert "is rolled back" in cli("rollback", 1, "--reason", "It is late.").out
    assert bench.raw("etl") == NO_QUOTA
    last = [entry for entry in cli("audit", "--format", "json").json if entry["kind"] == "written"][-1]
    assert (last["actor"], last["text"], last["before"]["ingress"]) == ("ann", "It is late.", 5e6)
    assert "7.75 MB/s in -> 5 MB/s in" in cli("audit", "--proposal", 1).out


def test_rollback_since(bench):
    cli("approve", 2)
    bench.clock.sleep(3 * HOUR)
    cli("approve", "--all")
    assert cli("rollback", "--since", "2h").status == 0
    assert bench.simulated.quotas() == {"search": SILVER}
    assert cli("rollback", "--since", "2h").out == "There was nothing to do.\n"


def test_an_override_says_that_only_a_daemon_ends_it_and_apply_catches_up(bench):
    assert "only a daemon ends it on time" in cli("override", "search", "--tier", "Gold", "--for", "4h").out
    assert bench.raw("search") == GOLD
    bench.clock.sleep(4 * HOUR)
    assert cli("apply").status == 0
    assert bench.raw("search") == NO_QUOTA


def test_beside_a_daemon_a_command_only_records(bench):
    with daemon_lock(bench.path):
        assert "The daemon is carrying it out." in cli("approve", 2).out
        assert cli("status", "--format", "json").json["daemon_running"]
    assert (bench.state(2), bench.cluster.landed) == (State.APPROVED, [])


def test_a_decision_outlives_a_cluster_that_is_down(bench):
    bench.cluster.is_down = True
    result = cli("approve", 2)
    assert (result.status, "The decision is recorded" in result.err) == (1, True)
    bench.cluster.is_down = False
    assert "is applied" in cli("apply").out


def test_a_refused_write_fails_the_command(bench):
    bench.cluster.refuses = {"search"}
    result = cli("approve", 2)
    assert (result.status, "The cluster refused: not allowed" in result.out) == (1, True)


def test_pause_and_resume_show_in_status(bench):
    cli("pause", "--reason", "Migration.")
    shown = cli("status").out
    assert "by ann, 0 seconds ago. Migration." in shown
    assert "2 waiting, 0 under way, 0 in force" in shown
    assert "Already paused, by ann" in cli("pause").err
    cli("resume")
    assert cli("status", "--format", "json").json["paused"] is None


@pytest.fixture
def answer(monkeypatch):
    """Puts a person at a terminal, who types this."""

    def type_in(text):
        keyboard = io.StringIO(f"{text}\n")
        keyboard.isatty = lambda: True
        monkeypatch.setattr(sys, "stdin", keyboard)

    return type_in


def test_a_cut_that_may_lose_messages_says_so_and_asks_first(bench, answer):
    override = ["override", "checkout", "--tier", "bronze", "--for", "1h"]
    answer("n")
    result = cli(*override)
    assert (result.status, bench.proposals("checkout")) == (1, [])
    assert "checkout: Messages may be lost: 4 MB/s in is under the 12 MB/s that is safe for it." in result.err
    answer("y")
    assert "is applied" in cli(*override).out


def test_a_rollback_to_a_quota_that_may_lose_messages_asks_first(bench, answer):
    bench.simulated.write({"emails": BRONZE})
    cli("apply")
    cli("override", "emails", "--tier", "gold", "--for", "1h")
    answer("n")
    result = cli("rollback", bench.last("emails").id)
    assert (result.status, "emails: Messages may be lost" in result.err, bench.raw("emails")) == (1, True, GOLD)


def test_apply_tells_of_an_expiry_that_has_to_wait(bench):
    bench.simulated.write({"emails": BRONZE})
    cli("apply")
    cli("override", "emails", "--tier", "gold", "--for", "1h")
    bench.clock.sleep(HOUR)
    bench.simulated.condition = Health(1, "3 partitions are catching up")
    assert "is being undone" in cli("apply").out


def test_a_script_is_warned_and_not_asked(bench):
    result = cli("override", "checkout", "--tier", "bronze", "--for", "1h")
    assert (result.status, "Messages may be lost" in result.err) == (0, True)


def test_anything_in_bulk_is_listed_and_confirmed(bench, answer):
    for command, state in ((["approve", "--all"], State.APPLIED), (["rollback", "--since", "1h"], State.ROLLED_BACK)):
        journal = bench.journal()
        answer("n")
        result = cli(*command)
        assert (result.status, "2  search: silver" in result.err, bench.journal()) == (1, True, journal)
        assert cli(*command, "--yes").status == 0
        assert (bench.state(1), bench.state(2)) == (state, state)


def test_another_cluster_of_the_same_name_is_refused_until_it_is_adopted(bench):
    bench.simulated.condition = Health(1, cluster_id="first")
    cli("approve", 1, 2)
    cli("override", "checkout", "--tier", "gold", "--for", "1h")
    bench.simulated.condition = Health(1, cluster_id="second")
    bench.simulated.write({"search": NO_QUOTA})
    journal, result = bench.journal(), cli("apply")
    assert (result.status, bench.journal()) == (1, journal)
    assert "belongs to the cluster with the id first, but the policy leads to second" in result.err

    assert "Proposal 2 for search is void" in cli("adopt").out
    bench.clock.sleep(HOUR)
    assert cli("apply").status == 0
    assert bench.simulated.quotas().keys() == {"etl"}
    assert bench.journal(Happening.DRIFT) == []
    assert cli("adopt").out == "The database already belongs to this cluster.\n"


def test_a_user_called_advisor_is_still_a_person(bench, monkeypatch):
    monkeypatch.setenv("LOGNAME", "advisor")
    cli("pause")
    assert "is applied" in cli("approve", 2).out


@pytest.mark.parametrize(
    ("arguments", "exit_status", "message"),
    [
        ("approve", 2, "Name the proposals"),
        ("approve 2 99", 2, "There is no proposal 99"),
        ("rollback 2", 1, "nothing to roll back"),
        ("rollback --since yesterday", 2, "neither a length of time"),
        ("override nobody --tier gold --for 1h", 2, "There is no tenant nobody"),
        ("override search --tier tin --for 1h", 2, "The tiers are bronze, silver, gold"),
        ("override search --tier gold --for 0s", 2, "longer than zero"),
        ("approve 2 --for 0s", 2, "longer than zero"),
        ("resume", 1, "It is not paused"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(bench, arguments, exit_status, message):
    journal, result = bench.journal(), cli(*arguments.split())
    assert (result.status, message in result.err) == (exit_status, True), result.err
    assert bench.journal() == journal
