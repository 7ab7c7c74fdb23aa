"""Passes the verdict on applied changes, rolls back those that did harm, and notices those that do not bind."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

import numpy as np

from advisor.advice.verification import LONGEST_TRIAL, TRIAL, Verdict, judge, judge_default, runs_above
from advisor.changes.decisions import pause, undo
from advisor.changes.ledger import Ledger
from advisor.domain.clock import HOUR, WEEK
from advisor.domain.history import STEP, Flags, History
from advisor.domain.journal import Happening
from advisor.domain.plan import Plan
from advisor.domain.platform import Health
from advisor.domain.proposal import ADVISOR, ON_CLUSTER, STORED, Origin, Proposal, State, Undo
from advisor.domain.quota import DIRECTIONS, Resource, effective, entry_for, precedence
from advisor.domain.tenant import Entity
from advisor.planning.standing import read_binding
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import HEALTH, PAUSE


def watch_enforcement(store: Store, policy: Policy, recent: History, now: datetime) -> None:
    """Marks the changes whose tenants run above them unthrottled. Throttling clears the mark, and so does a day."""
    stored = store.proposals.open(STORED)
    if not stored:
        return
    seen = store.quotas.seen()
    above = runs_above(recent, {tenant: effective(seen, tenant) for tenant in recent.tenants}, _brokers(store, policy))
    if not (above or any(proposal.exceeded for proposal in stored)):
        return
    # A reading says nothing of a quota that has changed since, or that another entry overrides.
    since = recent.start - policy.cluster.platform.settles_in
    changed = {*store.quotas.changed_since(since), *store.journal.last_times([Happening.DRIFT], since)}
    users, binding = {Entity.of(entry).user for entry in changed}, replace(read_binding(store, policy), exceeded=set())
    exceeded = {
        (entry_for(seen, tenant, key), key)
        for tenant, keys in above.items()
        for key in keys
        if not (users & {Entity.of(entry).user for entry in precedence(tenant)} or binding.obstacle(tenant, [key]))
    }
    held = {(entry_for(seen, tenant, key), key) for key in DIRECTIONS for tenant in _throttled(recent, key)}
    marked = store.journal.last_times([Happening.EXCEEDED], now - TRIAL)
    with store.transaction():
        for proposal in store.proposals.open(STORED):
            tenant = proposal.tenant
            still = [key for key in proposal.exceeded if tenant in marked and (tenant, key) not in held]
            _mark(Ledger(store, now), proposal, [*still, *(key for key in DIRECTIONS if (tenant, key) in exceeded)])


def verify(
    store: Store,
    policy: Policy,
    plan: Plan | None,
    throttled: Collection[str],
    now: datetime,
    looked: dict[int, datetime],
) -> None:
    """Looks only at changes whose trial is over, or whose tenant has just been throttled.

    `looked` has when each trial was last found to need longer, and is kept up to date.
    """
    if not (applied := _unjudged(store)):
        return
    # Under a cap or an override it is not this change that binds the tenant, so its trial starts again afterwards.
    temporary = [p for p in store.proposals.open(ON_CLUSTER) if p.is_temporary]
    covered = {p.tenant for p in temporary if p.origin not in (Origin.THROTTLING, Origin.LOAN)}
    throttled = set(throttled).difference(p.tenant for p in temporary if p.is_loan)
    on_trial = [p for p in applied if not p.is_temporary and p.tenant not in covered]
    endings = [State.ENDED, State.ROLLED_BACK, State.RELEASED]
    uncovered = store.journal.last_times(endings, now - LONGEST_TRIAL) if on_trial else {}
    settled = {
        p.id: max(p.applied_at, uncovered.get(p.tenant, p.applied_at)) + policy.cluster.platform.settles_in
        for p in on_trial
        if p.applied_at
    }
    over = [number for number, since in settled.items() if now - since >= TRIAL]
    over = [number for number in over if number not in looked or abs(now - looked[number]) >= HOUR]
    looked.update(dict.fromkeys(over, now))
    due = [p for p in applied if p.id in settled and (p.tenant in throttled or looked.get(p.id) == now)]
    if not due:
        return
    start = max(min(settled[proposal.id] for proposal in due), now - LONGEST_TRIAL - TRIAL)
    history = store.history.read(start, now, STEP, sorted({proposal.tenant for proposal in due}))
    verdicts: dict[int, Verdict | None] = {}
    for proposal in due:
        since = max(settled[proposal.id], start)
        if Entity.of(proposal.tenant).is_default:
            verdicts[proposal.id] = _judge_by_heirs(store, proposal, since, now)
        else:
            trial = history.between(since, now)
            verdicts[proposal.id] = judge(proposal, trial, _under_loans(store, proposal.tenant, trial), plan, now)
    with store.transaction():
        for proposal in _unjudged(store):  # again, since someone may have decided meanwhile
            if verdict := verdicts.get(proposal.id):
                _carry_out(Ledger(store, now), policy, proposal, verdict)


def _unjudged(store: Store) -> list[Proposal]:
    """A quota that some clients escape can still harm the others."""
    return [p for p in store.proposals.open([State.APPLIED, State.NOT_BINDING]) if p.verdict is None]


def _under_loans(store: Store, tenant: str, history: History) -> Flags:
    """The steps in which the tenant borrowed, from the one in which it began to press."""
    lent = np.zeros(history.steps, bool)
    for loan in store.proposals.since(history.start - LONGEST_TRIAL, tenant):
        if loan.is_loan and loan.until:
            lent[history.index(loan.created - 2 * STEP) : history.index(loan.until)] = True
    return lent


def _judge_by_heirs(store: Store, default: Proposal, since: datetime, now: datetime) -> Verdict:
    seen, tenants = store.quotas.seen(), store.history.tenants()
    heirs = {key: [t for t in tenants if entry_for(seen, t, key) == default.tenant] for key in default.target.limits}
    watched = sorted({tenant for some in heirs.values() for tenant in some})
    return judge_default(store.history.read(since, now, STEP, watched) if watched else None, heirs)


def _brokers(store: Store, policy: Policy) -> int | None:
    """None where quotas are cluster-wide."""
    return (store.facts.get(HEALTH) or Health()).brokers if policy.cluster.platform.per_broker else None


def _throttled(recent: History, key: Resource) -> list[str]:
    flags = recent.usage[key].throttled if key in recent.usage else None
    return [] if flags is None else [recent.tenants[row] for row in np.flatnonzero(flags.any(axis=1))]


def _mark(ledger: Ledger, proposal: Proposal, keys: Collection[Resource]) -> None:
    """The writer then moves it to the state that goes with the mark."""
    exceeded = tuple(key for key in DIRECTIONS if key in keys and key in proposal.target.limits)
    if exceeded != proposal.exceeded:
        news = f"Its {' and '.join(exceeded)} ran well above the quota, with no throttling."
        why = news if exceeded else "It is being throttled, or has not been seen above the quota since."
        ledger.amend(replace(proposal, exceeded=exceeded), Happening.EXCEEDED, why)


def _carry_out(ledger: Ledger, policy: Policy, proposal: Proposal, verdict: Verdict) -> None:
    store = ledger.store
    if verdict.kind != "harmed" and proposal.state is State.NOT_BINDING:
        store.proposals.save(replace(proposal, verdict=State.UNVERIFIED))
        return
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
