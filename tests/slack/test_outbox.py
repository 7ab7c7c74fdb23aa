"""Whatever Slack does, nothing is lost and nothing is said twice."""

import math
import threading
from contextlib import closing

import pytest

from advisor.changes import decisions
from advisor.domain.clock import HOUR, MINUTE, SECOND
from advisor.domain.journal import Happening
from advisor.domain.proposal import State
from advisor.slack.api import SlackApi
from tests.support.slack import HANG_UP, TOKENS, eventually
from tests.support.slack_desk import ANN, Desk

pytestmark = pytest.mark.slack


@pytest.mark.parametrize(
    ("outcome", "applied"),
    [(HANG_UP, True), (HANG_UP, False), (502, True), (502, False), ("fatal_error", True), ("not_in_channel", False)],
)
def test_a_failed_post_ends_as_exactly_one_message(desk, slack, outcome, applied):
    slack.fail("chat.postMessage", outcome, applied=applied)
    desk.file("etl")
    desk.run()
    assert desk.service.trouble.startswith("Slack ")
    desk.restart()
    (card,) = desk.run()
    assert desk.service.trouble is None
    desk.click(ANN, card.button("Approve"))
    assert card.labels == ["Undo"]


def test_a_lost_reply_is_found_behind_later_chatter(desk, slack):
    slack.fail("chat.postMessage", HANG_UP, applied=True)
    desk.file("etl")
    desk.run()
    for _ in range(10):
        slack.add({"text": "Lunch?"})
    for outcome in (503, "invalid_auth"):
        slack.fail("conversations.history", outcome)
        desk.run(after=MINUTE)
    assert len(desk.run(after=MINUTE)) == 11
    assert desk.service.trouble is None


def test_without_the_history_scope_a_doubtful_post_is_not_lost(desk, slack):
    slack.scopes.remove("channels:history")
    slack.fail("chat.postMessage", HANG_UP)
    desk.file("etl")
    desk.run()
    assert len(desk.run(after=MINUTE)) == 1


def test_a_kill_just_after_posting_does_not_post_again(desk, monkeypatch):
    def post_and_die(*arguments, post=SlackApi.post):
        post(*arguments)
        raise SystemExit

    desk.ledger().note(Happening.EPISODE, "etl fills ingress.")
    with monkeypatch.context() as patch:
        patch.setattr(SlackApi, "post", post_and_die)
        with pytest.raises(SystemExit):
            desk.run()
    desk.restart()
    assert len(desk.run()) == 1


def test_a_rate_limit_is_waited_out(desk, slack):
    slack.fail("chat.postMessage", 429)
    desk.file("a", "b")
    desk.run()
    assert desk.run(after=44 * SECOND) == []
    assert slack.calls.count("chat.postMessage") == 1
    assert [message.text[:10] for message in desk.run(after=SECOND)] == ["*Limit `a`", "*Limit `b`"]


def test_a_long_outage_ends_in_a_few_current_messages(desk, slack):
    slack.fail("*", 503, times=math.inf)
    (decided,) = desk.file("decided")
    for hour in range(30):
        desk.run(after=HOUR)
        desk.file(f"app-{hour}")
        desk.ledger().note(Happening.DRIFT, "Someone else changed the quota.", f"app-{hour}")
    decisions.reject(desk.store, decided.id, "root", desk.clock.now(), "")
    slack.faults.clear()
    news, group = desk.run(after=HOUR)
    assert "`app-29`" in news.text
    assert "Drift: 27 more." in news.text
    assert group.text.startswith("*30 quota proposals")


def test_an_old_database_posts_only_what_is_pending(folder, slack, clock):
    with closing(Desk(folder, slack, clock)) as desk:
        old, _ = desk.file("old", "waiting")
        desk.ledger().move(old, State.ROLLED_BACK)
        desk.ledger().note(Happening.EPISODE, "Long ago.")
        assert [message.body["text"] for message in desk.run()] == ["Limit waiting to silver on payments?"]


@pytest.mark.parametrize(
    ("kind", "shown"),
    [
        (Happening.DRIFT, "*Drift*. So it is."),
        (Happening.NO_HELP, "*A change did not help*. So it is."),
        (Happening.PAUSED, "*Paused*. So it is."),
        (Happening.RESUMED, "*Resumed*. So it is."),
        (Happening.EPISODE, ":rotating_light: So it is."),
        (Happening.EPISODE_OVER, ":large_green_circle: So it is."),
        (Happening.RIVAL, ":warning: So it is."),
        (Happening.RECOVERY, ":adhesive_bandage: So it is."),
        (Happening.POLICY_REFUSED, ":warning: So it is."),
    ],
)
def test_news_is_announced_once(desk, kind, shown):
    desk.ledger().note(kind, "So it is.")
    desk.run()
    (message,) = desk.run(after=HOUR)
    assert shown in message.text


def test_a_service_that_replaces_one_in_mid_post_does_not_post_again(desk, slack, monkeypatch):
    under_way, may_finish = threading.Event(), threading.Event()

    def slow_post(*arguments, post=SlackApi.post):
        under_way.set()
        may_finish.wait(30)
        return post(*arguments)

    monkeypatch.setattr(SlackApi, "post", slow_post)
    desk.file("etl")
    desk.service.start()
    assert under_way.wait(30)
    desk.restart()
    threading.Timer(0.3, may_finish.set).start()
    assert len(desk.run()) == 1
    assert slack.calls.count("chat.postMessage") == 1


def test_routine_entries_are_not_announced(desk):
    for kind in (Happening.INTENT, Happening.WRITTEN, Happening.RESCALED, Happening.POLICY):
        desk.ledger().note(kind, "All in order.")
    assert desk.run() == []


def test_a_deleted_question_is_asked_again(desk, slack):
    (proposal,) = desk.file("etl")
    desk.run()
    slack.posted.clear()
    desk.ledger().hold(proposal, "A freeze is on.")
    desk.run()
    assert desk.run()[0].labels[0] == "Approve"


def test_refused_blocks_fall_back_to_text(desk, slack):
    slack.fail("chat.postMessage", "invalid_blocks")
    desk.file("etl")
    (message,) = desk.run()
    assert message.body["text"].startswith("Limit etl to silver on payments?\nSlack refused")


def test_a_chart_that_cannot_be_uploaded_holds_up_nothing(desk, slack):
    desk.load_history()
    slack.fail("upload", 503, times=math.inf)
    desk.file("etl")
    (card,) = desk.run()
    desk.click(ANN, card.button("Approve"))
    assert (card.labels, slack.thread(card)) == (["Undo"], [])
    slack.faults.clear()
    slack.fail("files.completeUploadExternal", HANG_UP, applied=True)
    for _ in range(3):
        desk.run(after=5 * MINUTE)
    assert len(slack.thread(card)) == 1


def test_with_git_an_approval_shows_its_patch(desk, slack):
    desk.configure(writer="git")
    desk.file("etl")
    (card,) = desk.run()
    desk.click(ANN, card.button("Approve"))
    assert "Waiting for the patch to land" in card.text
    (patch,) = slack.thread(card)
    assert b"producer_byte_rate=10000000" in patch.file


def test_on_its_own_threads_it_outlasts_a_bad_start_and_lost_sockets(folder, slack, clock):
    slack.fail("apps.connections.open", 503)
    with closing(Desk(folder, slack, clock)) as desk:
        desk.service.start()
        assert eventually(lambda: desk.service.trouble) == "Slack is unavailable: HTTP 503."
        desk.file("etl")
        (card,) = eventually(lambda: slack.channel)
        (first,) = eventually(lambda: slack.sockets)
        first.send({"type": "disconnect", "reason": "refresh_requested"})
        eventually(lambda: slack.sockets and first not in slack.sockets)
        slack.cut_sockets()
        slack.click(ANN, card.button("Approve"))
        eventually(lambda: card.labels == ["Undo"])
        assert (desk.service.connected, desk.service.trouble) == (True, None)


def test_secrets_reach_no_log_message_or_database(desk, slack, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    slack.fail("chat.postMessage", 502)
    desk.file("etl")
    desk.run()
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-secret\nof-two-lines")
    desk.run(after=MINUTE)
    assert "malformed" in desk.service.trouble
    monkeypatch.setenv("SLACK_BOT_TOKEN", TOKENS["SLACK_BOT_TOKEN"])
    (card,) = desk.run(after=MINUTE)
    assert "secret" not in caplog.text + str(card.body)
    assert not any(b"-secret" in file.read_bytes() for file in desk.store.path.parent.iterdir())
