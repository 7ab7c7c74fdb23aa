"""Drives the lifecycle at random, and holds every write against the rules in docs/safety.md."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from advisor.changes import decisions
from advisor.changes.decisions import Refused
from advisor.domain.clock import DAY, HOUR, MINUTE, SECOND, floor_time
from advisor.domain.platform import Health
from advisor.domain.proposal import IN_FORCE, ON_CLUSTER, State
from advisor.domain.quota import DIRECTIONS, LEAST_RATE, NO_QUOTA, Quota, effective
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.store.facts import PAUSE
from tests.support.bench import BRONZE, Bench, cap
from tests.support.rig import START

pytestmark = pytest.mark.faults

RULES = """
tenants: [{match: checkout, priority: critical}, {match: mirror, managed: false}]
guardrails: {cooldown: 2m}
"""
RATES = {"checkout": 10, "etl": 30, "mirror": 1}
EXISTING = {"checkout": BRONZE, "mirror": Quota(9e6)}

tenants = st.sampled_from(["etl", "checkout"])
entries = tenants | st.sampled_from(["etl", DEFAULT_TENANT])
tiers = st.sampled_from(["bronze", "silver", "gold"])
waits = st.sampled_from([SECOND, MINUTE, MINUTE, 3 * MINUTE, 10 * MINUTE, HOUR])


class Lifecycle(RuleBasedStateMachine):
    """Each rule does something, then lets the daemon run for a while."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.bench = Bench(Path(self.folder.name), more=RULES, rates=RATES, existing=EXISTING, after=3 * DAY)
        self.bench.cluster.on_write = self.check_writes
        self.theirs = dict(EXISTING)  # what is there when nothing of ours is
        self.left_alone = set()  # tenants that someone else has written, and no person has decided on since
        self.cut_at = {}
        self.ill_at = START - DAY
        self.broken = []

    @initialize(tenant=tenants, tier=tiers)
    def begin(self, tenant, tier):
        self.grant(tenant, tier, SECOND)

    @rule(tenant=entries, tier=tiers, wait=waits)
    def plan(self, tenant, tier, wait):
        self.bench.wish(tenant, tier)
        self.run(wait)

    @rule(base=st.sampled_from([2, 20]), hour=st.integers(1, 2), wait=waits)
    def plan_window(self, base, hour, wait):
        self.bench.wish("etl", cap("etl", base, raised=90, hours=(hour, hour + 1)))
        self.run(wait)

    @rule(tenant=entries, tier=tiers, wait=waits)
    def grant(self, tenant, tier, wait):
        self.left_alone.discard(tenant)
        with suppress(Refused):
            self.bench.grant(tenant, tier)
        self.run(wait)

    @rule(tenant=tenants, tier=tiers, wait=waits)
    def override(self, tenant, tier, wait):
        self.left_alone.discard(tenant)
        with suppress(Refused):
            self.bench.override(tenant, tier, 5 * MINUTE)
        self.run(wait)

    @rule(decision=st.sampled_from([decisions.approve, decisions.roll_back]), which=st.integers(0, 5), wait=waits)
    def decide(self, decision, which, wait):
        if found := self.bench.store.proposals.open([State.PENDING] if decision is decisions.approve else IN_FORCE):
            proposal = found[which % len(found)]
            self.left_alone.discard(proposal.tenant)
            with suppress(Refused):
                self.bench.decide(decision, proposal.id)
        self.run(wait)

    @rule(tenant=tenants, rate=st.sampled_from([0, 10, 30, 300]))
    def send(self, tenant, rate):
        self.bench.send(tenant, rate)
        self.run(3 * MINUTE)

    @rule(tenant=tenants, rate=st.sampled_from([7e6, 70e6]), wait=waits)
    def someone_else_writes(self, tenant, rate, wait):
        raw = Quota(rate + self.bench.store.journal.last_id())  # unlike any earlier value
        self.bench.simulated.write({tenant: raw})
        self.theirs[tenant] = raw
        self.left_alone.add(tenant)
        self.cut_at.pop(tenant, None)
        self.bench.cycle.executor.run(self.bench.policy, None, "daemon")
        self.run(wait)

    @rule(
        state=st.sampled_from(["paused", "ill", "down", "partial", "advise", "approve", "after", "before"]), wait=waits
    )
    def for_a_while(self, state, wait):
        """Until `mend`."""
        bench = self.bench
        if state == "paused":
            with suppress(Refused):
                bench.decide(decisions.pause)
        elif state == "ill":
            bench.simulated.condition = Health(1, "broker 2 is missing")
            bench.cycle.executor.check_health()
            self.ill_at = bench.now
        elif state in ("down", "partial"):
            bench.source.fault = state
            bench.cycle.watcher.cycle(bench.policy)
        elif state in ("advise", "approve"):
            bench.edit_policy(state, RULES)
        else:
            bench.cluster.times_out = state
        self.run(wait)

    @rule(crash=st.booleans())
    def mend(self, crash):
        bench = self.bench
        with suppress(Refused):
            bench.decide(decisions.resume)
        bench.simulated.condition, bench.source.fault, bench.cluster.times_out = Health(1), None, None
        bench.edit_policy("auto", RULES)
        if crash:
            bench.restart()
        self.run(MINUTE)

    def run(self, wait):
        bench = self.bench
        for pause in (0 * SECOND, *([MINUTE] * 3 if wait == 3 * MINUTE else [wait])):
            bench.clock.sleep(pause)
            troubles = bench.run(troubles_expected=True).troubles
            assert not [trouble for trouble in troubles if "Unexpected" in trouble]
        assert self.broken == []
        for proposal in bench.store.proposals.open(IN_FORCE):
            assert not (proposal.until and proposal.until < bench.now - MINUTE), "temporary things end on time"

    def check_writes(self, quotas):
        """The daemon would catch a failed assertion, so they are collected."""
        for tenant, after in quotas.items():
            self.broken += [(name, tenant, after) for name, holds in self.rules_for(tenant, after) if not holds]

    def rules_for(self, tenant, after):
        bench, live = self.bench, self.bench.simulated.quotas()
        old, new = effective(live, tenant), effective(live | {tenant: after}, tenant)
        intent, cuts = bench.store.quotas.last_write(tenant), new.is_below(old)
        cause = bench.store.proposals.get(intent.proposal)
        stack = [proposal for proposal in bench.store.proposals.open(ON_CLUSTER) if proposal.tenant == tenant]
        is_own_idea = all(p.is_automatic for p in stack if p.state is not State.UNDOING) and all(
            p.state is State.APPROVED for p in stack
        )
        by_hand = any(p.undo.by == "ann" if p.undo else p.is_temporary and not p.is_automatic for p in stack)

        yield "advise never writes", bench.policy.mode != "advise"
        yield "unmanaged is untouched", effective(live | {tenant: after}, "mirror") == effective(live, "mirror")
        yield "the intent comes first", (intent.after, intent.done) == (after, False)
        yield "nothing is applied twice", after != live.get(tenant, NO_QUOTA)
        yield "drift is left", tenant not in self.left_alone
        yield "no quota is tiny", all(after.limit(direction) >= LEAST_RATE for direction in DIRECTIONS)
        yield "the default needs a person", not (tenant == DEFAULT_TENANT and cause.is_automatic)
        if not cuts:
            return
        needs_person = tenant == "checkout" and cause.state is State.APPROVED and len(stack) == 1
        yield "a critical cut needs a person", not (needs_person and cause.is_automatic)
        yield "no cut on missing data", not (is_own_idea and bench.source.fault)
        yield "no own cut while paused", not (is_own_idea and bench.store.facts.get(PAUSE))
        yield "recovery is not throttled", by_hand or bench.now - self.ill_at >= HOUR
        yield (
            "a step at most halves",
            all(new.limit(d) >= min(old.limit(d), self.reading(tenant, d)) / 2 for d in DIRECTIONS),
        )
        if bench.cluster.times_out != "before":
            yield "steps are a minute apart", bench.now - self.cut_at.get(tenant, START) >= MINUTE
            self.cut_at[tenant] = bench.now

    def reading(self, tenant, direction):
        """The least of the last few, since the daemon's newest may be an interval or two old."""
        end = floor_time(self.bench.now, MINUTE)
        recent = self.bench.simulated.read(end - 4 * MINUTE, end, MINUTE)
        rates = recent.usage[direction].mean
        return float(np.min(rates.max(axis=0) if tenant == DEFAULT_TENANT else rates[recent.rows[tenant]]))

    def teardown(self):
        """Whatever happened, everything can be undone, and the journal has every write."""
        bench = self.bench
        try:
            if not self.broken:
                self.mend(crash=True)
                bench.decide(decisions.pause)
                bench.clock.sleep(HOUR)
                bench.decide(decisions.roll_back_since, START)
                for _ in range(4):
                    self.run(3 * MINUTE)
                assert bench.store.proposals.open(ON_CLUSTER) == []
                assert bench.simulated.quotas() == self.theirs
                assert bench.journal_agrees()
        finally:
            bench.store.close()
            self.folder.cleanup()


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=50, stateful_step_count=25)
