"""Decisions on many proposals at once. Each is shown to the caller first, and takes a second press."""

from collections.abc import Sequence

from advisor.changes import decisions
from advisor.changes.decisions import Refused
from advisor.domain.proposal import Proposal
from advisor.domain.units import count
from advisor.slack.buttons import Action, confirmation, message_value, stamp_of
from advisor.slack.caller import Caller
from advisor.slack.cards import shown_name
from advisor.slack.contents import proposals_in
from advisor.slack.groups import routine
from advisor.slack.markup import code, note, prose, some_names
from advisor.store.outbox import Content, Message


def ask_to_approve_routine(caller: Caller, message: Message) -> None:
    proposals = _routine_in(caller, message)
    question = f"Approve {count(len(proposals), 'routine proposal')}? Each can be undone."
    caller.tell(confirmation(question, _listed(proposals), "Approve", Action.APPROVE_ROUTINE, message_value(message)))


def approve_routine(caller: Caller, message: Message) -> None:
    with caller.store.transaction():
        proposals, now = _routine_in(caller, message), caller.clock.now()
        for proposal in proposals:
            decisions.approve(caller.store, proposal.id, caller.actor, now)
    caller.tell(note(f"Approved {count(len(proposals), 'proposal')}."), replace=True)


def ask_to_release_all(caller: Caller) -> None:
    caller.tell(_release_question(caller))


def release_all(caller: Caller, shown: str) -> None:
    """If the caps are no longer those that were shown, it asks again."""
    store = caller.store
    with store.transaction():
        is_as_shown = stamp_of(decisions.caps_on(store, None)) == shown
        released = decisions.release(store, None, caller.actor, caller.clock.now()) if is_as_shown else []
    caller.tell(lifting(released) if released else _release_question(caller, "The caps have changed. "), replace=True)


def lifting(released: Sequence[Proposal]) -> Content:
    names = some_names(list(dict.fromkeys(map(shown_name, released))))
    return note(f"Lifting the caps on {names}. They may be proposed again, and for a day that needs a person.")


def _release_question(caller: Caller, lead: str = "") -> Content:
    caps = decisions.caps_on(caller.store, None)
    if not caps:
        return note("The advisor has no cap on any tenant.")
    question = f"{lead}Lift {count(len(caps), 'cap')}? Tiers and the default quota stay."
    return confirmation(question, _listed(caps), "Lift", Action.RELEASE_ALL, stamp_of(caps))


def _routine_in(caller: Caller, message: Message) -> list[Proposal]:
    if proposals := routine(proposals_in(caller.store, message), caller.clock.now()):
        return proposals
    raise Refused("The routine proposals have all been decided.")


def _listed(proposals: Sequence[Proposal]) -> list[str]:
    return [f"• {code(shown_name(proposal))}: {prose(str(proposal.target), 160)}" for proposal in proposals]
