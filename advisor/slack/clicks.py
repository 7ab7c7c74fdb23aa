"""What each button does. A click only records a decision; the daemon carries it out, and the message follows."""

import json
from typing import Any

from advisor.changes import decisions
from advisor.changes.decisions import Refused
from advisor.changes.drafting import rollback_warnings
from advisor.domain.clock import DAY
from advisor.domain.proposal import Origin, Proposal, State
from advisor.slack import bulk
from advisor.slack.api import SlackApi
from advisor.slack.buttons import Action, confirmation, message_for, proposal_for, proposal_value
from advisor.slack.caller import Caller
from advisor.slack.cards import cautions, shown_name, title
from advisor.slack.contents import card_of
from advisor.slack.markup import code, label, note, prose, section
from advisor.store.outbox import Kind, Message, Outbox

_REASON = "reason"
_LONGEST_REASON = 300


def click(caller: Caller, payload: dict[str, Any]) -> None:
    pressed = payload["actions"][0]
    action, value = pressed.get("action_id"), str(pressed.get("value"))
    if is_confirmed := action == Action.CONFIRM:
        action, _, value = value.partition(" ")
    if action not in tuple(Action):
        raise Refused("This release has no such button, so nothing was changed.")
    if action == Action.DETAILS:
        _show_details(caller, proposal_for(caller.store, value))
        return
    if action == Action.CANCEL:
        caller.tell(note("Nothing was changed."), replace=True)
        return
    caller.must_be_approver()
    if action == Action.RELEASE_ALL:
        bulk.release_all(caller, shown=value)
        return
    if action == Action.APPROVE_ROUTINE:
        message = message_for(Outbox(caller.store.connection), value)
        (bulk.approve_routine if is_confirmed else bulk.ask_to_approve_routine)(caller, message)
        return
    proposal = proposal_for(caller.store, value)
    is_private = bool(payload["container"].get("is_ephemeral"))
    store, number, actor, now = caller.store, proposal.id, caller.actor, caller.clock.now()
    match action:
        case Action.REJECT:
            _ask_for_reason(caller, proposal, payload["trigger_id"], is_private)
            return
        case Action.APPROVE | Action.APPROVE_FOR_A_DAY if _may_lose_messages(proposal) and not is_confirmed:
            question = f"{title(proposal, code(shown_name(proposal)))} all the same?"
            caller.tell(confirmation(question, cautions(proposal)[:1], "Approve", Action(action), value))
            return
        case Action.UNDO if not is_confirmed and (warnings := rollback_warnings(store, caller.policy, [proposal])):
            question = f"Undo the change to {code(shown_name(proposal))} all the same?"
            caller.tell(confirmation(question, [prose(warnings[proposal.tenant])], "Undo", Action.UNDO, value))
            return
        case Action.APPROVE:
            proposal = decisions.approve(store, number, actor, now)
        case Action.APPROVE_FOR_A_DAY:
            proposal = decisions.approve(store, number, actor, now, lasts=DAY)
        case Action.SNOOZE:
            proposal = decisions.snooze(store, number, actor, now, DAY)
        case Action.UNDO:
            proposal = decisions.roll_back(store, number, actor, now)
    if is_private:
        _show_result(caller, proposal)


def form_of(payload: dict[str, Any]) -> dict[str, Any]:
    """What the form for a rejection remembers of the click that opened it."""
    form: dict[str, Any] = json.loads(payload["view"]["private_metadata"])
    return form


def submit_reason(caller: Caller, payload: dict[str, Any]) -> None:
    caller.must_be_approver()
    form = form_of(payload)
    reason = payload["view"]["state"]["values"][_REASON][_REASON].get("value") or ""
    number = proposal_for(caller.store, form["value"]).id
    proposal = decisions.reject(caller.store, number, caller.actor, caller.clock.now(), " ".join(reason.split()))
    if form["is_private"]:
        _show_result(caller, proposal)


def _ask_for_reason(caller: Caller, proposal: Proposal, trigger: str, is_private: bool) -> None:
    if proposal.state is not State.PENDING:
        raise Refused(f"Proposal {proposal.id} is already {proposal.state.label}.")
    form = {"value": proposal_value(proposal), "response_url": caller.response_url, "is_private": is_private}
    field = {"type": "plain_text_input", "action_id": _REASON, "max_length": _LONGEST_REASON, "focus_on_load": True}
    is_planned = proposal.origin is Origin.PLAN
    hint = label("It will not be proposed again unless the facts change." if is_planned else "The channel will see it.")
    view = {
        "type": "modal",
        "title": label("Reject the proposal"),
        "submit": label("Reject"),
        "close": label("Cancel"),
        "private_metadata": json.dumps(form),
        "blocks": [
            section(title(proposal, code(shown_name(proposal)))),
            {"type": "input", "block_id": _REASON, "label": label("Why?"), "element": field, "hint": hint},
        ],
    }
    SlackApi(caller.section).open_form(trigger, view)


def _show_result(caller: Caller, proposal: Proposal) -> None:
    """The outbox cannot edit a message that only one person sees."""
    caller.tell(card_of(caller.store, caller.policy, proposal, caller.clock.now()), replace=True)


def _show_details(caller: Caller, proposal: Proposal) -> None:
    """Puts the whole card and its chart in the group's thread, where anyone may read them."""
    outbox, now = Outbox(caller.store.connection), caller.clock.now()
    with caller.store.transaction():
        messages = [message for message in outbox.showing([proposal.id]) if message.kind is not Kind.EPISODE]
        if not messages or any(message.kind is Kind.DETAIL for message in messages):
            raise Refused(f"Proposal {proposal.id} is already in this message's thread.")
        for kind in (Kind.DETAIL, Kind.CHART):
            outbox.add(Message(kind, now, parent=messages[0].id), [proposal.id])


def _may_lose_messages(proposal: Proposal) -> bool:
    return proposal.state is State.PENDING and proposal.loss_warning is not None
