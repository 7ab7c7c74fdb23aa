"""From a proposal in the channel to one decision in the store."""

import pytest

from advisor.changes import decisions
from advisor.domain.clock import DAY, HOUR
from advisor.domain.journal import Happening
from advisor.domain.proposal import State
from tests.support.slack import HANG_UP
from tests.support.slack_desk import ANN, BOB, EVE, NOW, OWNERS, PLATFORM

pytestmark = pytest.mark.slack


@pytest.fixture
def proposal(desk):
    (filed,) = desk.file("etl")
    return filed


@pytest.fixture
def card(desk, proposal):
    (message,) = desk.run()
    return message


def approvals(desk):
    return [entry.actor for entry in desk.store.journal.find(kinds=[State.APPROVED])]


def test_a_real_plan_is_put_as_questions_with_charts(desk, slack):
    desk.load_history()
    desk.plan()
    cap, *others = desk.run()
    assert cap.text.startswith("*Cap `etl`?*\nIn: unlimited → *")
    for part in ("etl fills ingress", "*Protects:* `", "`checkout`", "starved minutes go from", "*Risk:*", OWNERS):
        assert part in cap.text
    assert cap.labels == ["Approve", "Approve for a day", "Reject", "Snooze"]
    assert [message.file[:4] for message in slack.thread(cap)] == [b"\x89PNG"]
    assert len(others) == 2
    assert not any("starved" in message.text for message in others)  # ending it is the cap's doing


def test_the_same_message_follows_a_change_until_it_is_undone(desk, proposal, card):
    assert desk.click(ANN, card.button("Approve")).replies == []
    assert desk.stored(proposal).approvers == ("slack:U0ANN",)
    assert "*Being applied*.\nApproved by <@U0ANN>." in card.text
    for state, shown in {State.APPLIED: "*Applied*", State.VERIFIED: "*Verified*"}.items():
        desk.ledger().move(desk.stored(proposal), state)
        assert desk.run() == [card]
        assert shown in card.text
        assert card.labels == ["Undo"]
    undo = card.button("Undo")
    desk.click(BOB, undo)
    assert "*Rolled back* by <@U0BOB>." in card.text
    assert card.labels == []
    assert "nothing to roll back" in desk.click(BOB, undo).reply().text
    assert [message.text.split("\n")[0] for message in desk.run()[1:]] == [
        ":leftwards_arrow_with_hook: *Rolled back*: `etl` (proposal 1) by <@U0BOB>."
    ]


@pytest.mark.parametrize("state", [State.EXPIRED, State.SUPERSEDED, State.VOIDED])
def test_a_closed_proposal_loses_its_buttons_and_a_stale_one_does_nothing(desk, proposal, card, state):
    stale = card.button("Approve")
    desk.ledger().move(proposal, state, "Too late.")
    desk.run()
    assert f"*{state.capitalize()}*. Too late." in card.text
    assert card.labels == []
    assert desk.click(ANN, stale).reply().text == f"Proposal 1 is already {state}. Too late."


def test_approval_for_a_day_ends_in_a_day(desk, proposal, card):
    desk.click(ANN, card.button("Approve for a day"))
    assert desk.stored(proposal).until == NOW + DAY
    assert "2027-03-04 12:00 UTC" in card.text


def test_a_rejection_asks_why(desk, proposal, card):
    click = desk.click(ANN, card.button("Reject"))
    assert desk.stored(proposal).state is State.PENDING
    desk.submit(click, "Month-end close,\n<!here> knows")
    assert desk.stored(proposal).note == "Month-end close, <!here> knows"
    assert "*Rejected* by <@U0ANN>. Month-end close, &lt;!here&gt; knows" in card.text


def test_the_form_is_checked_again_when_it_is_sent(desk, proposal, card):
    click = desk.click(BOB, card.button("Reject"))
    desk.slack.groups[PLATFORM] = []
    desk.submit(click, "No")
    assert "not one of them" in click.reply().text
    assert desk.stored(proposal).state is State.PENDING


def test_a_snoozed_proposal_gets_one_reminder(desk, card):
    desk.click(ANN, card.button("Snooze"))
    assert "Snoozed until" in card.text
    assert card.labels == ["Approve", "Approve for a day", "Reject"]
    assert desk.run(after=23 * HOUR) == [card]
    desk.restart()
    _, reminder = desk.run(after=HOUR)
    assert reminder.text.startswith("*Reminder: Limit `etl` to silver?*")
    assert len(desk.run(after=2 * DAY)) == 2
    desk.click(ANN, reminder.button("Approve"))
    assert card.labels == reminder.labels == ["Undo"]


def test_there_is_no_reminder_of_what_was_decided_meanwhile(desk, card):
    desk.click(ANN, card.button("Snooze"))
    desk.click(BOB, card.button("Approve"))
    assert desk.run(after=DAY) == [card]


@pytest.mark.parametrize("label", ["Approve", "Approve for a day", "Reject", "Snooze"])
def test_only_approvers_decide(desk, proposal, card, label):
    click = desk.click(EVE, card.button(label))
    assert "not one of them" in click.reply().text
    assert (desk.stored(proposal), click.form) == (proposal, None)


def test_approvers_are_those_of_the_moment(desk, card):
    desk.configure(approvers=[])
    assert "nobody can decide" in desk.click(ANN, card.button("Approve")).reply().text
    desk.configure(approvers=[EVE])
    desk.click(EVE, card.button("Approve"))
    assert approvals(desk) == ["slack:U0EVE"]
    assert "not one of them" in desk.click(ANN, card.button("Undo")).reply().text


@pytest.mark.parametrize("outcome", [HANG_UP, 429, 502, "plan_upgrade_required"])
def test_a_failed_lookup_refuses(desk, slack, card, outcome):
    slack.fail("usergroups.users.list", outcome)
    assert "could not be looked up" in desk.click(BOB, card.button("Approve")).reply().text
    assert approvals(desk) == []
    desk.click(BOB, card.button("Approve"))
    assert approvals(desk) == ["slack:U0BOB"]


def test_two_approvers_are_two_people(desk):
    desk.configure(two_approvers="cuts")
    (proposal,) = desk.file("etl")
    (card,) = desk.run()
    assert "It needs two approvers." in card.text
    desk.click(ANN, card.button("Approve"))
    assert "Approved by <@U0ANN>; it needs a second approver." in card.text
    assert "<@U0ANN> has already approved it" in desk.click(ANN, card.button("Approve")).reply().text
    assert desk.stored(proposal).state is State.PENDING
    desk.click(BOB, card.button("Approve"))
    assert "Approved by <@U0ANN> and <@U0BOB>." in card.text


def test_clicks_that_race_are_acknowledged_while_the_database_is_busy_and_one_wins(desk, slack, card):
    with desk.store.transaction():
        clicks = [slack.click(user, card.button("Approve")) for user in (ANN, BOB) * 8]  # more than the SDK's pool
        assert all(click.acknowledged for click in clicks)
        assert "1 proposal waiting" in slack.command(EVE, "status").reply().text
        assert approvals(desk) == []
    desk.settle()
    assert len(approvals(desk)) == 1
    assert [reply.text for click in clicks for reply in click.replies] == ["Proposal 1 is already approved."] * 15


def test_a_click_loses_to_the_command_line(desk, slack, proposal, card):
    with desk.store.transaction():
        click = slack.click(ANN, card.button("Approve"))
        decisions.reject(desk.store, proposal.id, "root", NOW, "Not now.")
    desk.settle()
    assert click.reply().text == "Proposal 1 is already rejected. Not now."
    assert "*Rejected* by `root`. Not now." in card.text


def test_a_button_outlives_a_restart(desk, card):
    desk.restart()
    assert desk.run() == [card]
    desk.click(ANN, card.button("Approve"))
    assert approvals(desk) == ["slack:U0ANN"]
    assert card.labels == ["Undo"]


@pytest.mark.parametrize(
    "forged",
    [
        {"value": "1"},
        {"value": "1:000000000000"},
        {"value": "2:000000000000"},
        {"value": "9" * 40},
        {"value": "etl"},
        {"action_id": "apply"},
        {"action_id": "approve_routine"},
    ],
)
def test_a_forged_button_changes_nothing(desk, card, forged):
    assert desk.click(ANN, card.button("Approve") | forged).replies
    assert [entry.kind for entry in desk.store.journal.find()] == [State.PENDING]


def test_a_hold_is_shown_and_not_announced(desk, proposal, card):
    desk.ledger().amend(proposal, Happening.HELD, "Nothing that the card shows.")
    desk.run()
    assert card.edits == 0
    desk.ledger().hold(proposal, "A freeze is on.")
    assert desk.run() == [card]
    assert "A freeze is on." in card.text
