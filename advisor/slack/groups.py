"""Many proposals as one message. It shows the few that matter most; as they are decided, the next move up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from advisor.domain.proposal import IN_FORCE, ON_CLUSTER, Origin, Proposal, State
from advisor.domain.tenant import printable
from advisor.domain.units import count
from advisor.policy.schema import Policy
from advisor.slack.buttons import Action, actions, button, message_value, proposal_value, undo_button
from advisor.slack.cards import cautions, is_snoozed, moves, replayed, seconded, shown_name, standing, title, why
from advisor.slack.markup import Block, code, context, mention, plain, prose, section, some_names
from advisor.store.outbox import Content, Kind, Message

_MOST_SHOWN = 5
_MOST_DECIDED = 3
_DIVIDER = {"type": "divider"}


def group(message: Message, proposals: Sequence[Proposal], policy: Policy, now: datetime) -> Content:
    is_automatic = message.kind is Kind.AUTOMATIC
    pending = [proposal for proposal in by_effect(proposals) if proposal.state is State.PENDING]
    awake = [proposal for proposal in pending if not is_snoozed(proposal, now)]
    what = count(len(proposals), "automatic quota change" if is_automatic else "quota proposal")
    heading = f"{what} on {prose(policy.cluster.name, 80)}"
    urgent = sum(bool(proposal.victims) for proposal in awake)
    lead = f"{urgent:,} would stop starvation." if urgent else ""
    blocks = [section(f"*{heading}*", lead, _tally(proposals) if len(pending) < len(proposals) else "")]
    for proposal in awake[:_MOST_SHOWN]:
        blocks += question(proposal, policy)
    if pending:
        blocks += _the_rest(message, pending, len(pending) - len(awake[:_MOST_SHOWN]), now)
    # The latest decisions stay in view, so that a slip of the thumb can be undone.
    decided = [p for p in by_effect(proposals) if p.state in ON_CLUSTER]
    decided.sort(key=lambda proposal: proposal.approved_at or now, reverse=True)
    if shown := decided[: _MOST_SHOWN if is_automatic else _MOST_DECIDED]:
        blocks += [_DIVIDER, *(record(proposal, policy, is_automatic) for proposal in shown)]
    if len(proposals) > _MOST_SHOWN and (pending or shown):
        everything = "`quota-advisor audit` lists them all." * is_automatic
        blocks.append(context("`/quota explain TENANT` shows any one of them, with its buttons.", everything))
    return Content(f"{what} on {plain(policy.cluster.name, 80)}. {lead}".strip(), blocks)


def routine(proposals: Iterable[Proposal], now: datetime) -> list[Proposal]:
    """Those that one click may approve together. None can become so later, so a click covers no more than it saw."""
    return [
        p for p in proposals if p.state is State.PENDING and not p.snoozed_until and p.expires > now and is_routine(p)
    ]


def is_routine(proposal: Proposal) -> bool:
    """It is no offender's cap, the policy asks no special care, and its replay never throttles the tenant."""
    is_harmless = not proposal.is_cut or (proposal.replay is not None and not proposal.replay.throttled_minutes)
    return is_harmless and not (proposal.victims or proposal.needs_person) and proposal.approvals_needed == 1


def by_effect(proposals: Iterable[Proposal]) -> list[Proposal]:
    """Caps on offenders, then raises, then whatever needs a decision of its own."""
    return sorted(proposals, key=lambda p: (-len(p.victims), p.is_cut, is_routine(p), p.id))


def listing(proposals: Iterable[Proposal]) -> str:
    return "".join(
        printable(f"{p.id}{' (routine)' * is_routine(p)}  {shown_name(p)}: {p.current} -> {p.target}") + "\n"
        for p in by_effect(proposals)
    )


def _tally(proposals: Iterable[Proposal]) -> str:
    states = Counter(proposal.state for proposal in proposals)
    return ", ".join(f"{states[state]:,} {state.label}" for state in State if states[state])


def question(proposal: Proposal, policy: Policy, is_repeat: bool = False) -> list[Block]:
    """A card in brief. A repeat does not call for the owner again, and has its details elsewhere."""
    value, replay = proposal_value(proposal), proposal.replay
    owner = f"  {mention(proposal.owner)}" if proposal.owner and not is_repeat else ""
    cost = f"*Replay:* {prose(replay.outcome, 120)}." if replay and replay.outcome and proposal.is_cut else ""
    buttons = [button(Action.APPROVE, "Approve", value, "primary"), button(Action.REJECT, "Reject", value)]
    return [
        _DIVIDER,
        section(
            f"*{title(proposal, code(shown_name(proposal)))}?*{owner}",
            *moves(proposal, policy),
            "" if is_repeat and proposal.origin is Origin.EPISODE else prose(why(proposal, 1), 200),
            f"*Protects:* {some_names(proposal.victims, 2)}" if proposal.victims else "",
            replayed(proposal, 250) if proposal.victims else cost,
            *cautions(proposal),
            seconded(proposal) or prose(proposal.note or proposal.needs_person or "", 120),
        ),
        actions(*buttons, *([] if is_repeat else [button(Action.DETAILS, "Details", value)])),
    ]


def _the_rest(message: Message, pending: Sequence[Proposal], unseen: int, now: datetime) -> list[Block]:
    lines = (
        [f"*{unseen:,} more* {'is' if unseen == 1 else 'are'} waiting; the thread lists them all."] if unseen else []
    )
    easy = len(routine(pending, now))
    if easy < 2:
        return [_DIVIDER, section(*lines)] if lines else []
    lines.append(f"{easy:,} in all are routine: raises, and limits that never throttle their tenant in the replay.")
    approve = button(Action.APPROVE_ROUTINE, f"Approve {easy:,} routine…", message_value(message))
    return [_DIVIDER, section(*lines), actions(approve)]


def record(proposal: Proposal, policy: Policy, is_automatic: bool = False) -> Block:
    owner = f"  {mention(proposal.owner)}" if proposal.owner and is_automatic else ""
    line = f"{standing(proposal, policy)}: {title(proposal, code(shown_name(proposal)))}{owner}"
    block = section(line, *([*moves(proposal, policy), prose(why(proposal, 1), 200)] if is_automatic else []))
    return block | {"accessory": undo_button(proposal)} if proposal.state in IN_FORCE else block
