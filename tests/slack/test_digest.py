"""The weekly digest arrives once a week."""

import math
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK
from advisor.domain.plan import Plan
from advisor.policy.slack import DigestSection
from advisor.reports.digest import Digest, Section
from advisor.slack import weekly
from tests.support.slack import HANG_UP, Posted
from tests.support.slack_blocks import check_message
from tests.support.slack_desk import NOW

pytestmark = pytest.mark.slack

TO_MONDAY = datetime(2027, 3, 8, 8, tzinfo=UTC) - NOW  # 09:00 in Berlin


@pytest.fixture
def quiet(monkeypatch):
    """Spares the tests of the schedule a plan each."""

    def build(store, policy, now):
        return Digest(f"The week to {now:%d %B}", NOW, NOW, ("A quiet week.", "Room for a year."))

    monkeypatch.setattr(weekly, "_build", build)


@pytest.fixture
def webhook(desk, slack, monkeypatch):
    monkeypatch.setenv("HOOK", f"{slack.url}/webhook/secret")
    desk.configure(channel=None, webhook={"env": "HOOK"})


def test_it_waits_for_history_and_leads_with_what_is_worth_doing(desk):
    assert desk.run(after=TO_MONDAY) == []
    assert desk.service.trouble.startswith("The weekly digest is waiting. There is no history yet.")
    desk.load_history()
    (digest,) = desk.run(after=MINUTE)
    assert "*Worth doing*\n1. Cap etl at " in digest.text
    assert "*Starvation:* The cluster was full 7 times" in digest.text


@pytest.mark.usefixtures("quiet")
def test_it_is_sent_once_a_week_across_restarts_and_a_change_of_day(desk):
    assert desk.run(after=TO_MONDAY - MINUTE) == []
    (digest,) = desk.run(after=MINUTE)
    assert digest.text == "*The week to 08 March*\nA quiet week.\nRoom for a year."
    desk.restart()
    desk.configure(digest={"day": "tue"})
    assert len(desk.run(after=DAY)) == 1
    assert len(desk.run(after=WEEK)) == 2
    assert len(desk.run(after=3 * WEEK + DAY)) == 3  # the daemon was down


@pytest.mark.usefixtures("quiet")
def test_after_an_outage_only_the_latest_is_sent(desk, slack):
    slack.fail("chat.postMessage", 503, times=math.inf)
    desk.run(after=TO_MONDAY)
    desk.run(after=WEEK)
    slack.faults.clear()
    assert [message.text[:22] for message in desk.run(after=HOUR)] == ["*The week to 15 March*"]


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize("planning_works", [True, False])
def test_a_daemon_that_is_back_plans_first_but_not_for_ever(desk, planning_works):
    old = Plan(NOW, NOW - WEEK, NOW, desk.policy.fingerprint)
    desk.store.plans.save(old)
    assert desk.run(after=TO_MONDAY + DAY) == desk.run(after=30 * MINUTE) == []
    if planning_works:
        desk.store.plans.save(replace(old, made_at=desk.clock.now()))
    assert len(desk.run(after=MINUTE if planning_works else 30 * MINUTE)) == 1


@pytest.mark.usefixtures("quiet", "webhook")
@pytest.mark.parametrize(("outcome", "applied"), [(500, False), (429, False), (HANG_UP, True)])
def test_a_webhook_alone_gets_the_digest_once_and_nothing_else(desk, slack, monkeypatch, caplog, outcome, applied):
    monkeypatch.delenv("SLACK_BOT_TOKEN")
    slack.fail("webhook", outcome, applied=applied)
    desk.file("etl")
    for wait in (TO_MONDAY, HOUR, HOUR):
        assert desk.run(after=wait) == []
    assert len(slack.hooked) == 1
    assert (desk.service.connected, desk.service.trouble) == (None, None)
    assert "webhook/secret" not in caplog.text


@pytest.mark.usefixtures("quiet", "webhook")
def test_a_dead_webhook_holds_up_no_proposal(desk, slack):
    desk.configure(webhook={"env": "HOOK"})
    slack.fail("webhook", "no_service", times=math.inf)
    desk.run(after=TO_MONDAY)
    desk.file("etl")
    assert len(desk.run(after=HOUR)) == 1


@pytest.mark.parametrize(
    ("at", "now", "due"),
    [
        ("09:00", "2027-03-28T07:00Z", "2027-03-28T07:00Z"),
        ("09:00", "2027-03-28T06:59Z", "2027-03-21T08:00Z"),
        ("02:30", "2027-03-28T12:00Z", "2027-03-28T01:30Z"),  # the clocks skip it
        ("02:30", "2027-10-31T01:45Z", "2027-10-31T00:30Z"),  # and repeat it
        ("24:00", "2027-03-14T12:00Z", "2027-03-07T23:00Z"),
    ],
)
def test_the_schedule_follows_the_wall_clock(at, now, due):
    found = weekly.last_due(DigestSection(day="sun", at=at), ZoneInfo("Europe/Berlin"), datetime.fromisoformat(now))
    assert found == datetime.fromisoformat(due)


def test_the_largest_digest_fits():
    line = "<!channel> " * 63
    sections = (Section("key", "Forecast accuracy", (line,) * 7, "", None, None),) * 8
    content = weekly.digest_content(Digest(line, NOW, NOW, (line,), (line,) * 5, sections))
    body = {"text": content.text, "blocks": content.blocks}
    check_message(body)
    assert Posted(body).text.count("*Forecast accuracy:*") == 8
