"""Commands that record a decision. A running daemon carries it out; with none, the command does."""

import getpass
import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from advisor.cli.options import DATABASE, POLICY, DatabaseFile, PolicyFile, duration, moment
from advisor.domain.clock import SystemClock
from advisor.domain.errors import InputError
from advisor.domain.proposal import ADVISOR, Proposal, State
from advisor.reports.terminal import say

if TYPE_CHECKING:
    from advisor.store.database import Store

Numbers = Annotated[list[int] | None, Argument(metavar="[PROPOSAL]...", help="Numbers, as `proposals` shows them.")]
Reason = Annotated[str, Option(help="Why, for the journal.")]


def approve(
    numbers: Numbers = None,
    every: Annotated[bool, Option("--all", help="Every proposal that is waiting.")] = False,
    lasts: Annotated[
        timedelta | None, Option("--for", parser=duration, metavar="DURATION", help="Only for this long, such as 1d.")
    ] = None,
    policy: PolicyFile = POLICY,
    database: DatabaseFile = DATABASE,
) -> None:
    """Approve proposals, with their steps and windows."""
    from advisor.changes import decisions

    if bool(numbers) == every:
        raise InputError("Name the proposals to approve, or give --all.")
    store, actor, now = _begin(database)
    with store.transaction():
        if every:
            waiting = store.proposals.open([State.PENDING])
            numbers = [
                proposal.id for proposal in waiting if proposal.expires > now and actor not in proposal.approvers
            ]
        decided = [decisions.approve(store, number, actor, now, lasts) for number in dict.fromkeys(numbers or ())]
    _follow_up(store, policy, decided)


def reject(
    numbers: Annotated[list[int], Argument(metavar="PROPOSAL...", help="Numbers, as `proposals` shows them.")],
    reason: Reason = "",
    database: DatabaseFile = DATABASE,
) -> None:
    """Reject proposals. They return only if the facts change."""
    from advisor.changes import decisions

    store, actor, now = _begin(database)
    with store.transaction():
        rejected = [decisions.reject(store, number, actor, now, reason) for number in dict.fromkeys(numbers)]
    for proposal in rejected:
        say(f"Proposal {proposal.id} for {proposal.tenant} is rejected.")


def apply(policy: PolicyFile = POLICY, database: DatabaseFile = DATABASE) -> None:
    """Carry out what is decided but unfinished, with no daemon."""
    store, _, _ = _begin(database)
    _follow_up(store, policy, store.proposals.open([State.APPROVED, State.UNDOING]), even_if_none=True)


def rollback(
    numbers: Numbers = None,
    since: Annotated[str | None, Option(metavar="WHEN", help="Everything approved since then: 2h, or a time.")] = None,
    reason: Reason = "",
    policy: PolicyFile = POLICY,
    database: DatabaseFile = DATABASE,
) -> None:
    """Undo changes, back to exactly what was there before."""
    from advisor.changes import decisions

    if bool(numbers) == bool(since):
        raise InputError("Name the proposals to roll back, or give --since.")
    store, actor, now = _begin(database)
    with store.transaction():
        if since:
            undone = decisions.roll_back_since(store, moment(since, now), actor, now, reason)
        else:  # newest first, since a later one may have replaced an earlier one
            undone = [
                decisions.roll_back(store, n, actor, now, reason) for n in sorted(set(numbers or ()), reverse=True)
            ]
    _follow_up(store, policy, undone)


def override(
    tenant: Annotated[str, Argument(help="The tenant's id.")],
    tier: Annotated[str, Option(help="The tier to give it.")],
    lasts: Annotated[timedelta, Option("--for", parser=duration, metavar="DURATION", help="How long, such as 4h.")],
    reason: Reason = "",
    policy: PolicyFile = POLICY,
    database: DatabaseFile = DATABASE,
) -> None:
    """Give a tenant a tier at once, for a while."""
    from advisor.changes import drafting
    from advisor.policy.loading import load_policy

    loaded = load_policy(policy)
    store, actor, now = _begin(database)
    target = drafting.tier_target(loaded, tenant, tier)
    _follow_up(store, policy, [drafting.override(store, loaded, target, actor, now, lasts, reason)])


def pause(reason: Reason = "", database: DatabaseFile = DATABASE) -> None:
    """Stop the daemon from starting changes of its own."""
    from advisor.changes import decisions

    decisions.pause(*_begin(database), reason)
    say("Paused. Approvals, overrides, rollbacks and windows go on, and whatever is temporary still ends on time.")


def resume(database: DatabaseFile = DATABASE) -> None:
    """End a pause."""
    from advisor.changes import decisions

    decisions.resume(*_begin(database))
    say("Resumed.")


def person() -> str:
    """Who runs this command, for the journal. Never the name that stands for the daemon's own decisions."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
    return f"user {name}" if name == ADVISOR else name


def _begin(database: Path) -> tuple["Store", str, datetime]:
    from advisor.store.database import Store

    return Store.open(database), person(), SystemClock().now()


def _follow_up(store: "Store", policy: Path, decided: Sequence[Proposal], even_if_none: bool = False) -> None:
    from advisor.cli.carrying_out import carry_out

    if decided or even_if_none:
        carry_out(store, policy, decided)
    else:
        say("There was nothing to do.")
