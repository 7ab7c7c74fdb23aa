"""The slash command."""

from dataclasses import replace

import pytest

from advisor.changes import decisions
from advisor.domain.clock import HOUR
from advisor.domain.proposal import Origin, State
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.store.facts import PAUSE
from tests.support.slack_desk import ANN, EVE, NOW

pytestmark = pytest.mark.slack


def test_explain_gives_the_reasons_and_a_card_to_decide_on(desk):
    desk.load_history()
    assert "No plan covers `etl` yet" in desk.command(EVE, "explain etl").reply().text
    desk.plan()
    reasons, card = desk.command(ANN, "explain `etl`").replies
    assert "*History*\n• Over 14 days" in reasons.text
    result = desk.click(ANN, card.button("Approve"), private=True).reply()
    assert (result.labels, result.body["replace_original"]) == (["Undo"], True)


def test_a_request_becomes_a_proposal_with_its_own_replay(desk):
    desk.load_history()
    answer = desk.command(EVE, "request checkout Silver for 4h").reply(1)
    (proposal,) = desk.store.proposals.find()
    assert (proposal.origin, proposal.target.tier, proposal.lasts) == (Origin.REQUEST, "silver", 4 * HOUR)
    assert proposal.replay.throttled_minutes > 600  # it needs up to 40 MB/s
    assert answer.text.startswith("Proposal 1 is waiting for an approver in <#C0QUOTAS>.")
    (card,) = desk.run()
    assert "Requested by <@U0EVE>." in card.text
    assert "it is throttled for" in card.text
    assert "already asks for that" in desk.command(EVE, "request checkout silver for 4h").reply(0).text


def test_a_tenant_with_no_history_may_ask(desk):
    desk.store.quotas.see("new app", Quota(2e6, 6e6))
    desk.command(EVE, "request new app gold")
    assert "*Raise `new app` to gold?*" in desk.run()[0].text
    assert "*Replay:* none" in desk.run()[0].text


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("", "`/quota status`"),
        ("request etl", "`/quota request TENANT TIER [for 4h]`"),
        ("explain elt1", "There is no tenant elt1"),
        ("explain etl1", "Did you mean etl?"),
        ("request etl platinum", "The tiers are bronze, silver, gold."),
        ("request etl gold for ever", "is not a length of time"),
        ("request etl gold for 0s", "a minute or more"),
        ("pause", "not one of them"),
        ("resume", "not one of them"),
        ("release all", "not one of them"),
    ],
)
def test_a_mistake_gets_one_private_answer(desk, typed, answer):
    desk.store.quotas.see("etl", Quota(2e6))
    (reply,) = desk.command(EVE, typed).replies
    assert answer in reply.text
    assert (desk.run(), desk.store.journal.find()) == ([], [])


def test_pause_and_resume(desk):
    desk.command(ANN, "pause broker upgrade")
    assert desk.store.facts.get(PAUSE).by == "slack:U0ANN"
    assert "Paused by <@U0ANN>" in desk.command(EVE, "status").reply().text
    assert desk.command(ANN, "pause").reply().text == "Already paused, by <@U0ANN>."
    desk.command(ANN, "resume")
    assert [message.body["text"] for message in desk.run()] == ["payments: Paused", "payments: Resumed"]


def in_force(desk, *tenants, **fields):
    for proposal in desk.file(*tenants, **fields):
        approved = decisions.approve(desk.store, proposal.id, "root", NOW)
        desk.ledger().move(replace(approved, original=NO_QUOTA), State.APPLIED)
        desk.store.quotas.see(proposal.tenant, proposal.target.quota)


def undoing(desk):
    return [proposal.tenant for proposal in desk.store.proposals.find([State.UNDOING])]


def test_release_lifts_caps_only_and_asks_before_it_lifts_all(desk):
    in_force(desk, "a", "b", "c", origin=Origin.EPISODE, lasts=HOUR)
    in_force(desk, "checkout", DEFAULT_TENANT)
    assert desk.command(ANN, "release b").reply().text.startswith("Lifting the caps on `b`.")
    assert "no cap on" in desk.command(ANN, "release checkout").reply().text

    question = desk.command(ANN, "release all").reply()
    assert "Lift 2 caps? Tiers and the default quota stay." in question.text
    assert desk.click(ANN, question.button("Cancel"), private=True).reply().text == "Nothing was changed."
    assert "not one of them" in desk.click(EVE, question.button("Lift"), private=True).reply().text
    assert undoing(desk) == ["b"]

    answer = desk.click(ANN, question.button("Lift"), private=True).reply()
    assert answer.text.startswith("Lifting the caps on `a`, `c`.")
    assert undoing(desk) == ["a", "b", "c"]
    assert desk.command(ANN, "release all").reply().text == "The advisor has no cap on any tenant."


def test_a_cap_that_came_after_the_question_is_not_lifted_unseen(desk):
    in_force(desk, "a", origin=Origin.EPISODE, lasts=HOUR)
    question = desk.command(ANN, "release all").reply()
    in_force(desk, "flood", origin=Origin.EPISODE, lasts=HOUR)
    assert "The caps have changed. Lift 2 caps?" in desk.click(ANN, question.button("Lift"), private=True).reply().text
    assert undoing(desk) == []
