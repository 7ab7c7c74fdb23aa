"""Drives the lifecycle at random, and holds every write against the rules in docs/safety.md."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from advisor.changes import decisions
from advisor.changes.decisions import Refused
from advisor.domain.clock import DAY, HOUR, MINUTE, SECOND
from advisor.domain.errors import InputError
from advisor.domain.platform import Health
from advisor.domain.proposal import BINDING, IN_FORCE, ON_CLUSTER, State
from advisor.domain.quota import DIRECTIONS, LEAST_RATE, NO_QUOTA, RESOURCES, Quota, effective
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.store.facts import PAUSE
from tests.support.bench import BRONZE, Bench, cap
from tests.support.mutes import Mutes, binding_entry
from tests.support.rig import START

pytestmark = pytest.mark.faults

RULES = """
tenants: [{match: checkout, priority: critical}, {match: mirror, managed: false}]
guardrails: {cooldown: 2m}
"""
RATES = {"checkout": 10, "etl": 30, "mirror": 1}
EXISTING = {"checkout": BRONZE, "mirror": Quota(9e6)}

PAIR = "user=etl,client-id=app"
FOR_CLIENT_IDS = [PAIR, "user=etl,client-id=<default>", "user=<default>,client-id=<default>", "client-id=<default>"]

tenants = st.sampled_from(["etl", "checkout"])
entries = tenants | st.sampled_from(["etl", DEFAULT_TENANT, PAIR])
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
        self.left_alone = {}  # the keys that someone else has written, and no person has decided on since
        self.mutes = Mutes(RATES)
        self.ill_at = START - DAY
        self.broken = []

    @initialize(tenant=tenants, tier=tiers, lending=st.booleans())
    def begin(self, tenant, tier, lending):
        self.bench.lending = lending
        self.bench.edit_policy("auto", RULES)
        self.grant(tenant, tier, SECOND)

    @rule(tenant=tenants | st.just(DEFAULT_TENANT), tier=tiers, wait=waits)
    def plan(self, tenant, tier, wait):
        self.bench.wish(tenant, tier)
        self.run(wait)

    @rule(base=st.sampled_from([2, 20]), hour=st.integers(1, 2), wait=waits)
    def plan_window(self, base, hour, wait):
        self.bench.wish("etl", cap("etl", base, raised=90, hours=(hour, hour + 1)))
        self.run(wait)

    @rule(tenant=entries, tier=tiers, wait=waits)
    def grant(self, tenant, tier, wait):
        self.left_alone.pop(tenant, None)
        with suppress(Refused, InputError):
            self.bench.grant(tenant, tier)
        self.run(wait)

    @rule(tenant=entries, tier=tiers, wait=waits)
    def override(self, tenant, tier, wait):
        self.left_alone.pop(tenant, None)
        with suppress(Refused, InputError):
            self.bench.override(tenant, tier, 5 * MINUTE)
        self.run(wait)

    @rule(decision=st.sampled_from([decisions.approve, decisions.roll_back]), which=st.integers(0, 5), wait=waits)
    def decide(self, decision, which, wait):
        if found := self.bench.store.proposals.open([State.PENDING] if decision is decisions.approve else IN_FORCE):
            proposal = found[which % len(found)]
            self.left_alone.pop(proposal.tenant, None)
            with suppress(Refused):
                self.bench.decide(decision, proposal.id)
        self.run(wait)

    @rule(tenant=tenants, rate=st.sampled_from([0, 10, 30, 300]))
    def send(self, tenant, rate):
        self.bench.send(tenant, rate)
        self.run(3 * MINUTE)

    @rule(since=st.sampled_from([10 * MINUTE, DAY]), wait=waits)
    def roll_back_since(self, since, wait):
        self.bench.decide(decisions.roll_back_since, self.bench.now - since)
        self.run(wait)

    @rule(wait=waits)
    def release_all(self, wait):
        released = self.bench.decide(decisions.release, None)
        assert not [p for p in released if p.tenant == DEFAULT_TENANT or (p.target.tier and not p.is_temporary)]
        self.run(wait)

    @rule(
        entry=entries | st.sampled_from(FOR_CLIENT_IDS),
        key=st.sampled_from(RESOURCES),
        rate=st.sampled_from([7e6, 70e6]),
        wait=waits,
    )
    def someone_else_writes(self, entry, key, rate, wait):
        self.edit(entry, key, rate + self.bench.store.journal.last_id(), wait)  # unlike any earlier value

    @rule(entry=st.sampled_from(FOR_CLIENT_IDS[1:]), key=st.sampled_from(RESOURCES), wait=waits)
    def someone_else_removes(self, entry, key, wait):
        self.edit(entry, key, None, wait)

    def edit(self, entry, key, value, wait):
        bench, only = self.bench, Quota.build({key: value}.get)
        bench.simulated.write({entry: bench.raw(entry).keeping([key], only)})
        self.theirs[entry] = self.theirs.get(entry, NO_QUOTA).keeping([key], only)
        self.left_alone.setdefault(entry, set()).add(key)
        self.mutes.forget()
        bench.cycle.executor.run(bench.policy, None, "daemon")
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
            bench.cycle.executor.check_health(bench.policy)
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
            bench.cycle.wait(bench.policy, bench.now + pause)
            troubles = bench.run(troubles_expected=True).troubles
            assert not [trouble for trouble in troubles if "Unexpected" in trouble]
        assert self.broken == []
        for proposal in bench.store.proposals.open(IN_FORCE):
            assert not (proposal.until and proposal.until < bench.now - MINUTE), "temporary things end on time"
            if proposal.state in BINDING and proposal.tenant in RATES:
                binding = {binding_entry(bench.simulated.quotas(), proposal.tenant, k) for k in proposal.target.limits}
                assert binding.isdisjoint(FOR_CLIENT_IDS[:2]), "what is said to be in force binds"

    def check_writes(self, quotas):
        """The daemon would catch a failed assertion, so they are collected."""
        live = self.bench.simulated.quotas()
        written = {tenant: raw.keeping(raw.untouched, live.get(tenant, NO_QUOTA)) for tenant, raw in quotas.items()}
        for tenant, after in written.items():
            self.broken += [(name, tenant, after) for name, holds in self.rules_for(tenant, after) if not holds]
        if self.bench.cluster.times_out != "before" and self.mutes.after(live, live | written, self.bench.now) > 30:
            self.broken.append(("no client is muted for over 30 s", live, written))

    def rules_for(self, tenant, after):
        bench, live = self.bench, self.bench.simulated.quotas()
        old, new = effective(live, tenant), effective(live | {tenant: after}, tenant)
        intent, cuts = bench.store.quotas.last_write(tenant), new.is_below(old)
        cause = bench.store.proposals.get(intent.proposal)
        stack = [proposal for proposal in bench.store.proposals.open(ON_CLUSTER) if proposal.tenant == tenant]
        is_own_idea = all(p.is_automatic and p.state is State.APPROVED for p in stack)
        by_hand = any(p.undo.by == "ann" if p.undo else p.is_temporary and not p.is_automatic for p in stack)

        yield "advise never writes", bench.policy.mode != "advise"
        yield "unmanaged is untouched", effective(live | {tenant: after}, "mirror") == effective(live, "mirror")
        yield "the intent comes first", (intent.after, intent.done) == (after, False)
        yield "nothing is applied twice", after != live.get(tenant, NO_QUOTA)
        yield "drift is left", self.left_alone.get(tenant, set()).isdisjoint(after.differing(bench.raw(tenant)))
        yield "no quota is tiny", all(after.limit(direction) >= LEAST_RATE for direction in DIRECTIONS)
        yield "only a policy that allows it lends", bench.lending or not cause.is_loan
        yield "the default needs a person", not (tenant == DEFAULT_TENANT and cause.is_automatic)
        if not cuts:
            return
        needs_person = tenant == "checkout" and cause.state is State.APPROVED and len(stack) == 1
        yield "a critical cut needs a person", not (needs_person and cause.is_automatic)
        yield "no cut on missing data", not (is_own_idea and bench.source.fault)
        yield "no own cut while paused", not (is_own_idea and bench.store.facts.get(PAUSE))
        yield "recovery is not throttled", by_hand or bench.now - self.ill_at >= HOUR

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
                assert bench.simulated.quotas() == {entry: raw for entry, raw in self.theirs.items() if raw != NO_QUOTA}
                assert bench.journal_agrees()
        finally:
            bench.store.close()
            self.folder.cleanup()


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=100, stateful_step_count=25)
