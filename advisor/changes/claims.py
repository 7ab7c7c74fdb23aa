"""Finds the tenants that press against their quotas, and what each may claim of the free capacity."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from math import inf

import numpy as np

from advisor.advice.floors import least_ingress
from advisor.advice.guardrails import Conditions
from advisor.advice.lending import Claim
from advisor.advice.live import LiveView, persists
from advisor.changes.observing import is_set_by_others
from advisor.domain.clock import DAY, HOUR
from advisor.domain.journal import Happening
from advisor.domain.proposal import ADVISOR, Origin, Proposal, State
from advisor.domain.quota import NO_QUOTA, RESOURCES, Resource, allowance, effective
from advisor.domain.window import MINUTES_IN_DAY
from advisor.planning.standing import InForce
from advisor.policy.tenants import TenantRule
from advisor.store.database import Store
from models.series import Numbers
from models.thresholds import CAP_HOLDS, FIRST_CALL, LOAN_HEADROOM, LOAN_KEPT, PRESSING

_AFTER_ROLLBACK = HOUR  # before a tenant whose loan a person took back may borrow again
_EASED = 1.3  # times its quota


@dataclass(frozen=True)
class Claimant:
    tenant: str
    name: str | None
    resource: Resource
    share: float  # of its rate, on its busiest broker
    loan: Proposal | None
    may_borrow: bool  # otherwise, what it is allowed can only be proposed
    claim: Claim


class Limits:
    """Each tenant's raw quota, as arrays. They are worked out again only when a quota or the tenants change."""

    def __init__(self) -> None:
        self._source: object = None
        self._limits: dict[Resource, Numbers] = {}

    def of(self, store: Store, tenants: tuple[str, ...]) -> dict[Resource, Numbers]:
        seen = store.quotas.seen()
        if self._source != (seen, tenants):
            quotas = [effective(seen, tenant) for tenant in tenants]
            self._limits = {resource: np.array([quota.limit(resource) for quota in quotas]) for resource in RESOURCES}
            self._source = seen, tenants
        return self._limits


class Claims:
    """One cycle's."""

    def __init__(self, store: Store, view: LiveView, conditions: Conditions, may_lend: bool) -> None:
        self.loans = {(loan.tenant, loan.target.sets[0]): loan for loan in store.proposals.open([State.LENT])}
        self._store, self._view, self._conditions, self._may_lend = store, view, conditions, may_lend
        self._policy, self._terms = view.policy, view.policy.cluster.platform.loans

    @cached_property
    def in_force(self) -> InForce:
        return InForce(self._store, self._policy)

    def on(self, resource: Resource, limits: Numbers) -> list[Claimant]:
        """Of those that are throttled, near their quota, or borrowing. An unknown reading moves nothing."""
        recent = self._view.recent
        usage, shares, peaks = recent.usage[resource], self._view.shares(resource), self._view.likely_peaks(resource)
        pressing = peaks * np.fmin(shares, 1) >= PRESSING * limits
        if usage.throttled is not None:
            pressing |= usage.throttled[:, -1]
        pressing[[recent.rows[t] for t, key in self.loans if key is resource and t in recent.rows]] = True
        rows = np.flatnonzero(pressing & np.isfinite(usage.mean[:, -1])).tolist()
        claimants = (self._claimant(row, resource, float(shares[row]), float(peaks[row])) for row in rows)
        return list(filter(None, claimants))

    def _claimant(self, row: int, resource: Resource, measured_share: float, peak: float) -> Claimant | None:
        recent, policy, parts = self._view.recent, self._policy, self._view.parts(resource)
        tenant, usage = recent.tenants[row], recent.usage[resource]
        name, loan = recent.names.get(tenant), self.loans.get((tenant, resource))
        rule = policy.rule_for(tenant, name)
        if rule.hard_limit or self.in_force.why_no_raise(tenant, resource, self._view.now):
            return None
        if loan is None and self._was_just_lowered(tenant, resource):
            return None
        may_borrow = loan is not None or self._may_borrow(tenant, name, resource)
        throttled = np.zeros(1, bool) if usage.throttled is None else usage.throttled[row]
        if not (may_borrow or persists(throttled)):
            return None

        # An unknown share counts as the whole in what the tenant needs, and as even in the broker's traffic.
        share = allowance(parts, measured_share, 0) if measured_share > 0 else 1.0
        use = float(usage.mean[row, -1]) * (share if measured_share > 0 else 1 / parts)
        base = self.in_force.raw_without_loans(tenant, self._view.now).limit(resource)
        limit = max(loan.spread.to_raw(loan.target.quota).limit(resource), base) if loan else base
        is_job = self._takes_all_it_gets(tenant, resource, rule, loan)
        most = policy.ladder[rule.max_tier].limit(resource) * share if rule.max_tier else inf
        if self._conditions.paused or (is_job and self._conditions.recovering):
            most = min(most, limit)
        elif self._conditions.recovering or not may_borrow:  # what it gets then cannot be recalled
            most = min(most, max(FIRST_CALL * base, limit))
        most = min(most, self._after_strain(tenant, resource, loan, limit))
        # A broker goes on reporting a throttle for a minute after a loan has ended it.
        is_tried = loan is not None and loan.moved_at < recent.end - recent.step / 2
        is_relieved = is_tried and float(usage.peak[row, -1]) * share < PRESSING * limit
        claim = Claim(
            base,
            limit,
            use,
            peak * share,
            is_throttled=bool(throttled[-1]) and not is_relieved,
            weight=rule.priority.weight,
            first=self._urgent_rate(tenant, resource, rule, loan) * share if is_job else FIRST_CALL * base,
            keeps=self._keeps(loan, limit, share, is_job),
            least=least_ingress(rule) * share if resource is Resource.INGRESS else 0,
            most=most,
        )
        return Claimant(tenant, name, resource, share, loan, may_borrow, claim)

    def _may_borrow(self, tenant: str, name: str | None, resource: Resource) -> bool:
        if not (self._may_lend and self._policy.lends_to(tenant, name)):
            return False
        if self.in_force.original(tenant).shared_in:  # leaving it would edit a quota that belongs to someone else
            return False
        return not is_set_by_others(self._store, tenant, [resource], self.in_force.lasting(tenant))

    def _after_strain(self, tenant: str, resource: Resource, loan: Proposal | None, limit: float) -> float:
        """A cap that only delays called for is eased a little at a time, since no reading shows how much would fit."""
        caps = [layer for layer in self.in_force.layers_over(tenant, resource) if layer.is_on_strain]
        if not caps:
            return inf
        moved_at = loan.moved_at if loan else caps[-1].applied_at or self._view.now
        return limit if self._is_within(moved_at, CAP_HOLDS) else _EASED * limit

    def _was_just_lowered(self, tenant: str, resource: Resource) -> bool:
        """A person has taken its loan back, or has edited the default that it inherits."""
        store, source, now = self._store, self.in_force.source_of(tenant, resource), self._view.now
        undone = store.proposals.find([State.UNDOING, State.ROLLED_BACK], tenant, last=len(RESOURCES))
        taken_back = (loan for loan in undone if loan.is_loan and loan.undo and loan.undo.by != ADVISOR)
        if any(self._is_within(loan.until, _AFTER_ROLLBACK) for loan in taken_back):
            return True
        edits = store.journal.find(kinds=[Happening.DRIFT], tenant=source, since=now - DAY) if source != tenant else []
        return any((e.after or NO_QUOTA).limit(resource) < (e.before or NO_QUOTA).limit(resource) for e in edits)

    def _takes_all_it_gets(self, tenant: str, resource: Resource, rule: TenantRule, loan: Proposal | None) -> bool:
        """As a long job or a flood does. It comes after the services, and nothing is kept ready for it."""
        stays_throttled = bool(loan and loan.borrowing and loan.borrowing.throttled_for >= self._terms.stays)
        is_capped = any(layer.origin is Origin.EPISODE for layer in self.in_force.layers_over(tenant, resource))
        return stays_throttled or is_capped or rule.workload == "batch" or self._volume(tenant, resource) > 0

    def _urgent_rate(self, tenant: str, resource: Resource, rule: TenantRule, loan: Proposal | None) -> float:
        """What a job needs to meet `finish_by`. Under a live cap, it is the tenant's own lasting quota."""
        if rule.finish_by is None:
            return self.in_force.base(tenant)[resource] or 0.0
        left = self._volume(tenant, resource) - (loan.borrowing.moved if loan and loan.borrowing else 0)
        clock = self._view.now.astimezone(self._policy.timezone)
        minutes = (rule.finish_by - 60 * clock.hour - clock.minute) % MINUTES_IN_DAY or 1
        return max(left, 0) / (60 * minutes)

    def _volume(self, tenant: str, resource: Resource) -> float:
        advice = self._view.expected.plan.advice.get(tenant)
        return (advice and advice.volume[resource]) or 0.0

    def _keeps(self, loan: Proposal | None, limit: float, share: float, is_job: bool) -> float:
        """A loan stays for a while, and through a lull. After that, one that met a burst is kept ready for the next."""
        if loan is None or loan.borrowing is None:
            return 0.0
        is_ready = not is_job and self._is_within(loan.borrowing.needed_at, LOAN_KEPT)
        kept = LOAN_HEADROOM * loan.borrowing.peak if is_ready else 0.0
        lately = LOAN_HEADROOM * self._view.highest(loan.tenant, loan.target.sets[0]) * share
        lately *= self._is_within(loan.borrowing.needed_at, self._terms.stays)
        return max(kept, limit if self._is_within(loan.moved_at, self._terms.stays) else min(lately, limit))

    def _is_within(self, moment: datetime | None, length: timedelta) -> bool:
        return moment is not None and abs(self._view.now - moment) < length
