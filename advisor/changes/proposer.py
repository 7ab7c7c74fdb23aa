"""Files what a plan wants as proposals, and lets auto mode approve what the guardrails allow."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from advisor.advice.contradictions import contradiction
from advisor.advice.guardrails import Conditions, auto_hold, differs, is_relief
from advisor.advice.live import is_draining
from advisor.changes.decisions import approve
from advisor.changes.drafting import draft
from advisor.changes.ledger import Ledger
from advisor.changes.lifecycle import lapse
from advisor.changes.observing import is_set_by_others
from advisor.domain.clock import DAY, HOUR, WEEK, floor_time
from advisor.domain.history import STEP
from advisor.domain.journal import Happening
from advisor.domain.plan import Advice, Plan
from advisor.domain.proposal import ADVISOR, STORED, Origin, Proposal, State, by_tenant
from advisor.domain.target import Target
from advisor.planning.standing import InForce
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode
from advisor.store.database import Store

_STALE_PLAN = 2 * DAY  # after an outage, or while planning keeps failing
_AFTER_RELEASE = DAY


def propose(store: Store, policy: Policy, plan: Plan, now: datetime) -> list[Proposal]:
    with store.transaction():
        ledger = Ledger(store, now)
        lapse(ledger, policy)
        in_force = InForce(store, policy)
        wishes = [*plan.advice.values(), *filter(None, [plan.default])]
        drafts = {p.tenant: p for advice in wishes if (p := _worthwhile(advice, policy, in_force, now))}
        for old in store.proposals.open([State.PENDING]):
            new = drafts.get(old.tenant)
            if old.origin is Origin.PLAN and not (new and _says_the_same(old, new)):
                ledger.move(old, State.SUPERSEDED, "A newer plan " + ("differs." if new else "no longer wants it."))
        under_way = by_tenant(p for p in store.proposals.open() if p.state is not State.UNDOING)
        turned_down = by_tenant(store.proposals.find([State.REJECTED, State.ROLLED_BACK]))
        fresh = [
            new
            for tenant, new in drafts.items()
            if not any(_is_on_its_way(old, new) for old in under_way.get(tenant, ()))
            and not any(_rests_on_same_facts(old, new) for old in turned_down.get(tenant, ()))
            and not any(old.state is State.UNDOING and not old.is_loan for old in in_force.layers.get(tenant, ()))
        ]
        return [ledger.file(proposal) for proposal in sorted(fresh, key=urgency)]


def auto_approve(store: Store, policy: Policy, conditions: Conditions) -> list[Proposal]:
    """What auto mode may not approve stays pending, for a person or for later, and says why."""
    with store.transaction():
        ledger, now = Ledger(store, conditions.now), conditions.now
        waiting = [
            proposal
            for proposal in store.proposals.open([State.PENDING])
            if policy.mode_for(proposal.tenant, proposal.name) is Mode.AUTO
            and proposal.expires > now
            and not contradiction(proposal, policy)
        ]
        if not waiting:
            return []
        changed = store.journal.last_times([State.APPROVED, State.UNDOING], since=now - policy.guardrails.cooldown)
        others_wrote = store.journal.last_times([Happening.DRIFT])
        released = store.journal.last_times([State.RELEASED], since=now - _AFTER_RELEASE)
        ours = by_tenant(p for p in store.proposals.open(STORED) if not p.is_temporary)
        # Planned changes and caps on live offenders each have a budget, so that a busy first day stops no cap.
        recent = [e for e in store.journal.find(kinds=[State.APPROVED], since=now - HOUR) if abs(now - e.at) < HOUR]
        used = Counter(store.proposals.get(e.proposal).origin for e in recent if e.actor == ADVISOR and e.proposal)
        planned_at = store.plans.made_at() or now
        approved = []
        for proposal in sorted(waiting, key=urgency):
            tenant = proposal.tenant
            if tenant in others_wrote and is_set_by_others(store, tenant, proposal.target.sets, ours.get(tenant, [])):
                ledger.hold(proposal, "Someone else set this quota, so changing it needs a person.")
            elif proposal.is_cut and proposal.tenant in released:
                ledger.hold(proposal, "A person released its cap less than a day ago, so a new one needs a person.")
            elif hold := auto_hold(proposal, policy, conditions, changed.get(proposal.tenant), used[proposal.origin]):
                ledger.hold(proposal, hold)
            elif proposal.origin is Origin.PLAN and proposal.is_cut and abs(now - planned_at) > _STALE_PLAN:
                ledger.hold(proposal, "The last plan is too old to support a cut.")
            elif _would_slow_a_drain(store, proposal, now):
                ledger.hold(proposal, "It seems to be draining a backlog, so capping it now needs a person.")
            else:
                approved.append(approve(store, proposal.id, ADVISOR, now))
                used[proposal.origin] += 1
        return approved


def urgency(proposal: Proposal) -> tuple[bool, int, bool]:
    """Sorts relief first, then what stops starvation, then other raises, then other cuts."""
    return not is_relief(proposal), -len(proposal.victims), proposal.is_cut


def _would_slow_a_drain(store: Store, proposal: Proposal, now: datetime) -> bool:
    """Whether a service is catching up, faster than its new tier allows."""
    if not (proposal.is_cut and proposal.target.tier):
        return False
    week = store.history.read(now - WEEK, floor_time(now, STEP), STEP, [proposal.tenant])
    lately, quota = week.between(now - HOUR / 2, now).usage, proposal.target.quota
    bitten = (r for r in proposal.target.sets if r in lately and (lately[r].mean > quota.limit(r)).any())
    return any(is_draining(week, resource) for resource in bitten)


def _worthwhile(advice: Advice, policy: Policy, in_force: InForce, now: datetime) -> Proposal | None:
    target = advice.target
    if policy.mode_for(target.tenant, advice.name) is Mode.ADVISE:
        return None
    current = Target(target.tenant, in_force.base(target.tenant), windows=in_force.windows(target.tenant))
    if not differs(current, target, by=policy.guardrails.min_change):
        return None
    if in_force.refusal(target, Origin.PLAN):  # the quotas have changed since the plan was made
        return None
    proposal = draft(policy, in_force, target, advice.name, Origin.PLAN, advice.summary, now, advice.safe)
    needs_person = proposal.needs_person or (advice.no_cut if proposal.is_cut else None)
    return replace(proposal, victims=advice.victims, replay=advice.replay, risk=advice.risk, needs_person=needs_person)


def _says_the_same(old: Proposal, new: Proposal) -> bool:
    old_kind, new_kind = ((p.is_cut, bool(p.needs_person), bool(p.loss_warning), p.displaces) for p in (old, new))
    same_kind = old_kind == new_kind
    return same_kind and set(old.target.sets) <= set(new.target.sets) and not differs(old.target, new.target)


def _is_on_its_way(old: Proposal, new: Proposal) -> bool:
    """Whether it is waiting, being applied, or being tried for a day. The daemon's own stopgaps do not count."""
    is_unsettled = old.state in (State.PENDING, State.APPROVED) or old.is_temporary
    return old.origin in (Origin.PLAN, Origin.REQUEST) and is_unsettled and not differs(old.target, new.target)


def _rests_on_same_facts(turned_down: Proposal, new: Proposal) -> bool:
    now_starves_others = bool(new.victims) and not turned_down.victims
    return turned_down.origin is Origin.PLAN and not now_starves_others and not differs(turned_down.target, new.target)
