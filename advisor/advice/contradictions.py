"""Whether a changed policy contradicts a proposal. Any other change leaves the proposal and its approval standing."""

from datetime import datetime
from zoneinfo import ZoneInfo

from advisor.advice.floors import least_ingress
from advisor.advice.guardrails import approvals_needed, needs_person
from advisor.domain.clock import DAY
from advisor.domain.proposal import Origin, Proposal, State
from advisor.domain.quota import DIRECTIONS, Quota, Resource
from advisor.domain.tenant import Entity
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode, TenantRule


def contradiction(proposal: Proposal, policy: Policy) -> str | None:
    """Why a proposal that is not applied yet must not be."""
    target, rule = proposal.target, policy.rule_for(proposal.tenant, proposal.name)
    mode = policy.mode_for(proposal.tenant, proposal.name)
    if mode is Mode.ADVISE:
        return "The policy no longer lets the advisor write this tenant's quota."
    if proposal.is_loan:
        is_allowed = policy.lends_to(proposal.tenant, proposal.name)
        return None if is_allowed else "The policy no longer allows loans to this tenant."
    if proposal.is_automatic and mode is not Mode.AUTO:
        return "Auto mode approved it, and the policy now asks for a person."
    if approvals_needed(policy.guardrails, rule, proposal.is_cut) > proposal.approvals_needed:
        return "The policy now asks for two approvers."
    is_undecided = not proposal.needs_person and (proposal.state is State.PENDING or proposal.is_automatic)
    if is_undecided and (why := needs_person(proposal.tenant, rule, proposal.is_cut, proposal.is_first)):
        return f"This tenant's policy changed. {why}"
    floor, ingress = least_ingress(rule), target.quota.limit(Resource.INGRESS)
    is_cut_below = Resource.INGRESS in target.sets and ingress < min(floor, proposal.current.limit(Resource.INGRESS))
    if is_cut_below and floor > proposal.floor and not proposal.loss_warning:
        return "It was made for smaller producer buffers than the policy now gives, so it could lose messages."
    tier = policy.ladder.get(target.tier or "")
    if target.tier and (tier is None or any(tier[key] != target.quota[key] for key in target.sets)):
        return f"The policy's tier {target.tier} changed."
    if proposal.origin not in (Origin.PLAN, Origin.REQUEST):
        return "With `writer: git` nothing temporary can be ended." if policy.cluster.writer == "git" else None
    if _is_out_of_range(proposal, target.quota, rule, policy):
        return "It is outside this tenant's min_tier or max_tier."
    return window_contradiction(proposal, policy)


def window_contradiction(proposal: Proposal, policy: Policy) -> str | None:
    """Why a proposal's windows must not open any more."""
    windows = proposal.target.windows
    if not windows:
        return None
    if not policy.cluster.allows_windows:
        return "The policy no longer allows windows."
    if proposal.zone and not _keep_the_same_time(ZoneInfo(proposal.zone), policy.timezone, proposal.created):
        return f"Its windows are in {proposal.zone}, and the policy's time zone is now {policy.timezone.key}."
    rule = policy.rule_for(proposal.tenant, proposal.name).model_copy(update={"min_tier": None})
    if any(_is_out_of_range(proposal, window.quota, rule, policy) for window in windows):
        return "A window is above this tenant's max_tier."
    return None


def _keep_the_same_time(one: ZoneInfo, other: ZoneInfo, start: datetime) -> bool:
    """As `UTC` and `Etc/UTC` do."""
    year = () if one.key == other.key else (start + days * DAY for days in range(366))
    return all(day.astimezone(one).utcoffset() == day.astimezone(other).utcoffset() for day in year)


def _is_out_of_range(proposal: Proposal, quota: Quota, rule: TenantRule, policy: Policy) -> bool:
    if not (rule.min_tier or rule.max_tier) or Entity.of(proposal.tenant).is_default:
        return False
    tiers = [policy.ladder[name] for name in policy.tiers_for(rule)]
    return any(
        (rule.min_tier and quota.limit(direction) < min(tier.limit(direction) for tier in tiers))
        or (rule.max_tier and quota.limit(direction) > max(tier.limit(direction) for tier in tiers))
        for direction in DIRECTIONS
        if direction in proposal.target.sets
    )
