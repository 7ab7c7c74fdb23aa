"""One tenant's target: a tier or a cap for each resource, less any cut that the data cannot support."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from math import ceil

from advisor.advice.caps import JOB_ROOM, Cap, plan_caps, windows_of
from advisor.advice.coverage import BETWEEN_RUNS, INFERRED, cluster_doubt, tenant_doubts, was_caught
from advisor.advice.demand import SURGE
from advisor.advice.expectations import Expectation
from advisor.advice.profiles import Survey, has_our_cap, is_mostly_job, safe_quota
from advisor.advice.tiers import Need, TierChoice, choose_tier, tier_of
from advisor.advice.wording import noun
from advisor.domain.plan import Finding
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, RESOURCES, Quota, Resource
from advisor.domain.target import Target

_NO_SAFE_CAP = (
    "a cap under {} could lose its messages, and a higher one would not slow it; "
    "if its producers buffer less than assumed, give its rule a producer_buffer"
)


@dataclass(frozen=True, eq=False)
class Decision:
    target: Target
    needs: dict[Resource, Need]  # that the tier had to cover
    tier: TierChoice | None = None
    caps: dict[Resource, Cap] = field(default_factory=dict)
    declined: dict[Resource, str] = field(default_factory=dict)  # why a measured resource is kept
    no_cut: str | None = None


class Decider:
    def __init__(
        self, found: Survey, expected: dict[Resource, Expectation], findings: Iterable[Finding], now: datetime
    ) -> None:
        self._starves = {(finding.principal, finding.direction) for finding in findings if any(finding.minutes_behind)}
        self._found, self._expected, self._now = found, expected, now
        self._doubt = cluster_doubt(found.history, now, found.policy.guardrails.min_history)
        limited = RESOURCES if found.policy.cluster.platform.limits_requests else DIRECTIONS
        self._profiles = {r: profile for r, profile in found.profiles.items() if r in limited}
        self._doubts = {r: tenant_doubts(found, profile) for r, profile in self._profiles.items()}
        self._caps = {r: plan_caps(found, profile, expected[r].growth) for r, profile in self._profiles.items()}

    def decide(self, row: int) -> Decision:
        found = self._found
        tenant, rule = found.history.tenants[row], found.rules[row]
        current = found.standing.quotas.get(tenant, NO_QUOTA)
        measured = [resource for resource, profile in self._profiles.items() if profile.known_hours[row].any()]
        if not rule.managed:
            declined = dict.fromkeys(measured or RESOURCES, "the policy says that it is not managed")
            return Decision(Target(tenant, current, keep=RESOURCES), {}, declined=declined)

        caps = {r: self._caps[r][row] for r in measured if row in self._caps[r]}
        declined = {r: why for r in measured if (why := self._cannot_size(row, r, caps.get(r)))}
        caps = {resource: cap for resource, cap in caps.items() if resource not in declined}
        needs = {r: self._need(row, r) for r in measured if r not in caps and r not in declined}
        tier = self._tier(row, needs)
        rates = self._tier_rates(row, tier, needs) | {resource: cap.base for resource, cap in caps.items()}

        doubts = {r: why for r in measured if (why := self._doubt or self._doubts[r].get(row))}
        no_cut = next(iter(doubts.values()), INFERRED if tenant in found.history.inferred else None)
        for resource in caps:
            # Its victims dip as its rows begin, so this cap rests on harm that was seen. A person still decides.
            is_proven = (tenant, resource) in self._starves and was_caught(found, found.profiles[resource], row)
            if is_proven and not self._doubt and resource in doubts:
                del doubts[resource]
                no_cut = BETWEEN_RUNS
        if tier and not tier.covers and not rule.max_tier:
            doubts |= dict.fromkeys(needs, "no tier gives it room to catch up")
        doubts |= {r: why for r in measured if (why := found.standing.binding.refusal(tenant, [r]))}
        in_force = found.in_force(row)
        for resource, rate in rates.items():
            if resource in doubts and (
                (rate is not None and rate < in_force.limit(resource)) or self._narrows(row, resource)
            ):
                declined[resource] = doubts[resource]

        sets = [resource for resource in rates if resource not in declined]
        quota = Quota.build(lambda resource: rates[resource] if resource in sets else current[resource])
        caps = {resource: cap for resource, cap in caps.items() if resource in sets}
        keep = tuple(resource for resource in RESOURCES if resource not in sets)
        name = tier.name if tier and sets and not caps else None
        return Decision(Target(tenant, quota, name, windows_of(quota, caps), keep), needs, tier, caps, declined, no_cut)

    def _need(self, row: int, resource: Resource) -> Need:
        expected, headroom = self._expected[resource], self._found.policy.headroom
        is_job = is_mostly_job(self._found, self._profiles[resource], row)
        peak, room = float(expected.peak[row] * expected.scale[row]), min(JOB_ROOM, headroom) if is_job else headroom
        if is_job and peak and resource is Resource.INGRESS:
            room = max(room, ceil(10 * safe_quota(self._found, row, is_capped=False).limit(resource) / peak) / 10)
        return Need(peak, room)

    def _cannot_size(self, row: int, resource: Resource, cap: Cap | None) -> str | None:
        profile = self._profiles[resource]
        if cap:
            is_idle_cap = cap.is_at_floor and profile.peak[row] <= cap.base <= self._found.in_force(row).limit(resource)
            return _NO_SAFE_CAP.format(resource.show(cap.base)) if is_idle_cap and row in profile.offences else None
        # A tier for a capped job would lift the cap, and nothing shows whether that is safe.
        is_capped = has_our_cap(self._found, row, resource)
        if is_capped and row not in profile.jobs and (profile.hourly[row] > SURGE * profile.highest[row]).any():
            return "it is capped, and its last run is older than the history that plans are made from"
        is_held_job = row in profile.jobs and (is_capped or profile.held_at[row] < float("inf"))
        if profile.demand.pressure.capacity is None and (is_held_job or (is_capped and resource is Resource.REQUEST)):
            return f"it is capped, and with no capacity known for {noun(resource)} a raise may not be safe"
        return None

    def _narrows(self, row: int, resource: Resource) -> bool:
        """Whether a window of ours is in force. To move or drop it would be a cut at some hour."""
        ours = self._found.standing.targets.get(self._found.history.tenants[row])
        return ours is not None and any(window.quota[resource] != ours.quota[resource] for window in ours.windows)

    def _tier(self, row: int, needs: dict[Resource, Need]) -> TierChoice | None:
        if not needs:
            return None
        found, tenant = self._found, self._found.history.tenants[row]
        ours, changed = found.standing.targets.get(tenant), found.standing.changed.get(tenant)
        held = ours.tier if ours and ours.tier else tier_of(found.in_force(row), needs, found.policy)
        return choose_tier(needs, found.policy, found.rules[row], held, self._now - changed if changed else None)

    def _tier_rates(
        self, row: int, tier: TierChoice | None, needs: dict[Resource, Need]
    ) -> dict[Resource, float | None]:
        if tier is None:
            return {}
        quota = self._found.policy.ladder[tier.name]
        ours = self._found.standing.targets.get(self._found.history.tenants[row])
        # A tier with no request_percentage lifts only one that we set.
        return {r: quota[r] for r in needs if quota[r] is not None or (ours is not None and r in ours.sets)}
