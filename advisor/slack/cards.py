"""One proposal as a message: a question while it is pending, and then a short record of how it went."""

import re
from collections.abc import Sequence
from datetime import datetime

from advisor.domain.clock import DAY
from advisor.domain.journal import Entry
from advisor.domain.proposal import ADVISOR, IN_FORCE, Origin, Proposal, State
from advisor.domain.quota import Resource
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.domain.units import format_duration
from advisor.policy.schema import Policy
from advisor.reports.phrases import unsigned
from advisor.slack.buttons import Action, actions, button, proposal_value, undo_button
from advisor.slack.markup import Block, code, context, mention, plain, prose, section, some_names, when, who
from advisor.store.outbox import Content

_RESOURCES = {Resource.INGRESS: "In", Resource.EGRESS: "Out", Resource.REQUEST: "Request time"}
_MOST_WINDOWS = 3
_STATES = {
    State.PENDING: ":hourglass_flowing_sand: *Waiting*",
    State.APPROVED: ":hourglass_flowing_sand: *Being applied*",
    State.APPLIED: ":heavy_check_mark: *Applied*",
    State.VERIFIED: ":white_check_mark: *Verified*",
    State.UNVERIFIED: ":heavy_check_mark: *Applied, but not verified*",
    State.NOT_BINDING: ":warning: *Not binding*",
    State.UNDOING: ":hourglass_flowing_sand: *Being undone*",
    State.REJECTED: ":no_entry_sign: *Rejected*",
    State.FAILED: ":x: *Failed*",
    State.ROLLED_BACK: ":leftwards_arrow_with_hook: *Rolled back*",
}


def card(proposal: Proposal, entries: Sequence[Entry], policy: Policy, now: datetime, lead: str = "") -> Content:
    """`entries` are those with which it entered each state. `lead` goes before the title."""
    is_pending = proposal.state is State.PENDING
    is_news = proposal.is_automatic and proposal.state in IN_FORCE  # nobody has read the case for it yet
    cluster = policy.cluster.name
    blocks = [
        section(
            f"*{lead}{title(proposal, code(shown_name(proposal), 300))}{'?' * is_pending}*", *moves(proposal, policy)
        )
    ]
    if is_pending:
        blocks += [section(*_case(proposal, entries)), *_choices(proposal, now)]
    else:
        blocks += [section(*_case(proposal, entries))] if is_news else []
        blocks += [section(*_outcome(proposal, entries, policy))]
        blocks += [actions(undo_button(proposal))] if proposal.state in IN_FORCE else []
    blocks.append(context(f"Proposal {proposal.id} on {prose(cluster, 80)}", *_small_print(proposal)))
    state = f"{proposal.state.label.capitalize()}{' automatically' * is_news}: "
    headline = f"{title(proposal, plain(shown_name(proposal), 80))} on {plain(cluster, 80)}"
    text = f"{lead}{headline}?" if is_pending else f"{state}{headline}."
    return Content(f"{text} {plain(why(proposal, 1))}" if proposal.victims else text, blocks)


def shown_name(proposal: Proposal) -> str:
    return proposal.name or proposal.tenant


def title(proposal: Proposal, name: str) -> str:
    """Such as `Cap etl for 2 hours`. `name` is markup already."""
    tier = f" to {prose(proposal.target.tier, 40)}" if proposal.target.tier else ""
    for_a_time = f" for {format_duration(proposal.lasts)}" if proposal.lasts else ""
    if proposal.tenant == DEFAULT_TENANT:
        return f"Set the default quota{tier}{for_a_time}"
    verb = "Raise" if not proposal.is_cut else "Limit" if tier else "Cap"
    return f"{verb} {name}{tier}{for_a_time}"


def why(proposal: Proposal, sentences: int = 2) -> str:
    """As much as can be read at a glance. `/quota explain` has the rest."""
    return " ".join(re.split(r"(?<=\.) ", proposal.summary)[:sentences])


def moves(proposal: Proposal, policy: Policy) -> list[str]:
    """From what to what, a line for each rate that changes and for each window."""
    target, current = proposal.target, proposal.current
    changed = [r for r in target.sets if r.show(target.quota[r]) != r.show(current[r])]
    lines = [f"{_RESOURCES[r]}: {r.show(current[r])} → *{r.show(target.quota[r])}*" for r in changed]
    for window in target.windows[:_MOST_WINDOWS]:
        raised = [r for r in _RESOURCES if window.quota[r] != target.quota[r]]
        rates = ", ".join(f"*{r.show(window.quota[r])}* {_RESOURCES[r].lower()}" for r in raised)
        lines.append(f"But {rates} {window.span} ({policy.timezone.key})")
    if len(target.windows) > _MOST_WINDOWS:
        lines.append(f"And {len(target.windows) - _MOST_WINDOWS} more: `/quota explain` lists every window")
    return lines or [prose(str(target))]


def standing(proposal: Proposal, policy: Policy) -> str:
    if policy.cluster.writer == "git" and proposal.state in (State.APPROVED, State.UNDOING):
        return ":hourglass_flowing_sand: *Waiting for the patch to land*"
    return _STATES.get(proposal.state, f":heavy_minus_sign: *{proposal.state.label.capitalize()}*")


def replayed(proposal: Proposal, length: int = 400) -> str:
    replay = proposal.replay
    if replay is None:
        return "*Replay:* none, since the history holds no traffic for it." * (proposal.origin is Origin.REQUEST)
    return f"*Replay:* {prose(replay.summary.replace('Replayed on', 'Over', 1), length)}"


def cautions(proposal: Proposal) -> list[str]:
    displaced = f"*Overrides:* {some_names(proposal.displaces)}, for this tenant" if proposal.displaces else ""
    return [f":warning: {prose(proposal.loss_warning, 400)}" if proposal.loss_warning else "", displaced]


def seconded(proposal: Proposal) -> str:
    if proposal.approvers:
        return f"*Approved by {who(proposal.approvers[0])}; it needs a second approver.*"
    return "It needs two approvers." if proposal.approvals_needed > 1 else ""


def is_snoozed(proposal: Proposal, now: datetime) -> bool:
    return proposal.snoozed_until is not None and proposal.snoozed_until > now


def _case(proposal: Proposal, entries: Sequence[Entry]) -> list[str]:
    is_request = proposal.origin is Origin.REQUEST
    return [
        f"Requested by {who(entries[0].actor)}." if is_request else prose(why(proposal)),
        f"*Protects:* {some_names(proposal.victims)}" if proposal.victims else "",
        replayed(proposal),
        f"*Risk:* {prose(proposal.risk, 400)}" if proposal.risk else "",
        *cautions(proposal),
        f"*Owner:* {mention(proposal.owner)}" if proposal.owner else "",
        seconded(proposal) if proposal.state is State.PENDING else "",
    ]


def _choices(proposal: Proposal, now: datetime) -> list[Block]:
    value = proposal_value(proposal)
    buttons = [button(Action.APPROVE, "Approve", value, "primary")]
    if proposal.lasts is None or proposal.lasts > DAY:
        buttons.append(button(Action.APPROVE_FOR_A_DAY, "Approve for a day", value))
    buttons.append(button(Action.REJECT, "Reject", value, "danger"))
    if proposal.snoozed_until and is_snoozed(proposal, now):
        return [section(f":zzz: Snoozed until {when(proposal.snoozed_until)}."), actions(*buttons)]
    return [actions(*buttons, button(Action.SNOOZE, "Snooze", value))]


def _outcome(proposal: Proposal, entries: Sequence[Entry], policy: Policy) -> list[str]:
    decider = entries[-1].actor if proposal.state is State.REJECTED else proposal.undo.by if proposal.undo else ADVISOR
    by = "" if decider == ADVISOR else f" by {who(decider)}"
    until = f" until {when(proposal.until)}" if proposal.until and proposal.state in IN_FORCE else ""
    approvers = "automatically" if proposal.is_automatic else f"by {' and '.join(map(who, proposal.approvers))}"
    return [
        f"{standing(proposal, policy)}{by}. {prose(unsigned(proposal.note or '', decider))}".strip(),
        f"Approved {approvers}{',' * bool(until)}{until}." if proposal.approved_at else "",
    ]


def _small_print(proposal: Proposal) -> list[str]:
    parts = [code(proposal.tenant, 300) if proposal.name else ""]
    if proposal.state is State.PENDING:
        parts += [f"Expires {when(proposal.expires)}", prose(proposal.note or "", 200)]
    return parts
