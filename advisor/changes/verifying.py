"""Passes the verdict on applied changes, rolls back those that did harm, and notices those that do not bind."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from advisor.advice.verification import LONGEST_TRIAL, TRIAL, Verdict, judge, judge_default, runs_above
from advisor.changes.decisions import pause, undo
from advisor.changes.ledger import Ledger
from advisor.domain.clock import WEEK
from advisor.domain.history import STEP, History
from advisor.domain.journal import Happening
from advisor.domain.plan import Plan
from advisor.domain.platform import Health
from advisor.domain.proposal import ADVISOR, ON_CLUSTER, STORED, Origin, Proposal, State, Undo, by_tenant
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Quota, Resource, precedence
from advisor.domain.tenant import Entity
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import HEALTH, PAUSE


def watch_enforcement(store: Store, policy: Policy, recent: History, now: datetime) -> None:
    """Marks the changes whose tenants run above them unthrottled, and clears the mark once they are throttled."""
    stacks = by_tenant(store.proposals.open(STORED))
    if not stacks:
        return
    seen = store.quotas.seen()
    unsettled = store.quotas.changed_since(recent.start - policy.cluster.platform.settles_in)
    above = runs_above(recent, {tenant: seen.get(tenant, NO_QUOTA) for tenant in stacks}, _brokers(store, policy))
    marked = (tenant for tenant, stack in stacks.items() if any(proposal.exceeded for proposal in stack))
    suspects = {*above, *marked}.difference(unsettled)
    with store.transaction(writes=bool(suspects)):
        for proposal in store.proposals.open(STORED) if suspects else ():
            if proposal.tenant in suspects:
                still = [key for key in proposal.exceeded if not _is_throttled(recent, proposal.tenant, key)]
                _mark(Ledger(store, now), proposal, [*still, *above.get(proposal.tenant, ())])


def verify(store: Store, policy: Policy, plan: Plan | None, throttled: Collection[str], now: datetime) -> None:
    """Looks only at changes whose trial is over, or whose tenant is throttled at this moment."""
    applied = store.proposals.open([State.APPLIED])
    # Under a cap or an override it is not this change that binds the tenant, so its trial starts again afterwards.
    covered = {
        p.tenant for p in store.proposals.open(ON_CLUSTER) if p.is_temporary and p.origin is not Origin.THROTTLING
    }
    on_trial = [p for p in applied if not p.is_temporary and p.tenant not in covered]
    endings = [State.ENDED, State.ROLLED_BACK, State.RELEASED]
    uncovered = store.journal.last_times(endings, now - LONGEST_TRIAL) if on_trial else {}
    settled = {
        p.id: max(p.applied_at, uncovered.get(p.tenant, p.applied_at)) + policy.cluster.platform.settles_in
        for p in on_trial
        if p.applied_at
    }
    due = [p for p in applied if p.id in settled and (p.tenant in throttled or now - settled[p.id] >= TRIAL)]
    if not due:
        return
    start = max(min(settled[proposal.id] for proposal in due), now - LONGEST_TRIAL - TRIAL)
    history = store.history.read(start, now, STEP, sorted({proposal.tenant for proposal in due}))
    seen, brokers = store.quotas.seen(), _brokers(store, policy)
    verdicts, exceeded = {}, {}
    for proposal in due:
        tenant, since = proposal.tenant, max(settled[proposal.id], start)
        if Entity.of(tenant).is_default:
            verdicts[proposal.id] = _judge_by_heirs(store, proposal, seen, since, now)
            continue
        verdicts[proposal.id] = judge(proposal, history.between(since, now), plan, now)
        steady = history.between(max(since, proposal.rescaled_at or since), now)
        exceeded[proposal.id] = runs_above(steady, {tenant: _highest(proposal, seen)}, brokers).get(tenant)
    with store.transaction():
        for proposal in store.proposals.open([State.APPLIED]):  # again, since someone may have decided meanwhile
            if keys := exceeded.get(proposal.id):
                _mark(Ledger(store, now), proposal, keys)
            elif verdict := verdicts.get(proposal.id):
                _carry_out(Ledger(store, now), policy, proposal, verdict)


def _judge_by_heirs(
    store: Store, default: Proposal, seen: dict[str, Quota], since: datetime, now: datetime
) -> Verdict | None:
    def inherits(tenant: str, key: Resource) -> bool:
        entries = (entry for entry in precedence(tenant) if seen.get(entry, NO_QUOTA)[key] is not None)
        return next(entries, None) == default.tenant

    tenants = store.history.tenants()
    heirs = {key: [tenant for tenant in tenants if inherits(tenant, key)] for key in default.target.limits}
    watched = sorted({tenant for some in heirs.values() for tenant in some})
    return judge_default(store.history.read(since, now, STEP, watched) if watched else None, heirs)


def _brokers(store: Store, policy: Policy) -> int | None:
    """None where quotas are cluster-wide."""
    return (store.facts.get(HEALTH) or Health()).brokers if policy.cluster.platform.per_broker else None


def _highest(proposal: Proposal, seen: dict[str, Quota]) -> Quota:
    """The raw quota, with its windows open and any raise on top."""
    quotas = [seen.get(proposal.tenant, NO_QUOTA), *(proposal.spread.to_raw(w.quota) for w in proposal.target.windows)]
    return Quota.build(lambda key: max(quotas, key=lambda quota: quota.limit(key))[key])


def _is_throttled(recent: History, tenant: str, key: Resource) -> bool:
    flags = recent.usage[key].throttled if key in recent.usage and tenant in recent.rows else None
    return flags is not None and bool(flags[recent.rows[tenant]].any())


def _mark(ledger: Ledger, proposal: Proposal, keys: Collection[Resource]) -> None:
    """The writer then moves it to the state that goes with the mark."""
    exceeded = tuple(key for key in DIRECTIONS if key in keys and key in proposal.target.limits)
    if exceeded != proposal.exceeded:
        news = f"Its {' and '.join(exceeded)} ran well above the quota, with no throttling."
        why = news if exceeded else "It is being throttled, so the quota holds."
        ledger.amend(replace(proposal, exceeded=exceeded), Happening.EXCEEDED, why)


def _carry_out(ledger: Ledger, policy: Policy, proposal: Proposal, verdict: Verdict) -> None:
    store = ledger.store
    if verdict.kind != "harmed":
        state = State.UNVERIFIED if verdict.kind in ("unproven", "throttles") else State.VERIFIED
        judged = ledger.move(replace(proposal, verdict=state), state, verdict.why)
        if verdict.kind == "helped nobody":
            ledger.amend(judged, Happening.NO_HELP, f"It seems to have helped nobody. {verdict.why}")
        elif verdict.kind == "throttles":
            ledger.amend(judged, Happening.THROTTLES, verdict.why)
        return
    ledger.amend(proposal, Happening.HARMED, verdict.why)
    undo(ledger, proposal, Undo(ADVISOR), f"It did more harm than predicted. {verdict.why}")
    resumed = next((entry.id for entry in store.journal.find(kinds=[Happening.RESUMED], last=1)), None)
    rollbacks = len(store.journal.find(kinds=[Happening.HARMED], since=ledger.now - WEEK, after=resumed))
    if rollbacks >= policy.guardrails.max_rollbacks and not store.facts.get(PAUSE):
        why = f"Auto mode is paused after {rollbacks} rollbacks in a week. Look at `audit`, then `resume`."
        pause(store, ADVISOR, ledger.now, why)
