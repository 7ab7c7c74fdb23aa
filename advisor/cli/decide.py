"""Commands that record a decision. A running daemon carries it out; with none, the command does."""

import getpass
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm

from advisor.cli.options import DATABASE, POLICY, DatabaseFile, PolicyFile, duration, moment
from advisor.domain.clock import SystemClock
from advisor.domain.errors import AdvisorError, InputError
from advisor.domain.proposal import ADVISOR, Proposal, State
from advisor.domain.tenant import printable
from advisor.domain.units import count
from advisor.reports.terminal import say

if TYPE_CHECKING:
    from advisor.store.database import Store

Numbers = Annotated[list[int] | None, Argument(metavar="[PROPOSAL]...", help="Numbers, as `proposals` shows them.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first. Only a terminal is ever asked.")]
Reason = Annotated[str, Option(help="Why, for the journal.")]


def approve(
    numbers: Numbers = None,
    every: Annotated[bool, Option("--all", help="Every proposal that is waiting.")] = False,
    lasts: Annotated[
        timedelta | None, Option("--for", parser=duration, metavar="DURATION", help="Only for this long, such as 1d.")
    ] = None,
    yes: Yes = False,
    policy: PolicyFile = POLICY,
    database: DatabaseFile = DATABASE,
) -> None:
    """Approve proposals, with their steps and windows."""
    from advisor.changes import decisions

    if bool(numbers) == every:
        raise InputError("Name the proposals to approve, or give --all.")
    store, actor, now = _begin(database)
    if every:
        chosen = [p for p in store.proposals.open([State.PENDING]) if p.expires > now and actor not in p.approvers]
    else:
        chosen = [store.proposals.get(number) for number in dict.fromkeys(numbers or ())]
    warned = _warn({p.tenant: p.loss_warning for p in chosen if p.state is State.PENDING and p.loss_warning})
    if chosen and (every or warned):
        _ask(f"Approve {count(len(chosen), 'proposal')}?", chosen if every else (), yes)
    with store.transaction():
        now = SystemClock().now()
        decided = [decisions.approve(store, proposal.id, actor, now, lasts) for proposal in chosen]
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
    yes: Yes = False,
    policy: PolicyFile = POLICY,
    database: DatabaseFile = DATABASE,
) -> None:
    """Undo changes, back to exactly what was there before."""
    from advisor.changes import decisions, drafting
    from advisor.policy.loading import load_policy

    if bool(numbers) == bool(since):
        raise InputError("Name the proposals to roll back, or give --since.")
    store, actor, now = _begin(database)
    start = moment(since, now) if since else None
    chosen = decisions.approved_since(store, start) if start else [store.proposals.get(n) for n in numbers or ()]
    warned = _warn(drafting.rollback_warnings(store, load_policy(policy), chosen))
    if start and chosen:
        _ask(f"Roll back {count(len(chosen), 'change')}, and any since then that they replaced?", chosen, yes)
    elif warned:
        _ask("Roll back all the same?", (), yes)
    with store.transaction():
        now = SystemClock().now()
        if start:
            undone = decisions.roll_back_since(store, start, actor, now, reason)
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
    yes: Yes = False,
    policy: PolicyFile = POLICY,
    database: DatabaseFile = DATABASE,
) -> None:
    """Give a tenant a tier at once, for a while."""
    from advisor.changes import drafting
    from advisor.policy.loading import load_policy

    loaded = load_policy(policy)
    store, actor, now = _begin(database)
    target = drafting.tier_target(loaded, tenant, tier)
    if _warn({tenant: drafting.draft_override(store, loaded, target, actor, now, lasts).loss_warning}):
        _ask("Override it all the same?", (), yes)
    _follow_up(store, policy, [drafting.override(store, loaded, target, actor, SystemClock().now(), lasts, reason)])


def adopt(yes: Yes = False, policy: PolicyFile = POLICY, database: DatabaseFile = DATABASE) -> None:
    """Move the database to a cluster that was rebuilt, and so has a new id.

    History stays. Our changes stay ours where the new cluster has the same quotas, and the rest are void.
    """
    from advisor.changes import identity
    from advisor.clusters.connect import open_cluster
    from advisor.policy.loading import load_policy
    from advisor.store.facts import CLUSTER_ID

    loaded = load_policy(policy)
    store, actor, _ = _begin(database)
    store.belong_to(loaded.cluster.name)
    if (cluster := open_cluster(loaded, SystemClock())) is None:
        raise InputError("The policy gives no cluster.kind, so there is no cluster to adopt.")
    with closing(cluster):
        new_id = cluster.health().cluster_id
        if new_id is None or not identity.mismatch(store, new_id):
            say("The database already belongs to this cluster.")
            return
        old_id = store.facts.get(CLUSTER_ID)
        _ask(f"Move it from {old_id} to {new_id}? Whatever is still set on {old_id} will not be undone.", (), yes)
        voided = identity.adopt(store, new_id, cluster.quotas(), actor, SystemClock().now())
    say(f"The database now belongs to {new_id}.")
    for proposal in voided:
        say(f"Proposal {proposal.id} for {proposal.tenant} is void, since this cluster lacks it: {proposal.target}.")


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


def _warn(warnings: Mapping[str, str | None]) -> bool:
    for tenant, warning in warnings.items():
        if warning:
            print(printable(f"{tenant}: {warning}"), file=sys.stderr)
    return any(warnings.values())


def _ask(question: str, about: Sequence[Proposal], yes: bool) -> None:
    """A script is not asked, since nobody is there to answer."""
    if yes or not (sys.stdin and sys.stdin.isatty()):
        return
    for proposal in about:
        print(printable(f"{proposal.id:>5}  {proposal.tenant}: {proposal.target}"), file=sys.stderr)
    if not confirm(printable(question), err=True):
        raise AdvisorError("Nothing was changed.")


def _begin(database: Path) -> tuple["Store", str, datetime]:
    from advisor.store.database import Store

    return Store.open(database), person(), SystemClock().now()


def _follow_up(store: "Store", policy: Path, decided: Sequence[Proposal], even_if_none: bool = False) -> None:
    from advisor.cli.carrying_out import carry_out

    if decided or even_if_none:
        carry_out(store, policy, decided)
    else:
        say("There was nothing to do.")
