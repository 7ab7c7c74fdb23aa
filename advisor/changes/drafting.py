"""Turns a target into a proposal, and files those that people ask for."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from advisor.advice.floors import least_ingress, loss_warning
from advisor.advice.guardrails import approvals_needed, is_cut, needs_person
from advisor.advice.steps import Pace
from advisor.changes.decisions import Refused, approve, with_fallback
from advisor.changes.ledger import Ledger
from advisor.domain.errors import InputError
from advisor.domain.plan import Replay
from advisor.domain.platform import Health
from advisor.domain.proposal import IN_FORCE, Origin, Proposal, State, by_tenant, layered, original_of
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota, effective
from advisor.domain.target import Target
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.domain.units import format_duration
from advisor.planning.standing import InForce
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode
from advisor.store.database import Store
from advisor.store.facts import HEALTH

_MAY_LOSE = "Messages may be lost, so this needs a person."


def draft(
    policy: Policy,
    in_force: InForce,
    target: Target,
    name: str | None,
    origin: Origin,
    summary: str,
    now: datetime,
    safe: Quota = NO_QUOTA,
) -> Proposal:
    """`safe` has the least quotas under which the tenant's producers lose nothing."""
    tenant = target.tenant
    current, windows = in_force.under(tenant, origin)
    cuts, is_first = is_cut(target, current, windows), tenant not in in_force.raw
    rule = policy.rule_for(tenant, name)
    warning = loss_warning(target, current, safe, rule)
    displaced = {entry: None for key in target.limits for entry in in_force.binding.by_client_id(tenant, key)}
    return Proposal(
        target=target,
        origin=origin,
        summary=summary,
        created=now,
        expires=now + policy.guardrails.proposal_expiry,
        current=current,
        spread=in_force.spread(tenant, 1 if origin is Origin.THROTTLING else target.spare_brokers),
        is_cut=cuts,
        is_first=is_first,
        zone=policy.timezone.key,
        displaces=tuple(displaced),
        loss_warning=warning,
        floor=least_ingress(rule),
        name=name,
        owner=rule.owner,
        needs_person=needs_person(tenant, rule, cuts, is_first) or (warning and _MAY_LOSE),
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
    with store.transaction():
        proposal = draft_override(store, policy, target, actor, now, lasts, why)
        return approve(store, Ledger(store, now, actor).file(proposal).id, actor, now)


def draft_override(
    store: Store, policy: Policy, target: Target, actor: str, now: datetime, lasts: timedelta, why: str = ""
) -> Proposal:
    if policy.cluster.writer == "git":
        raise Refused("With `writer: git` the advisor writes nothing, so it can neither start nor end an override.")
    proposal = _asked_for(store, policy, target, Origin.OVERRIDE, why or f"Override by {actor}.", now)
    _must_outlast_its_steps(store, policy, proposal, lasts)
    return replace(proposal, lasts=lasts, needs_person="An override is for people to approve.")


def rollback_warnings(store: Store, policy: Policy, proposals: Sequence[Proposal]) -> dict[str, str]:
    """By tenant: what a person must know before these are undone together."""
    in_force, undone, warnings = InForce(store, policy), {proposal.id for proposal in proposals}, {}
    for tenant, name in {p.tenant: p.name for p in proposals if p.has_started and p.state in IN_FORCE}.items():
        ours = [p for p in store.proposals.find((*IN_FORCE, State.REPLACED), tenant) if p.has_started]
        left = by_tenant(p for p in ours if p.id not in undone).get(tenant, ())
        after = with_fallback(store, tenant, layered(original_of(ours), left))
        rule, spread = policy.rule_for(tenant, name), in_force.spread(tenant)
        target, current = Target(tenant, spread.from_raw(after)), spread.from_raw(effective(in_force.raw, tenant))
        if warning := loss_warning(target, current, Quota(least_ingress(rule)), rule):
            warnings[tenant] = warning
    return warnings


def _asked_for(store: Store, policy: Policy, target: Target, origin: Origin, summary: str, now: datetime) -> Proposal:
    store.belong_to(policy.cluster.name)
    tenant, in_force = target.tenant, InForce(store, policy)
    name = store.history.names().get(tenant)
    if tenant not in {*in_force.raw, *store.history.tenants(), DEFAULT_TENANT}:
        raise InputError(f"There is no tenant {tenant} in the history or among the cluster's quotas.")
    if policy.mode_for(tenant, name) is Mode.ADVISE:
        cause = "its mode is advise" if policy.rule_for(tenant, name).managed else "it is not managed"
        raise Refused(f"The policy forbids writing a quota for {tenant}: {cause}.")
    if why := in_force.refusal(target, origin):
        raise Refused(f"{tenant} cannot be given this quota, because {why}.")
    # A person's cut is often an answer to a flood, so a tenant's usual demand is no guide to what it will buffer.
    plan = store.plans.latest([tenant])
    advice = plan.advice.get(tenant) if plan else None
    safe = Quota(least_ingress(policy.rule_for(tenant, name))).over(advice.safe if advice else NO_QUOTA)
    return draft(policy, in_force, target, name, origin, summary, now, safe)


def _must_outlast_its_steps(store: Store, policy: Policy, proposal: Proposal, lasts: timedelta) -> None:
    if not policy.cluster.platform.cuts_in_steps:
        return
    pace = Pace.of((store.facts.get(HEALTH) or Health()).settings, policy.guardrails.step_interval)
    present, wanted = effective(store.quotas.seen(), proposal.tenant), proposal.spread.to_raw(proposal.target.quota)
    if timedelta(0) < lasts <= (steps := pace.time_to_cut(present, wanted.keeping(proposal.target.keep, present))):
        raise Refused(f"Its steps take {format_duration(steps)}, so it would end before it binds. Give it longer.")
