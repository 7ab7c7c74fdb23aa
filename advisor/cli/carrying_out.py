"""What happens after a command has recorded a decision."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from advisor.changes.lock import command_lock
from advisor.domain.clock import SECOND, SystemClock
from advisor.domain.errors import AdvisorError, InputError
from advisor.domain.proposal import IN_FORCE, Proposal, State
from advisor.domain.tenant import printable
from advisor.domain.units import format_duration
from advisor.reports.terminal import say
from advisor.store.database import Store
from advisor.store.facts import HEARTBEAT

if TYPE_CHECKING:
    from advisor.changes.writer import Pass

_UNFINISHED = (State.APPROVED, State.UNDOING)


def carry_out(store: Store, policy_path: Path, decided: Sequence[Proposal]) -> None:
    with command_lock(store.path) as is_ours:
        if is_ours and (not decided or any(proposal.state in _UNFINISHED for proposal in decided)):
            try:
                _write(store, policy_path)
            except AdvisorError as error:
                error.args = (f"{error}\nThe decision is recorded; `apply` or the daemon will carry it out.",)
                raise
    # With nothing named, it tells of whatever is left unfinished, such as an expiry that has to wait.
    outcomes = [store.proposals.get(p.id) for p in decided] or store.proposals.open(_UNFINISHED)
    heartbeat = store.facts.get(HEARTBEAT)
    unfinished = [proposal for proposal in outcomes if proposal.state in _UNFINISHED]
    may_be_git = is_ours or (heartbeat and heartbeat.writer == "git")
    patch = _patch(store, policy_path, unfinished) if unfinished and may_be_git else ""
    for proposal in outcomes:  # a patch has standard output to itself, so that it can go straight into a file
        outcome = _outcome(proposal, has_daemon=not is_ours, has_patch=bool(patch))
        print(printable(outcome), file=sys.stderr if patch else sys.stdout)
    print(patch, end="")
    if not outcomes:
        say("The cluster holds what has been decided." if is_ours else "The daemon is running, and needs no help.")
    if any(proposal.state in (State.FAILED, State.VOIDED, State.EXPIRED, State.NOT_BINDING) for proposal in outcomes):
        raise AdvisorError("Not everything was carried out.")


def _write(store: Store, policy_path: Path) -> None:
    import logging

    from advisor.daemon.connections import collecting, executing
    from advisor.daemon.finishing import finish
    from advisor.daemon.logs import start_logging
    from advisor.daemon.troubles import Troubles
    from advisor.policy.loading import load_policy

    policy, clock = load_policy(policy_path), SystemClock()
    store.belong_to(policy.cluster.name)
    start_logging(level=logging.WARNING)
    with executing(store, policy, clock, Troubles()) as executor, collecting(store, policy, clock) as collector:
        if executor is None:
            raise InputError("The policy gives no cluster.kind, so there is no cluster to write to.")
        finish(executor, collector, policy, clock, "command", report=_show_progress)


def _show_progress(outcome: "Pass") -> None:
    lines = [f"{write.tenant}: {write.before} -> {write.after}" for write in outcome.written]
    if outcome.again_at and (wait := outcome.again_at - SystemClock().now()) > 5 * SECOND:
        lines.append(f"Cuts go in steps. The next is in {format_duration(wait)}; if you stop, `apply` goes on.")
    for line in lines:
        print(printable(line), file=sys.stderr)


def _outcome(proposal: Proposal, has_daemon: bool, has_patch: bool) -> str:
    state = "being undone" if proposal.state is State.UNDOING else proposal.state.label
    parts = [f"Proposal {proposal.id} for {proposal.tenant} is {state}: {proposal.target}."]
    if proposal.state is State.PENDING:
        parts.append("It needs a second approver.")
    elif has_daemon and not has_patch and proposal.state in _UNFINISHED:
        parts.append("The daemon is carrying it out.")
    elif proposal.note:
        parts.append(proposal.note)
    if not has_daemon and proposal.state in IN_FORCE and (proposal.until or proposal.target.windows):
        parts.append(
            f"No daemon is running, and only a daemon {'ends it on time' if proposal.until else 'opens windows'}."
        )
    return " ".join(parts)


def _patch(store: Store, policy_path: Path, proposals: Sequence[Proposal]) -> str:
    from advisor.policy.loading import load_policy
    from advisor.reports.gitops import patch_for

    policy = load_policy(policy_path)
    return patch_for(store, policy, proposals) if policy.cluster.writer == "git" else ""
