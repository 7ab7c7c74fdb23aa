"""The live path's proposals: a cap on an offender, and a raise for a throttled service that cannot borrow."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

from advisor.advice.floors import least_ingress, least_request_time
from advisor.advice.guardrails import A_FIFTH, Conditions, moved
from advisor.advice.live import LiveView, Offender, capped, is_draining
from advisor.advice.spreads import during_flood
from advisor.advice.steps import Pace
from advisor.advice.wording import noun
from advisor.changes.drafting import draft
from advisor.changes.ledger import Ledger
from advisor.changes.lending import Raise
from advisor.changes.lifecycle import end
from advisor.domain.clock import DAY, HOUR, WEEK, floor_time
from advisor.domain.history import STEP
from advisor.domain.journal import Happening
from advisor.domain.platform import Health
from advisor.domain.proposal import IN_FORCE, STORED, Origin, Proposal, State
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.target import Target
from advisor.planning.standing import InForce
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode
from advisor.store.database import Store
from advisor.store.facts import HEALTH
from models.thresholds import CAP_HOLDS

LASTS = {Origin.EPISODE: HOUR, Origin.THROTTLING: DAY}  # unless it is still needed then
_NOT_RETURNED = [state for state in State if state is not State.RETURNED]
_SPARE = 0.5  # a capped tenant that uses less of its cap than this has finished
_CLEAR_CUT = 0.9  # of the present rate: a higher cap would change nothing
_CLEAR_RAISE = 1.5  # times the present quota: a tier that is closer would not help for long


class Stopgaps:
    """One cycle's look at them. Use it inside a transaction."""

    def __init__(self, store: Store, policy: Policy, view: LiveView, conditions: Conditions, may_lend: bool) -> None:
        self._may_lend = may_lend
        self._store = store
        self._policy = policy
        self._view = view
        self._conditions = conditions
        self._now = conditions.now
        self._ledger = Ledger(store, conditions.now)

    def cap(self, offenders: list[Offender]) -> None:
        for tenant in dict.fromkeys(offender.tenant for offender in offenders):
            counts = [offender for offender in offenders if offender.tenant == tenant]
            if not self._may_suggest(tenant, Origin.EPISODE):
                continue
            live = self._in_force.without_loans(tenant, self._now)
            name = self._view.recent.names.get(tenant)
            may_borrow = self._may_lend and self._policy.lends_to(tenant, name)
            if may_borrow and self._view.full and self._policy.mode_for(tenant, name) is Mode.AUTO:
                # Half of the room comes as a loan on top of the cap, since a loan gives way as others rise.
                counts = [replace(o, cap=min(o.cap, float(f"{(o.cap + o.baseline) / 2:.2g}"))) for o in counts]
            safe = self._safe_quota(tenant)
            caps = {o.resource: cap for o in counts if (cap := _useful_cap(o, live, safe))}
            if caps := {r: cap for r, cap in caps.items() if self._can_bind(tenant, r)}:
                takes = " and ".join(f"{o.resource.show(o.rate)}, {o.part:.0%} of {noun(o.resource)}" for o in counts)
                summary = f"The cluster is full: {self._view.describe()}. {tenant} takes {takes}."
                slowdown = max(o.rate / caps[o.resource] for o in counts if o.resource in caps)
                risk = f"What it sends takes up to {slowdown:.1f} times as long, and it has to wait or buffer."
                risk += " While the cluster has room, it is lent more than the cap." * may_borrow
                self._file(capped(tenant, live, caps), Origin.EPISODE, summary, risk, safe)

    def raise_throttled(self, raises: list[Raise]) -> None:
        """For tenants that cannot borrow: a live cap is loosened, and a service is proposed a raise."""
        for tenant in dict.fromkeys(one.tenant for one in raises):
            theirs = (one for one in raises if one.tenant == tenant and not self._view.is_short_of(one.resource))
            rates = {one.resource: float(f"{one.rate:.2g}") for one in theirs}
            caps = [p for p in self._in_force.layers.get(tenant, ()) if p.origin is Origin.EPISODE]
            if not caps:
                self._propose_raise(tenant, rates)
            elif caps[-1].state in STORED:
                self._loosen(caps[-1], rates)

    def _propose_raise(self, tenant: str, rates: dict[Resource, float]) -> None:
        view, name = self._view, self._view.recent.names.get(tenant)
        if not self._may_suggest(tenant, Origin.THROTTLING) or self._is_meant_to_wait(tenant, name):
            return
        live, base, raised = self._in_force.live(tenant), self._in_force.base(tenant), {}
        for resource, room in rates.items():
            # With nothing to measure room against, one raise is all that a runaway can get.
            may_rise = view.room(resource).is_measured or live.limit(resource) <= 1.01 * base.limit(resource)
            rate = min(room, self._next_tier(live, resource))
            if may_rise and rate >= (1 + A_FIFTH) * live.limit(resource):
                raised[resource] = rate
        if raised:
            limits = " and ".join(f"{resource.show(live[resource])} of {noun(resource)}" for resource in raised)
            summary = f"{tenant} is throttled at {limits} while the cluster has room."
            risk = "If this is a runaway, it gets more of the cluster."
            self._file(capped(tenant, live, raised), Origin.THROTTLING, summary, risk)

    def _next_tier(self, live: Quota, resource: Resource) -> float:
        """The rate of the smallest tier that is clearly higher, or else of the largest."""
        rates = [rate for tier in self._policy.ladder.values() if (rate := tier[resource])]
        return min(
            (rate for rate in rates if rate >= _CLEAR_RAISE * live.limit(resource)), default=max(rates, default=0)
        )

    def review(self, episode_is_open: bool) -> None:
        """Withdraws what is no longer needed, and prolongs what auto mode started and is still needed."""
        stopgaps = [proposal for proposal in self._store.proposals.open() if proposal.origin in LASTS]
        throttled = self._view.throttled if stopgaps else {}
        for proposal in stopgaps:
            is_cap, tenant = proposal.origin is Origin.EPISODE, proposal.tenant
            # Not at each lull, or it would come and go.
            if proposal.state is State.PENDING and is_cap and not episode_is_open:
                self._ledger.move(proposal, State.SUPERSEDED, "The episode is over.")
            elif proposal.state in STORED and proposal.until:
                needed = tenant in throttled or any(self._uses(proposal, r) for r in proposal.target.sets)
                if is_cap and not needed:
                    end(self._ledger, proposal, "It is no longer needed.")
                elif (tenant in throttled if is_cap else needed) and self._may_prolong(proposal, proposal.until):
                    longer = replace(proposal, until=self._now + LASTS[proposal.origin])
                    self._ledger.amend(longer, Happening.EXTENDED, "It is still needed.")

    def _loosen(self, cap: Proposal, room: dict[Resource, float]) -> None:
        last, quota = self._store.quotas.last_write(cap.tenant), cap.target.quota
        rates = {r: rate for r, rate in room.items() if r in cap.target.sets and moved(quota.limit(r), rate)}
        if not rates or (last and abs(self._now - last.at) < CAP_HOLDS):
            return
        target = replace(cap.target, quota=Quota.build(rates.get).over(cap.target.quota))
        under = Target(cap.tenant, self._in_force.base(cap.tenant), windows=self._in_force.windows(cap.tenant))
        unheld = under.at(self._now, self._policy.timezone)
        if all(target.quota.limit(resource) >= unheld.limit(resource) for resource in target.sets):
            end(self._ledger, cap, "The cluster has room for all that its own quota allows.")
        else:
            why = f"The cluster has room, so the cap rises to {target}."
            self._ledger.amend(replace(cap, target=target), Happening.LOOSENED, why)

    def _can_bind(self, tenant: str, resource: Resource) -> bool:
        return self._in_force.binding.refusal(tenant, [resource]) is None

    def _safe_quota(self, tenant: str) -> Quota:
        """A flood has no known end, so it can fill all of its producers' buffers."""
        view = self._view
        least = least_ingress(self._policy.rule_for(tenant, view.recent.names.get(tenant)))
        request_time, ingress = view.highest(tenant, Resource.REQUEST), view.highest(tenant, Resource.INGRESS)
        return Quota(least, None, least_request_time(request_time, ingress, least))

    @cached_property
    def _in_force(self) -> InForce:
        return InForce(self._store, self._policy)

    def _is_meant_to_wait(self, tenant: str, name: str | None) -> bool:
        """A planned cap is meant to throttle. A planned tier is not, and a new service can look like a job."""
        workload = self._policy.rule_for(tenant, name).workload
        planned = [layer for layer in self._in_force.lasting(tenant)[-1:] if layer.origin is Origin.PLAN]
        if workload == "batch" or any(not layer.target.tier for layer in planned):
            return True
        return not (workload or planned) and bool(self._view.expected.is_job[self._view.recent.rows[tenant]])

    def _uses(self, proposal: Proposal, resource: Resource) -> bool:
        """Whether the tenant comes near its cap or, for a raise, near the quota that it would return to."""
        is_cap = proposal.origin is Origin.EPISODE
        limit = (proposal.target.quota if is_cap else self._in_force.base(proposal.tenant)).limit(resource)
        return self._view.highest(proposal.tenant, resource) >= _SPARE * limit

    def _may_prolong(self, proposal: Proposal, until: datetime) -> bool:
        is_held = self._conditions.paused or (proposal.is_cut and self._conditions.recovering)
        return proposal.is_automatic and not is_held and until - self._now < LASTS[proposal.origin] / 2

    def _may_suggest(self, tenant: str, origin: Origin) -> bool:
        policy, recent = self._policy, self._view.recent
        if policy.mode_for(tenant, recent.names.get(tenant)) is Mode.ADVISE:
            return False
        # Data from before the last write settled says nothing of the quota now in force.
        last = self._store.quotas.last_write(tenant)
        platform = policy.cluster.platform
        pace = Pace.of((self._store.facts.get(HEALTH) or Health()).settings, policy.guardrails.step_interval)
        settling = max(recent.step, pace.interval) if platform.cuts_in_steps else platform.settles_in
        if last and not (last.done and last.at + settling <= recent.end - recent.step):
            return False
        return not any(
            self._is_in_the_way(other, origin) for other in self._store.proposals.find(_NOT_RETURNED, tenant, last=20)
        )

    def _is_in_the_way(self, other: Proposal, origin: Origin) -> bool:
        if other.is_loan:
            return False
        if other.state is State.UNDOING or (other.state is State.APPROVED and other.has_started):
            return True
        if other.origin is origin:
            turned_down = other.state in (State.REJECTED, State.ROLLED_BACK, State.FAILED)
            return other.state in (State.PENDING, State.APPROVED) or (turned_down and self._now - other.created < DAY)
        # A raise gives way to a cap. A cap does not give way to a raise, and a person's word stands.
        return other.state in IN_FORCE and other.is_temporary and other.origin is not Origin.THROTTLING

    def _carried_over(self, target: Target, origin: Origin) -> Target:
        """With what an earlier stopgap of this kind set, since the new one takes its place."""
        earlier = [p for p in self._in_force.layers.get(target.tenant, ()) if p.origin is origin]
        sets = {resource for proposal in earlier for resource in proposal.target.sets}
        return replace(target, keep=tuple(resource for resource in target.keep if resource not in sets))

    def _file(self, target: Target, origin: Origin, summary: str, risk: str, safe: Quota = NO_QUOTA) -> None:
        """It has no replay: it answers the last few minutes, and there is no time to run weeks again."""
        tenant, recent, target = target.tenant, self._view.recent, self._carried_over(target, origin)
        name = recent.names.get(tenant)
        proposal = draft(self._policy, self._in_force, target, name, origin, summary, self._now, safe)
        if origin is Origin.EPISODE:
            spread = during_flood(proposal.spread, recent, tenant, self._in_force.health.brokers)
            needs_person = proposal.needs_person or self._why_not_alone(target)
            proposal = replace(proposal, spread=spread, needs_person=needs_person, is_on_strain=not self._view.full)
        self._ledger.file(replace(proposal, risk=risk, lasts=LASTS[origin], expires=self._now + LASTS[origin]))

    def _why_not_alone(self, target: Target) -> str | None:
        tenant, view = target.tenant, self._view
        if tenant in view.recent.inferred:
            return "Its usage is attributed by guesswork, so a cut needs a person."
        if not view.expected.is_job[view.recent.rows[tenant]]:
            end = floor_time(view.recent.end, STEP)  # the step under way is not stored, and would pass for an outage
            week = self._store.history.read(end - WEEK, end, STEP, [tenant])
            if any(is_draining(week, resource) for resource in target.sets):
                return "It seems to be draining a backlog, so capping it needs a person."
        return None


def _useful_cap(offender: Offender, live: Quota, safe: Quota) -> float | None:
    """A cap that loses no message, if that slows the tenant at all. A lower one will wait for a person."""
    present = _CLEAR_CUT * min(offender.rate, live.limit(offender.resource))
    return next((cap for cap in (max(offender.cap, safe[offender.resource] or 0), offender.cap) if cap < present), None)
