"""Works out the next write for each tenant from its layers. It reads nothing and writes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from advisor.advice.bystanders import Bystanders
from advisor.advice.guardrails import Conditions
from advisor.advice.steps import next_step, only_raised
from advisor.domain.journal import Write
from advisor.domain.platform import VERY_LARGE_RATE
from advisor.domain.proposal import ADVISOR, IN_FORCE, Origin, Proposal, State, layered, original_of
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Quota, inherited
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode

# `closing` is a daemon's clean shutdown. Only a running daemon opens windows, since nobody else would close them.
Holder = Literal["daemon", "closing", "command"]


@dataclass(frozen=True)
class Wait:
    why: str | None  # None: only until the next step is due
    until: datetime | None = None


@dataclass(frozen=True)
class Intents:
    policy: Policy
    conditions: Conditions
    holder: Holder
    live: dict[str, Quota]
    reading: Callable[[str], Quota]
    last_write: Callable[[str], Write | None]
    names: Callable[[], dict[str, str | None]]  # every known tenant, with its display name

    def wanted(self, stack: Sequence[Proposal], without: Sequence[Proposal] = ()) -> Quota:
        """The raw quota that this tenant's started proposals ask for now."""
        tenant = stack[0].tenant
        layers = [proposal for proposal in stack if proposal.state in IN_FORCE and proposal not in without]
        moment = (self.conditions.now, self.policy.timezone) if self.holder == "daemon" else None
        raw = layered(original_of(stack), layers, moment)
        if any(proposal.undo and proposal.undo.only_raises for proposal in stack):
            raw = only_raised(self.live.get(tenant, NO_QUOTA), raw, inherited(self.live, tenant))
        return self._whole(tenant, raw)

    def next(self, stack: Sequence[Proposal], wanted: Quota) -> Write | Wait:
        """For a tenant whose live quota is not the wanted one."""
        policy, now, cause = self.policy, self.conditions.now, cause_of(stack)
        tenant, platform = cause.tenant, policy.cluster.platform
        if policy.mode_for(tenant, cause.name) is Mode.ADVISE:
            return Wait("The policy no longer lets the advisor write this tenant's quota.")
        if policy.cluster.writer == "git":
            return Wait("Waiting for the patch to land; `export --approved` prints it.")
        live, under = self.live.get(tenant, NO_QUOTA), inherited(self.live, tenant)
        lowest, wait = self._lowest(stack, wanted, live)
        reading = self.reading(tenant) if platform.cuts_in_steps else None
        after = self._whole(tenant, next_step(live, wanted, lowest, under, reading))
        if after == live:
            return wait
        if harm := self._bystanders.harm(tenant, after):
            return Wait(harm)
        actor = cause.undo.by if cause.undo else ", ".join(cause.approvers)
        if cause.state is State.UNDOING:
            why = cause.note or "Undone."
        elif cause.state is State.APPROVED:
            why = cause.summary
        else:
            actor, why = ADVISOR, "A window opens or closes, or the tenant's spread over the brokers has moved."
        why = why if after == wanted else f"One step: {why}"
        return Write(tenant, live, after, now, cause.id, actor, why, last_cut=self._last_cut(tenant))

    def _lowest(self, stack: Sequence[Proposal], wanted: Quota, live: Quota) -> tuple[Quota, Wait]:
        """How far down a cut may go at this moment, and why no further."""
        conditions, tenant = self.conditions, stack[0].tenant
        shuts_windows = self.holder == "closing" and any(proposal.target.windows for proposal in stack)
        if conditions.recovering and not shuts_windows and not any(map(_is_urgent, stack)):
            return live, Wait("The cluster is recovering, and recovery is never throttled.")
        if self.policy.cluster.platform.cuts_in_steps and (last_cut := self._last_cut(tenant)):
            due = last_cut + self.policy.guardrails.step_interval
            if conditions.now < due:
                return live, Wait(None, due)
        own_ideas = [proposal for proposal in stack if proposal.state is State.APPROVED and proposal.is_automatic]
        if own_ideas and conditions.paused:
            return self.wanted(stack, without=own_ideas), Wait("The daemon is paused.")
        reading = self.reading(tenant)
        blind = [p for p in own_ideas if any(reading[d] is None for d in DIRECTIONS if d in p.target.sets)]
        if blind or (own_ideas and not conditions.fresh):
            why = "The newest usage is missing, stale or partial, which supports no cut."
            return self.wanted(stack, without=own_ideas), Wait(why)
        return wanted, Wait(None)

    def _last_cut(self, tenant: str) -> datetime | None:
        write, under = self.last_write(tenant), inherited(self.live, tenant)
        if write is None:
            return None
        return write.at if write.after.over(under).is_below(write.before.over(under)) else write.last_cut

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
    return max(reversed(stack), key=lambda p: (p.state is State.APPROVED, p.state is State.UNDOING))


def _is_urgent(proposal: Proposal) -> bool:
    """A person's override or rollback, which goes ahead even while the cluster recovers."""
    if proposal.undo:
        return proposal.undo.by != ADVISOR
    return proposal.state is State.APPROVED and proposal.origin is Origin.OVERRIDE
