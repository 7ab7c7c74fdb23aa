"""A digest as Markdown, HTML and JSON."""

import re

from pydantic_core import to_json

from advisor.reports.digest.content import Digest
from advisor.reports.page.document import render_document

# What could start markup, a mention or a bare link anywhere in a line, and what could start a block at its head.
_MARKUP = re.compile(r"[\\`*_\[\]<>&~|#$@]|:(?=//)|(?<=www)\.|^[-+=]", re.IGNORECASE)
_NUMBERED = re.compile(r"^(\d+)([.)] )")


def as_markdown(digest: Digest) -> str:
    blocks = [f"# {_text(digest.title)}", "\n".join(map(_text, digest.summary))]
    if digest.actions:
        blocks += ["## Worth doing", "\n".join(f"{n}. {_text(action)}" for n, action in enumerate(digest.actions, 1))]
    for section in digest.sections:
        headline, *details = map(_text, section.lines)
        blocks += [f"## {section.title}", headline, "\n".join(f"- {line}" for line in details)]
    return ("\n\n" if digest.sections else "\n").join(filter(None, blocks)) + "\n"


def as_html(digest: Digest) -> str:
    return render_document("digest/digest.html.j2", digest=digest)


def as_json(digest: Digest) -> str:
    return to_json(digest, indent=2, inf_nan_mode="null").decode() + "\n"


FORMATS = {"markdown": as_markdown, "html": as_html, "json": as_json}


def _text(line: str) -> str:
    return _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", line.strip()))
