"""Works out the next write for each tenant from its layers. It reads nothing and writes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from advisor.advice.bystanders import Bystanders
from advisor.advice.guardrails import Conditions
from advisor.advice.readings import Readings
from advisor.advice.steps import UNLIMITED, Pace, next_step
from advisor.domain.binding import Binding
from advisor.domain.journal import Write
from advisor.domain.platform import VERY_LARGE_RATE
from advisor.domain.proposal import ADVISOR, IN_FORCE, Origin, Proposal, State, layered, original_of
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Quota, inherited, precedence
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode

# `closing` is a daemon's clean shutdown. Only a running daemon opens windows, since nobody else would close them.
Holder = Literal["daemon", "closing", "command"]


@dataclass(frozen=True)
class Wait:
    why: str | None  # None: only until the next step is due
    until: datetime | None = None


class RecentCuts:
    """A broker's window takes a while to forget what was sent before a cut, and a second cut meanwhile adds to it.

    That holds across entries too: a cut of the default is a cut of everyone who inherits it.
    """

    def __init__(self, writes: Sequence[Write]) -> None:
        self._own: dict[str, datetime] = {}
        self._of_heirs: dict[str, datetime] = {}
        self._before = {write.tenant: write.before for write in writes}
        for write in writes:
            self.add(write)

    def add(self, write: Write) -> None:
        if at := write.cut_at:
            self._own[write.tenant] = at
            for entry in precedence(write.tenant)[1:]:
                self._of_heirs[entry] = max(at, self._of_heirs.get(entry, at))

    def just_removed(self, tenant: str) -> Quota:
        """The tenant's entry before its latest write. The broker still counts what was sent under it."""
        return self._before.get(tenant, NO_QUOTA)

    def own(self, tenant: str) -> datetime | None:
        return self._own.get(tenant)

    def latest(self, tenant: str) -> datetime | None:
        return max(filter(None, (self._of_heirs.get(tenant), *map(self._own.get, precedence(tenant)))), default=None)


@dataclass(frozen=True)
class Intents:
    policy: Policy
    conditions: Conditions
    holder: Holder
    live: dict[str, Quota]
    readings: Readings | None  # None unless they are fresh
    pace: Pace | None  # None: the platform takes a cut in one write
    cuts: RecentCuts
    names: Callable[[], dict[str, str | None]]  # every known tenant, with its display name

    def wanted(self, stack: Sequence[Proposal], without: Sequence[Proposal] = ()) -> Quota:
        """The raw quota that this tenant's started proposals ask for now."""
        layers = [proposal for proposal in stack if proposal.state in IN_FORCE and proposal not in without]
        moment = (self.conditions.now, self.policy.timezone) if self.holder == "daemon" else None
        return self._whole(stack[0].tenant, layered(original_of(stack), layers, moment))

    def next(self, stack: Sequence[Proposal], wanted: Quota) -> Write | Wait:
        """For a tenant whose live quota is not the wanted one."""
        policy, now, cause = self.policy, self.conditions.now, cause_of(stack)
        tenant = cause.tenant
        # Whatever is temporary ends, even for a tenant that the advisor may no longer change: it gets back what it had.
        is_ending = cause.state is State.UNDOING and cause.is_temporary
        if (policy.mode if is_ending else policy.mode_for(tenant, cause.name)) is Mode.ADVISE:
            return Wait("The policy no longer lets the advisor write this tenant's quota.")
        if policy.cluster.writer == "git":
            return Wait("Waiting for the patch to land; `export --approved` prints it.")
        live = self.live.get(tenant, NO_QUOTA)
        under = inherited(self.live, tenant).over(self._in_passing(tenant, live, wanted))
        lowest, wait = self._lowest(stack, wanted, live)
        # A user's first quota starts a new count on the broker, so what its client ids sent before does not matter.
        each_client, removed = Binding(self.live).of_each_client(tenant).over(UNLIMITED), self.cuts.just_removed(tenant)
        unlimited = Quota.build(lambda key: max(each_client.limit(key), removed[key] or 0))
        depth = self.pace.depth if self.pace else None
        after = self._whole(tenant, next_step(live, wanted, lowest, under, depth, unlimited))
        if after == live:
            return wait
        if not is_ending and (harm := self._bystanders.harm(tenant, after)):
            return Wait(harm)
        actor = cause.undo.by if cause.undo else ", ".join(cause.approvers)
        if cause.state is State.UNDOING:
            why = cause.note or "Undone."
        elif cause.state in (State.APPROVED, State.LENT):
            why = cause.summary
        else:
            actor, why = ADVISOR, "A window opens or closes, or the quota's size or per-broker value was adjusted."
        why = why if after == wanted else f"One step: {why}"
        is_cut = after.over(under).is_below(live.over(under))
        return Write(tenant, live, after, now, cause.id, actor, why, last_cut=self.cuts.own(tenant), is_cut=is_cut)

    def _in_passing(self, tenant: str, live: Quota, wanted: Quota) -> Quota:
        """What a user's clients can meet at the instant that its quota is removed, so the steps must lead there.

        A broker may still count a request against the user, and then holds it to the default user's quota even where
        the default pair hides that. A recovery allows no steps down, and must not keep a cap in place.
        """
        if self.conditions.recovering or DEFAULT_TENANT not in precedence(tenant)[1:]:
            return NO_QUOTA
        removed = [key for key in live.differing(wanted) if wanted[key] is None]
        return NO_QUOTA.keeping(removed, self.live.get(DEFAULT_TENANT, NO_QUOTA))

    def _lowest(self, stack: Sequence[Proposal], wanted: Quota, live: Quota) -> tuple[Quota, Wait]:
        """How far down a cut may go at this moment, and why no further."""
        conditions, tenant = self.conditions, stack[0].tenant
        is_last_chance = self.holder == "closing" and any(p.target.windows or p.is_loan for p in stack)
        if conditions.recovering and not is_last_chance and not any(map(_is_urgent, stack)):
            return live, Wait("The cluster is recovering, and recovery is never throttled.")
        if self.pace and (last_cut := self.cuts.latest(tenant)):
            due = last_cut + self.pace.interval
            if conditions.now < due:
                return live, Wait(None, due)
        own_ideas = [proposal for proposal in stack if proposal.state is State.APPROVED and proposal.is_automatic]
        if own_ideas and conditions.paused:
            return self.wanted(stack, without=own_ideas), Wait("The daemon is paused.")
        if not all(map(self._is_measured, own_ideas)):
            why = "The newest usage is missing, stale or partial, which supports no cut."
            return self.wanted(stack, without=own_ideas), Wait(why)
        return wanted, Wait(None)

    def _is_measured(self, proposal: Proposal) -> bool:
        readings, directions = self.readings, (key for key in proposal.target.sets if key in DIRECTIONS)
        return readings is not None and all(readings.shows(proposal.tenant, key) for key in directions)

    def _whole(self, tenant: str, raw: Quota) -> Quota:
        """Where a quota must give both rates, the one that is not set is spelled out as it would be inherited."""
        if not self.policy.cluster.platform.needs_both_rates or raw == NO_QUOTA or (raw.ingress and raw.egress):
            return raw
        return raw.over(inherited(self.live, tenant)).over(Quota(VERY_LARGE_RATE, VERY_LARGE_RATE))

    @cached_property
    def _bystanders(self) -> Bystanders:
        return Bystanders(self.policy, self.live, self.names)


def cause_of(stack: Sequence[Proposal]) -> Proposal:
    """The proposal that a write to this tenant is for."""
    return max(reversed(stack), key=lambda p: (p.state is State.APPROVED, p.state is State.UNDOING, p.moved_at))


def _is_urgent(proposal: Proposal) -> bool:
    """A person's override or rollback, which goes ahead even while the cluster recovers."""
    if proposal.undo:
        return proposal.undo.by != ADVISOR
    return proposal.state is State.APPROVED and proposal.origin is Origin.OVERRIDE
