"""Proposals and the journal, for the terminal. Times are in UTC."""

from collections.abc import Sequence
from datetime import UTC, datetime

from advisor.domain.journal import Entry, Happening
from advisor.domain.proposal import IN_FORCE, Origin, Proposal, State
from advisor.domain.units import count, format_duration
from advisor.reports.terminal import print_table, say


def print_proposals(proposals: Sequence[Proposal], total: int) -> None:
    if not proposals:
        say("No proposals are waiting.")
        return
    print_table(
        [">#", "Tenant", "State", "From", "To", "Note"],
        ([str(p.id), p.name or p.tenant, p.state.label, str(p.current), _goal(p), _gist(p)] for p in proposals),
    )
    say()
    more = f"{total - len(proposals):,} more are not shown; see --limit. " if total > len(proposals) else ""
    say(f"{more}`proposals NUMBER` shows one in full; `approve NUMBER` and `reject NUMBER` decide.")


def print_proposal(proposal: Proposal, entries: Sequence[Entry]) -> None:
    named = f"{proposal.name} ({proposal.tenant})" if proposal.name else proposal.tenant
    say(f"Proposal {proposal.id} for {named}: {proposal.state.label}", "bold")
    raw = proposal.spread.to_raw(proposal.target.quota)
    facts = {
        "From": str(proposal.current),
        "To": _goal(proposal),
        "On each broker": str(raw) if raw != proposal.target.quota and proposal.origin is not Origin.FOUND else "",
        "Why": proposal.summary,
        "Who is hurt": ", ".join(proposal.victims[:10]) + (" and others" if proposal.victims[10:] else ""),
        "Replay": proposal.replay.summary if proposal.replay else "",
        "Risk": proposal.risk,
        "Warning": proposal.loss_warning,
        "Overrides": ", ".join(proposal.displaces),
        "Note": proposal.note,
        "Expires": _time(proposal.expires) if proposal.state is State.PENDING else "",
        "Ends": _time(proposal.until) if proposal.until and proposal.state in IN_FORCE else "",
    }
    for label, text in facts.items():
        if text:
            say(f"{label + ':':<16}{text}")
    say()
    print_journal(entries)


def print_journal(entries: Sequence[Entry]) -> None:
    if not entries:
        say("The journal has no such entries.")
        return
    print_table(
        ["When", "Who", "What", "Tenant", ">#", "Why"],
        (
            [_time(e.at), e.actor, e.kind.replace("_", " "), e.tenant or "", str(e.proposal or ""), _story(e)]
            for e in entries
        ),
    )


def _goal(proposal: Proposal) -> str:
    if proposal.is_loan:
        return f"{proposal.target}, while there is room"
    return f"{proposal.target}, for {format_duration(proposal.lasts)}" if proposal.lasts else str(proposal.target)


def _gist(proposal: Proposal) -> str:
    starves = f"Starves {count(len(proposal.victims), 'tenant')}." if proposal.victims else ""
    return " ".join(filter(None, (starves, proposal.note or (proposal.loss_warning and "Messages may be lost."))))


def _story(entry: Entry) -> str:
    if entry.kind is Happening.WRITTEN:  # its intent, just above, has said why
        return f"{entry.before} -> {entry.after}"
    return entry.text


def _time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%SZ")
