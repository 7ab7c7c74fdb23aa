"""Passes the verdict on applied changes, and rolls back those that did harm."""

from collections.abc import Collection
from datetime import datetime

from advisor.advice.verification import LONGEST_TRIAL, TRIAL, Verdict, judge
from advisor.changes.decisions import pause, undo
from advisor.changes.ledger import Ledger
from advisor.domain.clock import WEEK
from advisor.domain.history import STEP
from advisor.domain.journal import Happening
from advisor.domain.plan import Plan
from advisor.domain.proposal import ADVISOR, ON_CLUSTER, Origin, Proposal, State, Undo
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import PAUSE


def verify(store: Store, policy: Policy, plan: Plan | None, throttled: Collection[str], now: datetime) -> None:
    """Looks only at changes whose trial is over, or whose tenant is throttled at this moment."""
    applied = store.proposals.open([State.APPLIED])
    # Under a cap or an override it is not this change that binds the tenant, so its trial starts again afterwards.
    covered = {
        p.tenant for p in store.proposals.open(ON_CLUSTER) if p.is_temporary and p.origin is not Origin.THROTTLING
    }
    on_trial = [p for p in applied if not p.is_temporary and p.tenant not in covered]
    uncovered = store.journal.last_times([State.ENDED, State.ROLLED_BACK], now - LONGEST_TRIAL) if on_trial else {}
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
    verdicts = {p.id: judge(p, history.between(settled[p.id], now), plan, now) for p in due}
    with store.transaction():
        for proposal in store.proposals.open([State.APPLIED]):  # again, since someone may have decided meanwhile
            if verdict := verdicts.get(proposal.id):
                _carry_out(Ledger(store, now), policy, proposal, verdict)


def _carry_out(ledger: Ledger, policy: Policy, proposal: Proposal, verdict: Verdict) -> None:
    store = ledger.store
    if verdict.kind != "harmed":
        verified = ledger.move(proposal, State.VERIFIED, verdict.why)
        if verdict.kind == "helped nobody":
            ledger.amend(verified, Happening.NO_HELP, f"It seems to have helped nobody. {verdict.why}")
        return
    ledger.amend(proposal, Happening.HARMED, verdict.why)
    undo(ledger, proposal, Undo(ADVISOR), f"It did more harm than predicted. {verdict.why}")
    resumed = next((entry.id for entry in store.journal.find(kinds=[Happening.RESUMED], last=1)), None)
    rollbacks = len(store.journal.find(kinds=[Happening.HARMED], since=ledger.now - WEEK, after=resumed))
    if rollbacks >= policy.guardrails.max_rollbacks and not store.facts.get(PAUSE):
        why = f"Auto mode is paused after {rollbacks} rollbacks in a week. Look at `audit`, then `resume`."
        pause(store, ADVISOR, ledger.now, why)
