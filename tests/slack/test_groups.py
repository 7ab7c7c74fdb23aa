"""Many things at once make one message."""

import pytest

from advisor.changes import decisions
from advisor.domain.clock import HOUR, MINUTE
from advisor.domain.plan import Replay
from advisor.domain.proposal import ADVISOR, Origin, State
from advisor.slack.groups import routine
from tests.support.slack_desk import ANN, EVE

pytestmark = pytest.mark.slack


def tenants(number, prefix="app"):
    return [f"{prefix}-{index}" for index in range(number)]


def first_run(desk):
    desk.file(*tenants(497))
    desk.file("ledger", needs_person="It is critical.")
    desk.file("bursty", replay=Replay(28, 0, 0, throttled_minutes=5))
    desk.file("etl", victims=("checkout", "search"))
    (message,) = desk.run()
    return message


def automatic(desk, *names, **fields):
    with desk.store.transaction():
        return [decisions.approve(desk.store, p.id, ADVISOR, desk.clock.now()) for p in desk.file(*names, **fields)]


def test_a_first_run_is_one_message_that_leads_with_starvation(desk, slack):
    message = first_run(desk)
    assert message.text.startswith("*500 quota proposals on payments*\n1 would stop starvation.\n*Limit `etl`")
    assert "<!subteam^S0OWNERS>" in message.text
    assert "*495 more* are waiting" in message.text
    assert message.labels == ["Approve", "Reject", "Details"] * 5 + ["Approve 497 routine…"]
    (listing,) = slack.thread(message)
    lines = listing.file.decode().splitlines()
    assert (len(lines), lines[0]) == (500, "500  etl: no quota -> silver (10 MB/s in, 30 MB/s out)")
    assert lines[3].startswith("1 (routine)  app-0")


def test_a_decision_brings_the_next_up_and_can_be_undone(desk):
    message = first_run(desk)
    desk.click(ANN, message.button("Approve"))
    assert [proposal.tenant for proposal in desk.store.proposals.find([State.APPROVED])] == ["etl"]
    assert "499 pending, 1 approved\n*Limit `ledger`" in message.text
    desk.click(ANN, message.button("Undo"))
    assert "499 pending, 1 rolled back" in message.text


def test_approving_in_bulk_is_confirmed_and_covers_only_what_is_routine(desk):
    button = first_run(desk).button("Approve 497 routine…")
    desk.file("latecomer")
    assert "not one of them" in desk.click(EVE, button).reply().text
    question = desk.click(ANN, button).reply()
    assert "Approve 497 routine proposals?" in question.text
    assert not desk.store.proposals.find([State.APPROVED])
    desk.click(ANN, question.button("Approve"), private=True)
    assert [p.tenant for p in desk.store.proposals.find([State.PENDING])] == ["ledger", "bursty", "etl", "latecomer"]
    assert "have all been decided" in desk.click(ANN, button).reply().text


def test_a_cut_that_may_lose_messages_is_never_routine_and_takes_a_second_press(desk):
    warning = "Messages may be lost: 2 MB/s in is under the 12 MB/s that is safe for it."
    (proposal,) = desk.file("etl", tier="bronze", loss_warning=warning, needs_person="It may lose messages.")
    assert routine([proposal], desk.clock.now()) == []
    (card,) = desk.run()
    assert warning in card.text
    question = desk.click(ANN, card.button("Approve")).reply()
    assert warning in question.text
    assert desk.stored(proposal).state is State.PENDING
    desk.click(ANN, question.button("Approve"), private=True)
    assert desk.stored(proposal).state is State.APPROVED


def test_details_go_in_the_thread_once(desk, slack):
    message = first_run(desk)
    desk.click(EVE, message.button("Details"))
    assert "already in this message's thread" in desk.click(ANN, message.button("Details")).reply().text
    _, card = slack.thread(message)
    desk.click(ANN, card.button("Approve for a day"))
    assert card.text.startswith("*Limit `etl` to silver for 1 day*")
    assert "499 pending, 1 approved" in message.text


def test_a_live_cap_is_not_buried_in_a_plan(desk):
    desk.file(*tenants(20))
    desk.file("etl", origin=Origin.EPISODE, lasts=2 * HOUR)
    cap, plan = desk.run()
    assert cap.text.startswith("*Limit `etl` to silver for 2 hours?*")
    assert cap.labels == ["Approve", "Reject", "Snooze"]
    assert plan.text.startswith("*20 quota proposals")


def test_an_automatic_change_is_announced_once_with_undo(desk):
    (proposal,) = automatic(desk, "etl", origin=Origin.EPISODE, lasts=HOUR)
    (card,) = desk.run()
    assert card.body["text"] == "Approved automatically: Limit etl to silver for 1 hour on payments."
    desk.ledger().move(proposal, State.APPLIED)
    desk.restart()
    assert desk.run() == [card]
    assert "*Applied*" in card.text
    assert card.labels == ["Undo"]


def test_a_rollout_under_the_hourly_budget_stays_one_message(desk):
    for hour in range(3):
        automatic(desk, *tenants(10, f"hour{hour}"))
        (message,) = desk.run()
        desk.run(after=61 * MINUTE)
    assert message.text.startswith("*30 automatic quota changes on payments*")
    assert message.labels == ["Undo"] * 5
    desk.run(after=HOUR)
    automatic(desk, "later")
    assert desk.run()[1].text.startswith("*Limit `later`")
