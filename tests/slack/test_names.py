"""A tenant's name stays text. The stand-in refuses any unescaped bracket, and any text past its limit."""

from html import escape, unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.domain.journal import Happening
from advisor.domain.quota import Quota
from advisor.domain.tenant import printable
from advisor.slack.markup import code, plain, prose
from tests.support.slack_desk import ANN

pytestmark = pytest.mark.slack

NAMES = ["<!channel>", "<@U0ANN>", "<script>", "=1+1", "x" * 255, "<https://example.com|a>", "*a*", "slack:U0BOB"]


@pytest.mark.parametrize("name", NAMES, ids=lambda name: name[:12])
def test_a_name_is_shown_as_it_is(desk, name):
    desk.store.quotas.see(name, Quota(50e6))
    desk.file(name, victims=(name,))
    (card,) = desk.run()
    assert f"*Limit `{escape(name)}` to silver?*" in card.text
    assert desk.command(ANN, f"explain {escape(name)}").reply(1).text == card.text
    assert desk.click(ANN, card.button("Reject")).form
    desk.ledger().note(Happening.EPISODE, f"{name} fills ingress.", name)
    assert escape(name) in desk.run()[1].text
    assert "<@" not in card.text + desk.run()[1].text


def test_the_default_is_named_as_such(desk):
    desk.file("<default>")
    (card,) = desk.run()
    assert card.text.startswith("*Set the default quota to silver?*")
    assert "&lt;default&gt; peaks" in card.text


@pytest.mark.parametrize("unit", ["&", "* ", "\N{GRINNING FACE}"])
def test_the_longest_names_fit_every_message(desk, slack, unit):
    names = [f"{index}{unit * 1000}"[:1000] for index in range(12)]
    fields = {"victims": tuple(names), "risk": names[0], "owner": names[0], "name": names[0], "note": names[0]}
    desk.file(*names, **fields)
    for name, kind in zip(
        names, [Happening.DRIFT, Happening.EPISODE, Happening.RIVAL, Happening.NO_HELP] * 3, strict=True
    ):
        desk.ledger().note(kind, name, name)
    *_, group = desk.run()
    for _ in range(3):
        desk.click(ANN, group.button("Details"))
        desk.click(ANN, group.button("Approve"))
    desk.command(ANN, "status").reply()
    assert group.labels.count("Undo") == 3
    assert slack.violations == []


def test_formatting_marks_in_a_sentence_are_set_as_code():
    assert prose("*a* and _b_ hurt my_app :fire: at 03:00:10.") == "`*a*` and `_b_` hurt my_app `:fire:` at 03:00:10."
    assert prose("Use `export --all`, not a`b.") == "Use `export --all`, not `a'b.`"


@given(st.text("<>&`*_ a\n;", max_size=200), st.integers(10, 300))
def test_text_keeps_to_its_length_and_never_breaks_an_entity(text, length):
    shown = plain(text, length)
    assert len(shown) <= length
    assert escape(unescape(shown), quote=False) == shown
    assert "…" in shown or unescape(shown) == printable(text)
    assert code(text, length).count("`") == 2
    assert len(prose(text, length)) <= length + 40
