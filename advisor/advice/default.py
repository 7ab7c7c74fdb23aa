"""Advice on the default quota, which binds every tenant that has none of its own."""

from collections.abc import Mapping
from dataclasses import replace

from advisor.advice.profiles import Survey
from advisor.advice.wording import length, some_of
from advisor.domain.plan import Advice, Replay, Role
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota
from advisor.domain.target import Target
from advisor.domain.tenant import DEFAULT_TENANT
from models.jobs import DAY_MINUTES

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
    inheriting.sort(key=lambda row: -max(profile.peak[row] for profile in found.profiles.values()))
    if unmanaged := [found.label(row) for row in inheriting if not found.rules[row].managed]:
        why = f"it would change the quota of {some_of(unmanaged)}, which the policy says not to manage"
        return result(unchanged, f"No advice, because {why}. Give each a quota of its own first.")
    if refusal := found.standing.binding.refusal(DEFAULT_TENANT, target.limits):
        return result(unchanged, f"No advice, because {refusal}.")
    if no_cut and quota.is_below(current):
        return result(unchanged, f"No advice, because {no_cut}.")
    bound = {found.label(row): advice[found.history.tenants[row]] for row in inheriting}
    if stranded := [name for name, one in bound.items() if _is_stranded(one, quota, current)]:
        why = f"{policy.default_tier} would throttle {some_of(stranded)}, for which the plan has no quota"
        return result(unchanged, f"No advice, because {why}. Give each a quota of its own first.")
    squeezed = [name for name, one in bound.items() if not _fits(one, tier, policy.headroom)]
    risk = "Low: every tenant that it binds has room under it."
    if squeezed:
        risk = f"It is too small for {some_of(squeezed)}: apply their own quotas first."
    summary = f"The policy's default_tier is {policy.default_tier}. It keeps a new tenant from filling the cluster."
    safe = Quota(max((one.safe.ingress or 0 for one in bound.values()), default=None))
    return replace(result(target, summary, risk), safe=safe, replay=_replay(found, inheriting, quota))


def _is_stranded(advice: Advice, quota: Quota, current: Quota) -> bool:
    """Whether the new default would cut below its needs, in a resource for which it gets nothing of its own."""
    needs = {resource: max(advice.peak[resource] or 0, advice.safe[resource] or 0) for resource in advice.target.keep}
    return any(quota.limit(resource) < min(need, current.limit(resource)) for resource, need in needs.items())


def _replay(found: Survey, inheriting: list[int], quota: Quota) -> Replay:
    profiles = found.profiles.items()
    over = [found.label(row) for row in inheriting if any(p.highest[row] > quota.limit(r) for r, p in profiles)]
    outcome = f"it throttles {some_of(over) if over else 'nobody'}"
    summary = f"Replayed on the last {length(found.days * DAY_MINUTES)} with no other change, {outcome}."
    return Replay(found.days, 0, 0, summary=summary, outcome=outcome)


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
