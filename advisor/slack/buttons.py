"""Buttons, and what their values stand for. Anyone who sees a button can press it, at any later time."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from hashlib import sha256
from typing import Literal

from advisor.changes.decisions import Refused
from advisor.domain.proposal import Proposal
from advisor.slack.markup import Block, label, sections
from advisor.store.database import Store
from advisor.store.outbox import Content, Message, Outbox


class Action(StrEnum):
    APPROVE = "approve"
    APPROVE_FOR_A_DAY = "approve_for_a_day"
    REJECT = "reject"
    SNOOZE = "snooze"
    UNDO = "undo"
    DETAILS = "details"
    APPROVE_ROUTINE = "approve_routine"
    CONFIRM = "confirm"  # its value is the action that is confirmed, and then that action's own value
    CANCEL = "cancel"
    RELEASE_ALL = "release_all"


_MOST_DETAILS = 20
_FOREIGN = "That button belongs to another cluster or to an older database, so nothing was changed."


def button(
    action: Action, text: str, value: str, style: Literal["primary", "danger"] | None = None, question: str = ""
) -> Block:
    """With a question, Slack asks it before it sends the click."""
    element = {"type": "button", "action_id": action.value, "text": label(text), "value": value}
    if style:
        element["style"] = style
    if question:
        words = {"title": "Are you sure?", "text": question, "confirm": action.split("_")[0].title(), "deny": "Cancel"}
        element["confirm"] = {part: label(word) for part, word in words.items()}
    return element


def actions(*buttons: Block) -> Block:
    return {"type": "actions", "elements": list(buttons)}


def confirmation(question: str, details: Sequence[str], text: str, action: Action, value: str) -> Content:
    """For the caller alone. It does nothing unless they press again. `question` and `details` are markup already."""
    shown, rest = list(details[:_MOST_DETAILS]), details[_MOST_DETAILS:]
    if rest:
        shown.append(f"…and {len(rest):,} more.")
    buttons = button(Action.CONFIRM, text, f"{action} {value}", "danger"), button(Action.CANCEL, "Cancel", "-")
    return Content(question, [*sections([f"*{question}*", *shown]), actions(*buttons)])


def stamp_of(proposals: Iterable[Proposal]) -> str:
    """Ties a confirmation to the proposals that it showed."""
    return sha256(" ".join(sorted(map(proposal_value, proposals))).encode()).hexdigest()[:16]


def undo_button(proposal: Proposal) -> Block:
    question = f"This returns the quota to exactly what it was before proposal {proposal.id}."
    return button(Action.UNDO, "Undo", proposal_value(proposal), question=question)


def proposal_value(proposal: Proposal) -> str:
    """Every database numbers its proposals from 1, so a number alone could approve something that was never shown."""
    stamp = sha256(f"{proposal.created.timestamp()} {proposal.tenant!r}".encode()).hexdigest()[:12]
    return f"{proposal.id}:{stamp}"


def proposal_for(store: Store, value: str) -> Proposal:
    proposal = store.proposals.get(_number(value))
    if proposal_value(proposal) != value:
        raise Refused(_FOREIGN)
    return proposal


def message_value(message: Message) -> str:
    return f"{message.id}:{message.key}"


def message_for(outbox: Outbox, value: str) -> Message:
    message = outbox.get(_number(value))
    if message_value(message) != value:
        raise Refused(_FOREIGN)
    return message


def _number(value: str) -> int:
    number = value.partition(":")[0]
    if not number.isdecimal() or len(number) > 18:
        raise Refused(_FOREIGN)
    return int(number)
