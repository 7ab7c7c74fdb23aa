"""Slack's markup and blocks. Whatever may hold a tenant's name goes through `code`, `prose` or `plain`.

Each of those takes a length, counted after escaping, so that a caller can keep within Block Kit's limits.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from html import escape
from typing import Any

from advisor.domain.proposal import ADVISOR
from advisor.domain.tenant import printable
from advisor.store.outbox import Content

Block = dict[str, Any]

SECTION_LENGTH = 3000
_ACTOR = "slack:"
# Slack has no escape for its formatting marks or for :emoji:, so a word that holds any is set as code.
_MARKED = re.compile(r"`[^`]+`|(?<!\S)(?P<word>\S*(?:[*~`]|\b_|_\b|:[a-z_+-][\w+-]*:)\S*)")


def plain(text: str, length: int = 300) -> str:
    """Text that can neither mention anyone nor make a link. If it is too long, its middle is left out."""
    text = printable(text)
    kept = min(len(text), length)
    while True:
        shown = text if kept == len(text) else f"{text[: kept - kept // 4]}…{text[len(text) - kept // 4 :]}"
        if len(escaped := escape(shown, quote=False)) <= length:
            return escaped
        kept -= max(1, (len(escaped) - length) // len("&amp;"))


def code(name: str, length: int = 80) -> str:
    return _as_code(plain(name, length))


def prose(text: str, length: int = 600) -> str:
    """Sentences with names somewhere in them."""
    escaped = plain(text, length)
    marked = _MARKED.sub(lambda match: _as_code(match[0]) if match["word"] else match[0], escaped)
    return marked if len(marked) <= length + 40 else _as_code(escaped)


def some_names(names: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(code(name) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def mention(member: str) -> str:
    """Of a user or a user group, by its id. Anything else stays text."""
    if not re.fullmatch(r"[UWS][A-Z0-9]+", member):
        return code(member)
    return f"<!subteam^{member}>" if member.startswith("S") else f"<@{member}>"


def actor_for(user: str) -> str:
    return _ACTOR + user


def who(actor: str) -> str:
    return "the advisor" if actor == ADVISOR else mention(actor.removeprefix(_ACTOR))


def when(moment: datetime) -> str:
    """Slack shows it in each reader's own time zone."""
    otherwise = f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    return f"<!date^{int(moment.timestamp())}^{{date_short_pretty}} at {{time}}|{otherwise}>"


def section(*lines: str) -> Block:
    return {"type": "section", "text": _mrkdwn("\n".join(filter(None, lines)))}


def sections(lines: Sequence[str]) -> list[Block]:
    """As few as will hold these lines."""
    texts: list[str] = []
    for line in lines:
        if texts and len(texts[-1]) + len(line) < SECTION_LENGTH:
            texts[-1] += f"\n{line}"
        else:
            texts.append(line)
    return [section(text) for text in texts]


def context(*parts: str) -> Block:
    return {"type": "context", "elements": [_mrkdwn("  ·  ".join(filter(None, parts)))]}


def label(text: str) -> Block:
    return {"type": "plain_text", "text": text, "emoji": False}


def note(text: str) -> Content:
    """A message of one paragraph, which is markup already."""
    return Content(text, [section(text)])


def _mrkdwn(text: str) -> Block:
    return {"type": "mrkdwn", "text": text, "verbatim": True}  # or Slack would link bare addresses and @names


def _as_code(escaped: str) -> str:
    return "`" + escaped.replace("`", "'") + "`"
