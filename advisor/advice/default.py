"""Advice on the default quota, which binds every tenant that has none of its own."""

from collections.abc import Mapping

from advisor.advice.profiles import Survey
from advisor.advice.wording import some_of
from advisor.domain.plan import Advice, Role
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota
from advisor.domain.target import Target
from advisor.domain.tenant import DEFAULT_TENANT

_SUITS = 0.8  # of tenants


def advise_default(found: Survey, advice: Mapping[str, Advice], no_cut: str | None) -> Advice:
    policy = found.policy
    current = found.standing.quotas.get(DEFAULT_TENANT, NO_QUOTA)

    def result(target: Target, summary: str, risk: str = "") -> Advice:
        return Advice(target, Role.SERVICE, summary, current=current, no_cut=no_cut, risk=risk)

    unchanged = Target(DEFAULT_TENANT, current, keep=RESOURCES)
    if policy.default_tier is None:
        return result(unchanged, _suggestion(found, advice, current))
    tier = policy.ladder[policy.default_tier]
    quota = tier.over(current)
    target = Target(DEFAULT_TENANT, quota, policy.default_tier, keep=tuple(r for r in RESOURCES if tier[r] is None))
    if quota == current:
        return result(target, f"The default quota is {policy.default_tier}, as the policy asks.")

    inheriting = [row for row, tenant in enumerate(found.history.tenants) if tenant not in found.standing.explicit]
    if unmanaged := [found.label(row) for row in inheriting if not found.rules[row].managed]:
        why = f"it would change the quota of {some_of(unmanaged)}, which the policy says not to manage"
        return result(unchanged, f"No advice, because {why}. Give each a quota of its own first.")
    if no_cut and quota.is_below(current):
        return result(unchanged, f"No advice, because {no_cut}.")
    squeezed = [
        found.label(row) for row in inheriting if not _fits(advice[found.history.tenants[row]], tier, policy.headroom)
    ]
    risk = "Low: every tenant that it binds has room under it."
    if squeezed:
        risk = f"It is too small for {some_of(squeezed)}: apply their own quotas first."
    summary = f"The policy's default_tier is {policy.default_tier}. It keeps a new tenant from filling the cluster."
    return result(target, summary, risk)


def _suggestion(found: Survey, advice: Mapping[str, Advice], current: Quota) -> str:
    state = "Nothing limits a new tenant" if current == NO_QUOTA else f"A new tenant gets {current}"
    for name, tier in found.policy.ladder.items():
        fitting = sum(_fits(one, tier, found.policy.headroom) for one in advice.values())
        if fitting >= _SUITS * len(advice):
            return f"{state}. `default_tier: {name}` in the policy would suit {fitting:,} of {len(advice):,} tenants."
    return f"{state}, and the policy names no default_tier."


def _fits(advice: Advice, tier: Quota, headroom: float) -> bool:
    room = 1 if advice.role is Role.JOB else headroom
    return all(room * (advice.peak[resource] or 0) <= tier.limit(resource) for resource in RESOURCES)
