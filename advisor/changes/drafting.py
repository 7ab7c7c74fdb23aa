"""Turns a target into a proposal, and files those that people ask for."""

from dataclasses import replace
from datetime import datetime, timedelta

from advisor.advice.guardrails import approvals_needed, is_cut, needs_person
from advisor.changes.decisions import Refused, approve
from advisor.changes.ledger import Ledger
from advisor.domain.errors import InputError
from advisor.domain.plan import Replay
from advisor.domain.proposal import Origin, Proposal, State
from advisor.domain.quota import RESOURCES
from advisor.domain.target import Target
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.planning.standing import InForce
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode
from advisor.store.database import Store


def draft(
    policy: Policy, in_force: InForce, target: Target, name: str | None, origin: Origin, summary: str, now: datetime
) -> Proposal:
    tenant = target.tenant
    current, windows = in_force.under(tenant, origin)
    cuts = is_cut(target, current, windows)
    rule = policy.rule_for(tenant, name)
    return Proposal(
        target=target,
        origin=origin,
        summary=summary,
        created=now,
        expires=now + policy.guardrails.proposal_expiry,
        current=current,
        spread=in_force.spread(tenant, 1 if origin is Origin.THROTTLING else target.spare_brokers),
        terms=policy.fingerprint_for(tenant, name, target.tier),
        is_cut=cuts,
        name=name,
        owner=rule.owner,
        needs_person=needs_person(tenant, rule, cuts, is_first=tenant not in in_force.raw),
        approvals_needed=approvals_needed(policy.guardrails, rule, cuts),
    )


def tier_target(policy: Policy, tenant: str, tier: str) -> Target:
    known = next((name for name in policy.ladder if name == tier or name.lower() == tier.lower()), None)
    if known is None:
        raise InputError(f"There is no tier {tier}. The tiers are {', '.join(policy.ladder)}.")
    quota = policy.ladder[tier if tier in policy.ladder else known]
    return Target(tenant, quota, known, keep=tuple(resource for resource in RESOURCES if quota[resource] is None))


def request(
    store: Store,
    policy: Policy,
    target: Target,
    actor: str,
    now: datetime,
    lasts: timedelta | None = None,
    replay: Replay | None = None,
) -> Proposal:
    """Files someone's wish for a tier, for an approver to decide."""
    with store.transaction():
        proposal = draft_request(store, policy, target, actor, now, lasts)
        return Ledger(store, now, actor).file(replace(proposal, replay=replay))


def draft_request(
    store: Store, policy: Policy, target: Target, actor: str, now: datetime, lasts: timedelta | None
) -> Proposal:
    """Refuses a wish that is outside the tenant's `min_tier` and `max_tier`, or is already waiting."""
    proposal = _asked_for(store, policy, target, Origin.REQUEST, f"Requested by {actor}.", now)
    allowed = policy.tiers_for(policy.rule_for(target.tenant, proposal.name))
    if target.tier not in allowed:
        raise Refused(f"The policy allows {target.tenant} only {', '.join(allowed)}.")
    for waiting in store.proposals.find([State.PENDING], target.tenant):
        if (waiting.target, waiting.lasts) == (target, lasts):
            raise Refused(f"Proposal {waiting.id} already asks for that.")
    return replace(proposal, lasts=lasts, needs_person="A request always needs an approver.")


def override(
    store: Store, policy: Policy, target: Target, actor: str, now: datetime, lasts: timedelta, why: str = ""
) -> Proposal:
    """A person's temporary word over whatever else is in force. It counts as their approval."""
    if policy.cluster.writer == "git":
        raise Refused("With `writer: git` the advisor writes nothing, so it can neither start nor end an override.")
    with store.transaction():
        proposal = _asked_for(store, policy, target, Origin.OVERRIDE, why or f"Override by {actor}.", now)
        proposal = replace(proposal, lasts=lasts, needs_person="An override is for people to approve.")
        return approve(store, Ledger(store, now, actor).file(proposal).id, actor, now)


def _asked_for(store: Store, policy: Policy, target: Target, origin: Origin, summary: str, now: datetime) -> Proposal:
    store.belong_to(policy.cluster.name)
    tenant, in_force = target.tenant, InForce(store, policy)
    name = store.history.names().get(tenant)
    if tenant not in {*in_force.raw, *store.history.tenants(), DEFAULT_TENANT}:
        raise InputError(f"There is no tenant {tenant} in the history or among the cluster's quotas.")
    if policy.mode_for(tenant, name) is Mode.ADVISE:
        cause = "its mode is advise" if policy.rule_for(tenant, name).managed else "it is not managed"
        raise Refused(f"The policy forbids writing a quota for {tenant}: {cause}.")
    return draft(policy, in_force, target, name, origin, summary, now)
