"""Moves proposals along as time passes, the policy changes, and the cluster comes to match them."""

from dataclasses import replace
from datetime import datetime

from advisor.advice.contradictions import contradiction, window_contradiction
from advisor.advice.guardrails import Conditions, approvals_needed, is_cut, start_hold
from advisor.changes.decisions import undo
from advisor.changes.ledger import Ledger
from advisor.domain.binding import Binding
from advisor.domain.clock import MINUTE
from advisor.domain.journal import Happening
from advisor.domain.proposal import (
    ADVISOR,
    IN_FORCE,
    ON_CLUSTER,
    STORED,
    Origin,
    Proposal,
    State,
    Undo,
    by_tenant,
    original_of,
)
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.planning.standing import InForce
from advisor.policy.schema import Policy

_WAITING = (State.PENDING, State.APPROVED)
_OWN_CUTS = (Origin.PLAN, Origin.EPISODE)  # a person's wish is checked when it is to start


def lapse(ledger: Ledger, policy: Policy) -> None:
    """Ends what has run out of time, and what the policy has come to contradict."""
    for proposal in ledger.store.proposals.open((State.PENDING, *IN_FORCE)):
        if not proposal.has_started and proposal.expires <= ledger.now:
            why = "Nobody decided in time." if proposal.state is State.PENDING else "It could not start in time."
            ledger.move(proposal, State.EXPIRED, f"{why} {proposal.note or ''}".strip())
        elif proposal.until and proposal.until <= ledger.now:
            end(ledger, proposal, "Its time is up.")
        elif proposal.state not in STORED and (conflict := contradiction(proposal, policy)):
            undo(ledger, proposal, Undo(ADVISOR, State.VOIDED), conflict)
        elif conflict := window_contradiction(proposal, policy):
            why = f"{conflict} The base quota stays, and windows need a new approval."
            closed = replace(proposal, target=replace(proposal.target, windows=()), note=why)
            ledger.amend(closed, Happening.HELD, why)
        elif proposal.until and proposal.lasts and proposal.until > ledger.now + proposal.lasts + MINUTE:
            ledger.store.proposals.save(replace(proposal, until=ledger.now + proposal.lasts))  # the clock was set back
        elif proposal.target.windows and proposal.zone is None:  # format 1 did not record it
            ledger.store.proposals.save(replace(proposal, zone=policy.timezone.key))


def follow_binding(ledger: Ledger, binding: Binding) -> None:
    """Keeps each proposal's state true to whether its quota holds the tenant, and voids those that could not."""
    for proposal in ledger.store.proposals.open([State.NOT_BINDING] if binding.is_plain else (*STORED, *_WAITING)):
        why = binding.obstacle(proposal.tenant, proposal.target.limits)
        if proposal.state in _WAITING:
            if why and proposal.is_cut and proposal.origin in _OWN_CUTS and not proposal.has_started:
                ledger.move(proposal, State.VOIDED, f"It would not bind, because {why}.")
        elif why and proposal.state is not State.NOT_BINDING:
            ledger.move(proposal, State.NOT_BINDING, _not_binding(why))
        elif not why and proposal.state is State.NOT_BINDING:
            ledger.move(proposal, proposal.verdict or State.APPLIED, "It binds again.")


def _not_binding(why: str) -> str:
    return f"It is stored, but does not hold all that the tenant sends, because {why}."


def end(ledger: Ledger, proposal: Proposal, why: str) -> None:
    undo(ledger, proposal, Undo(ADVISOR, State.ENDED), why)


def end_needless_loans(ledger: Ledger, policy: Policy) -> None:
    """These end with no reading, since a loan that no longer raises its tenant's quota would lower it."""
    loans = ledger.store.proposals.open([State.LENT])
    if not loans:
        return
    in_force = InForce(ledger.store, policy)
    for loan in loans:
        if why := _why_needless(loan, in_force, policy, ledger.now):
            end(ledger, loan, why)


def _why_needless(loan: Proposal, in_force: InForce, policy: Policy, now: datetime) -> str | None:
    (resource,), quota, most = loan.target.sets, loan.target.quota, policy.rule_for(loan.tenant, loan.name).max_tier
    if why := in_force.why_no_raise(loan.tenant, resource, now):
        return why
    if loan.spread.to_raw(quota).limit(resource) <= in_force.raw_without_loans(loan.tenant, now).limit(resource):
        return "The tenant's own quota now gives it as much."
    if most and round(quota.limit(resource)) > policy.ladder[most].limit(resource):
        return "It is above the tenant's max_tier."
    return None


def recall_loans(ledger: Ledger, why: str) -> None:
    for loan in ledger.store.proposals.open([State.LENT]):
        end(ledger, loan, why)


def start(ledger: Ledger, policy: Policy, conditions: Conditions, live: dict[str, Quota]) -> None:
    """Lays each newly approved proposal over its tenant's quota, unless something holds it back."""
    in_force = None
    for tenant, stack in by_tenant(ledger.store.proposals.open(ON_CLUSTER)).items():
        for position, approved in enumerate(p for p in stack if not p.has_started):
            if in_force is None or position:  # the one before has changed what lies under this one
                in_force = InForce(ledger.store, policy)
            # What was a raise when it was proposed may be a cut by now.
            cuts = is_cut(approved.target, *in_force.under(tenant, approved.origin))
            proposal = replace(approved, is_cut=approved.is_cut or cuts)
            if cuts and not approved.is_cut and not _may_cut(proposal, policy):
                ledger.move(approved, State.VOIDED, "The quota has risen since it was proposed, so it would be a cut.")
            elif why := in_force.refusal(approved.target, approved.origin):
                ledger.move(approved, State.VOIDED, f"It cannot be applied, because {why}.")
            elif hold := start_hold(proposal, policy, conditions, proposal.is_automatic):
                ledger.hold(approved, hold)
            else:
                _lay(ledger, replace(proposal, original=original_of(stack, live.get(tenant, NO_QUOTA)), note=None))


def _may_cut(proposal: Proposal, policy: Policy) -> bool:
    needed = approvals_needed(policy.guardrails, policy.rule_for(proposal.tenant, proposal.name), cuts=True)
    return not proposal.is_automatic and len(proposal.approvers) >= needed


def _lay(ledger: Ledger, proposal: Proposal) -> None:
    ledger.store.proposals.save(proposal)
    for older in ledger.store.proposals.find(IN_FORCE, proposal.tenant):
        if older.has_started and older.id != proposal.id and _gives_way(older, proposal):
            end(ledger, older, f"Proposal {proposal.id} takes its place.")


def arrive(ledger: Ledger, stack: list[Proposal], binding: Binding) -> None:
    """The cluster now holds what this tenant's layers ask for."""
    for proposal in stack:
        if proposal.state is State.UNDOING and proposal.undo:
            replace(ledger, actor=proposal.undo.by).move(proposal, proposal.undo.becomes, proposal.note or "")
        elif proposal.state is State.APPROVED:
            why = binding.obstacle(proposal.tenant, proposal.target.limits)
            outcome = (State.NOT_BINDING, _not_binding(why)) if why else (State.APPLIED, "")
            ledger.move(replace(proposal, applied_at=ledger.now), *outcome)
    lasting = [p for p in stack if p.state in IN_FORCE and not p.is_temporary]
    for position, older in enumerate(lasting):
        if newer := next((p for p in lasting[position + 1 :] if set(older.target.sets) <= set(p.target.sets)), None):
            covered = replace(ledger.store.proposals.get(older.id), replaced_by=newer.id)
            ledger.move(covered, State.REPLACED, f"Proposal {newer.id} took its place.")


def _gives_way(older: Proposal, newer: Proposal) -> bool:
    """Whether a temporary layer should end because of a newer proposal, which it would otherwise hide."""
    if not older.is_temporary or not set(older.target.sets) <= set(newer.target.sets):
        return False
    if older.origin not in (Origin.EPISODE, Origin.THROTTLING, Origin.LOAN):  # a person's word yields only to another's
        return newer.is_temporary and not newer.is_automatic
    still_needed = newer.target.quota.keeping(older.target.keep, older.target.quota).is_below(older.target.quota)
    return newer.is_temporary or older.origin is Origin.EPISODE or not still_needed
