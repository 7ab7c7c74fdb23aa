"""Block Kit's limits, for the blocks that the advisor uses. Any other block is refused."""

import json
import re

_LONGEST_MESSAGE = 13_000  # undocumented; Slack has been seen to refuse a little more than this
_SPECIAL = re.compile(r"<(?:@[UW][A-Z0-9]+|#[CG][A-Z0-9]+|!subteam\^S[A-Z0-9]+|!date\^\d+\^[^<>|]+\|[^<>]+)>")


class InvalidBlocks(Exception):
    pass


def check_message(body):
    blocks = body.get("blocks") or []
    _need(0 < len(body.get("text", "")) <= 4000, "text is missing, or too long to update")
    _check_escaped(body["text"])
    _need(len(blocks) <= 50, "more than 50 blocks")
    _need(len(json.dumps(blocks, ensure_ascii=False)) <= _LONGEST_MESSAGE, "too long in all")
    for block in blocks:
        _need(block["type"] != "input", "an input outside a form")
        _check_block(block)


def check_view(view):
    _need(view["type"] == "modal" and len(view["blocks"]) <= 100, "not a modal of up to 100 blocks")
    _need(len(view.get("private_metadata", "")) <= 3000, "private_metadata is too long")
    for part in ("title", "submit", "close"):
        _check_text(view[part], 24, markup=False)
    for block in view["blocks"]:
        _check_block(block)


def _check_block(block):
    match block["type"]:
        case "section":
            _check_text(block["text"], 3000)
            if "accessory" in block:
                _check_button(block["accessory"])
        case "context":
            _need(0 < len(block["elements"]) <= 10, "a context takes 1 to 10 elements")
            for element in block["elements"]:
                _check_text(element, 3000)
        case "actions":
            ids = [element["action_id"] for element in block["elements"]]
            _need(0 < len(ids) <= 25 and len(set(ids)) == len(ids), "actions take 1 to 25 different action_ids")
            for element in block["elements"]:
                _check_button(element)
        case "input":
            _check_text(block["label"], 2000, markup=False)
            _need(block["element"]["type"] == "plain_text_input", "an unknown input")
        case other:
            _need(other == "divider", f"an unknown block, {other}")


def _check_button(button):
    _need(button["type"] == "button" and button.get("style", "primary") in ("primary", "danger"), "not a button")
    _need(0 < len(button["action_id"]) <= 255 and 0 < len(button["value"]) <= 2000, "a bad action_id or value")
    _check_text(button["text"], 75, markup=False)
    if confirm := button.get("confirm"):
        for part, length in {"title": 100, "text": 300, "confirm": 30, "deny": 30}.items():
            _check_text(confirm[part], length, markup=part == "text")


def _check_text(text, length, markup=True):
    _need(0 < len(text["text"]) <= length, f"{len(text['text'])} characters where 1 to {length} fit")
    if text["type"] != "plain_text":
        _need(markup and text["type"] == "mrkdwn" and text.get("verbatim") is True, "not verbatim mrkdwn")
        _check_escaped(text["text"])


def _check_escaped(text):
    """Stricter than Slack, which would take a stray bracket for a link or a call to the whole channel."""
    _need(not re.search(r"[<>]|&(?!amp;|lt;|gt;)", _SPECIAL.sub("", text)), f"unescaped text: {text}")


def _need(condition, problem):
    if not condition:
        raise InvalidBlocks(problem)
