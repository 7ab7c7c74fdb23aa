"""An episode is one message, however long it lasts and however often it returns."""

import pytest

from advisor.domain.clock import DAY, HOUR
from advisor.domain.journal import Happening
from advisor.domain.proposal import Origin, State
from tests.support.slack_desk import ANN, OWNERS

pytestmark = pytest.mark.slack


def begin(desk):
    desk.ledger().note(Happening.EPISODE, "The cluster is full. etl surged.", "etl")


def end(desk):
    desk.ledger().note(Happening.EPISODE_OVER, "The cluster has room again.")


def live_cap(desk):
    return desk.file("etl", origin=Origin.EPISODE, lasts=HOUR, expires=desk.clock.now() + HOUR)[0]


def test_its_end_is_an_edit_even_across_a_restart(desk):
    begin(desk)
    (message,) = desk.run()
    assert message.body["text"] == "payments: The cluster is full. etl surged."
    desk.restart()
    end(desk)
    assert desk.run(after=HOUR) == [message]
    assert message.text.startswith(":large_green_circle: *Over* since")


def test_a_backlog_of_episodes_is_one_message_and_the_one_under_way_another(desk):
    for step in (begin, end, begin, end, begin):
        step(desk)
    current, past = desk.run()
    assert (current.text.count("etl surged"), past.text.count("etl surged")) == (1, 2)


def test_a_new_offender_calls_for_its_owner_once_however_long_nobody_answers(desk):
    begin(desk)
    calls = []
    for _ in range(3):
        cap = live_cap(desk)
        episode, _ = channel = desk.run()
        calls.append(sum(OWNERS in message.text for message in channel))
        desk.clock.sleep(HOUR)
        desk.ledger().move(cap, State.EXPIRED)
    assert calls == [1, 0, 0]
    cap = live_cap(desk)
    desk.run()
    desk.click(ANN, episode.button("Approve"))
    assert (desk.stored(cap).state, episode.labels) == (State.APPROVED, ["Undo"])


def test_a_known_offender_wakes_nobody_and_its_cure_is_offered_each_time(desk):
    (cure,) = desk.file("etl", victims=("checkout",))
    desk.run()
    for night in (1, 2):
        begin(desk)
        cap = live_cap(desk)
        _, *episodes = desk.run()
        assert (len(episodes), episodes[-1].labels) == (night, ["Approve", "Reject"] * 2)
        assert OWNERS not in episodes[-1].text
        desk.ledger().move(cap, State.SUPERSEDED)
        end(desk)
        desk.run(after=DAY)
    desk.click(ANN, episodes[-1].button("Approve"))
    assert desk.stored(cure).state is State.APPROVED
    assert [message.labels for message in desk.run()] == [["Undo"]] * 3
