"""With the real cycle, and then with the real daemon and a real broker."""

import json
import subprocess
from contextlib import closing

import pytest

from advisor.domain.clock import DAY, HOUR
from advisor.domain.journal import Happening
from advisor.domain.proposal import State
from advisor.domain.quota import NO_QUOTA
from advisor.planning.refresh import ChildPlanner
from advisor.slack.service import SlackService
from advisor.store.database import Store
from tests.support.commands import COMMAND
from tests.support.rig import Rig, policy
from tests.support.slack import eventually
from tests.support.slack_desk import ANN, BOB, EVE

pytestmark = pytest.mark.slack


def test_a_cap_is_followed_to_verified_and_a_rejection_does_not_return(folder, slack):
    rig = Rig(folder, policy("approve", f"slack: {slack.section(approvers=[ANN])}"))
    service = SlackService(rig.path, lambda: rig.policy, rig.clock)
    rig.run()
    service.run_once()
    (group,) = slack.channel
    assert group.text.startswith("*4 quota proposals on test*\n1 would stop starvation.\n*Cap `etl`?*")
    slack.click(ANN, group.button("Approve"))
    slack.submit(slack.click(ANN, group.button("Reject", 1)), "Not before the sale.")
    slack.settle()
    rig.run(2 * DAY + HOUR)
    service.run_once()
    service.stop()
    assert rig.raw("etl") != NO_QUOTA
    assert "2 pending, 1 verified, 1 rejected" in group.text
    assert "*Verified*: Cap `etl`" in group.text
    assert [message for message in slack.channel if "Approve" in message.labels] == [group]


def test_clicks_are_answered_all_through_a_full_plan(desk):
    desk.load_history()
    (proposal,) = desk.file("search")
    (card,) = desk.run()
    planner, approve = ChildPlanner(), card.button("Approve")
    with desk.store.transaction():  # as when a plan is being stored; nor can this one end meanwhile
        planner.begin(desk.store, desk.policy, desk.clock.now())
        assert desk.slack.click(ANN, approve).acknowledged
        assert planner.is_busy()
    desk.settle()
    assert desk.stored(proposal).state is State.APPROVED
    eventually(lambda: "already approved" in desk.click(BOB, approve).reply().text and not planner.is_busy(), 120)
    assert "etl" in desk.store.plans.latest().advice


@pytest.mark.kafka
def test_a_click_ends_as_a_quota_on_a_real_broker(folder, slack, kafka):
    def rates():
        return kafka.quotas().get((("user", "reports"),))

    tiers = {"silver": {"ingress": "10 MB/s", "egress": "30 MB/s"}}
    section = json.loads(slack.section(approvers=[ANN, BOB]))
    settings = {"cluster": kafka.cluster_section(), "mode": "approve", "tiers": tiers, "slack": section}
    (folder / "policy.yaml").write_text(json.dumps(settings))
    before = {"producer_byte_rate": 5e6, "consumer_byte_rate": 15e6}  # near enough to be restored in one step
    kafka.set_quota("reports", **before)
    daemon = subprocess.Popen([*COMMAND, "run"])
    try:
        eventually(lambda: "no tenant" not in slack.command(EVE, "request reports silver").reply().text, 90)
        (card,) = eventually(lambda: slack.channel, 90)
        assert "In: 5 MB/s → *10 MB/s*" in card.text
        approve = card.button("Approve")
        for user in (ANN, BOB, ANN):
            slack.click(user, approve)
        eventually(lambda: "*Applied*" in card.text, 90)
        assert rates() == {"producer_byte_rate": 10e6, "consumer_byte_rate": 30e6}
        with closing(Store.open(folder / "quota-advisor.db")) as store:
            assert len(store.journal.find(kinds=[Happening.WRITTEN])) == 1
        question = slack.click(BOB, card.button("Undo")).reply()
        assert "Messages may be lost" in question.text
        slack.click(BOB, question.button("Undo"))
        eventually(lambda: "*Rolled back* by <@U0BOB>" in card.text, 90)
        assert rates() == before
    finally:
        daemon.terminate()
        status = daemon.wait(60)
        kafka.clear_quotas()
    assert status == 0
