"""The one place that writes quotas. Only the holder of the lock may run it.

One pass reads the cluster, records what it means to write, writes, and reads back. A pass may be killed at any
instant: the next one starts from the cluster and the journal, never from memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

from advisor.advice.guardrails import Conditions
from advisor.advice.readings import Readings
from advisor.advice.steps import Pace
from advisor.changes import lifecycle
from advisor.changes.conditions import read_conditions
from advisor.changes.decisions import undo
from advisor.changes.intents import Holder, Intents, RecentCuts, Wait, cause_of
from advisor.changes.ledger import Ledger
from advisor.changes.observing import Keys, abandon, confirm, is_half_moved, notice_drift, settle_doubts
from advisor.changes.rescaling import raise_to_least
from advisor.clusters.base import Cluster
from advisor.domain.binding import Binding
from advisor.domain.clock import DAY, MINUTE, SECOND, Clock
from advisor.domain.journal import Happening, Write
from advisor.domain.platform import Health
from advisor.domain.proposal import ADVISOR, ON_CLUSTER, Proposal, State, Undo, by_tenant, original_of
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota, precedence
from advisor.planning.standing import binding_of
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode
from advisor.store.database import Store
from advisor.store.facts import HEALTH

_READ_BACK_PAUSES = (0.05, 0.2, 0.75)  # seconds; what is still unseen after these stays in doubt for a later pass
_AFTER_REFUSAL = 5 * MINUTE


@dataclass
class Pass:
    written: list[Write] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    is_behind: bool = False  # some quota was not the wanted one
    again_at: datetime | None = None  # when time alone lets unfinished work go on

    def come_back(self, moment: datetime) -> None:
        self.again_at = min(self.again_at or moment, moment)


@dataclass(frozen=True)
class _AtRest:
    """A pass found nothing to do. While all that it read stays the same, the next would not either."""

    read: tuple[object, ...]
    since: datetime
    until: datetime  # when something expires


class Writer:
    def __init__(self, store: Store, cluster: Cluster, clock: Clock) -> None:
        self.cluster = cluster
        self._store = store
        self._clock = clock
        self._refused_until: dict[tuple[str, Quota], datetime] = {}
        self._at_rest: _AtRest | None = None

    def run(self, policy: Policy, readings: Readings | None, holder: Holder) -> Pass:
        outcome, store = Pass(), self._store
        patience = policy.cluster.platform.settles_in / 4
        found, health = self.cluster.quotas(), store.facts.get(HEALTH) or Health()
        read = (policy, holder, health, store.proposals.revision(), found, [raw.shared_in for raw in found.values()])
        if (rest := self._at_rest) and rest.read == read and rest.since <= self._clock.now() < rest.until:
            return outcome
        self._at_rest = None
        with store.transaction():
            ledger = Ledger(store, self._clock.now())
            self._keep_time(ledger.now)
            conditions = read_conditions(store, readings, ledger.now)
            in_doubt = settle_doubts(ledger, found, patience)
            blocked = {write.tenant for write in in_doubt}
            intents = self._intents(policy, conditions, holder, found, readings, health)
            observed = notice_drift(ledger, found, blocked, patience, _from_git(intents))
            intents, blocked = replace(intents, live=observed.live), blocked | observed.stale
            binding = binding_of(observed.live, health, store.proposals.open(), policy)
            lifecycle.lapse(ledger, policy)
            if holder != "daemon":
                lifecycle.recall_loans(ledger, "No daemon will be running to recall it when the cluster fills.")
            lifecycle.follow_binding(ledger, binding)
            lifecycle.start(ledger, policy, conditions, observed.live)
            lifecycle.end_needless_loans(ledger, policy)
            if policy.cluster.writer == "advisor" and policy.cluster.platform.per_broker:
                raise_to_least(ledger, health)
            writes = self._record_intents(ledger, intents, binding, blocked, outcome)
            until = None if blocked or outcome.is_behind else _next_expiry(store.proposals.open(), ledger.now)
        self._at_rest = _AtRest(read, ledger.now, until) if until else None
        half_moved = [w for w in in_doubt if is_half_moved(found.get(w.tenant, NO_QUOTA), w.before, w.after)]
        if policy.mode is not Mode.ADVISE:
            writes += half_moved
        if writes:
            self._send(writes, intents, binding, outcome)
        if len(outcome.written) + len(outcome.refused) < len({*blocked, *(write.tenant for write in writes)}):
            outcome.come_back(self._clock.now() + 2 * SECOND)
        return outcome

    def _intents(
        self,
        policy: Policy,
        conditions: Conditions,
        holder: Holder,
        live: dict[str, Quota],
        readings: Readings | None,
        health: Health,
    ) -> Intents:
        history, pace = self._store.history, Pace.of(health.settings, policy.guardrails.step_interval)
        return Intents(
            policy,
            conditions,
            holder,
            live,
            readings=readings if conditions.fresh else None,
            pace=pace if policy.cluster.platform.cuts_in_steps else None,
            cuts=RecentCuts(self._store.quotas.writes_since(conditions.now - pace.interval)),
            names=lambda: dict.fromkeys(history.tenants()) | history.names(),
        )

    def _keep_time(self, now: datetime) -> None:
        """Forgets refusals that are due another try. If the clock was set back, each wait counts from now."""
        refusals = self._refused_until.items()
        self._refused_until = {key: until for key, until in refusals if now < until <= now + _AFTER_REFUSAL}
        for write in self._store.quotas.writes_since(now):
            self._store.quotas.save_write(replace(write, at=now, last_cut=write.last_cut and now))

    def _stacks(self) -> dict[str, list[Proposal]]:
        return by_tenant(proposal for proposal in self._store.proposals.open(ON_CLUSTER) if proposal.has_started)

    def _record_intents(
        self, ledger: Ledger, intents: Intents, binding: Binding, blocked: set[str], outcome: Pass
    ) -> list[Write]:
        writes = []
        # Defaults go last, and so wait while those that could inherit them are being cut.
        for tenant, stack in sorted(self._stacks().items(), key=lambda item: -len(precedence(item[0]))):
            if tenant in blocked:
                continue
            wanted = intents.wanted(stack)
            if wanted == intents.live.get(tenant, NO_QUOTA):
                lifecycle.arrive(ledger, stack, binding)
                continue
            outcome.is_behind = True
            match intents.next(stack, wanted):
                case Write() as write if (tenant, write.after) not in self._refused_until:
                    self._store.quotas.save_write(write)
                    ledger.record(write, Happening.INTENT, write.why)
                    intents.cuts.add(write)
                    writes.append(write)
                case Wait(until=datetime() as due):
                    outcome.come_back(due)
                case Wait(why=str(why)):
                    ledger.hold(cause_of(stack), why)
        return writes

    def _send(self, writes: list[Write], intents: Intents, binding: Binding, outcome: Pass) -> None:
        outcome.refused = self.cluster.write({write.tenant: _changed_keys_only(write) for write in writes})
        found = self._read_back([write for write in writes if write.tenant not in outcome.refused])
        with self._store.transaction():
            ledger = Ledger(self._store, self._clock.now())
            for write in writes:
                if write.tenant in outcome.refused:
                    self._give_up(ledger, write, outcome.refused[write.tenant])
                    if is_half_moved(found.get(write.tenant, NO_QUOTA), write.before, write.after):
                        # The move began before a restart, so only we know where to put the tenant back.
                        self._store.quotas.see(write.tenant, NO_QUOTA)
                        intents = replace(intents, live=intents.live | {write.tenant: NO_QUOTA})
                elif _shows(found, write):
                    confirm(ledger, write)
                    outcome.written.append(write)
            now_live = {write.tenant: write.after for write in outcome.written}
            intents, stacks = replace(intents, live=intents.live | now_live), self._stacks()
            for tenant in (*now_live, *outcome.refused):
                if tenant in stacks and intents.wanted(stacks[tenant]) == intents.live.get(tenant, NO_QUOTA):
                    lifecycle.arrive(ledger, stacks[tenant], binding)
                else:
                    outcome.come_back(ledger.now + SECOND)

    def _read_back(self, writes: list[Write]) -> dict[str, Quota]:
        found = self.cluster.quotas()
        for pause in _READ_BACK_PAUSES:  # a broker answers from its own copy, which can lag
            if all(_shows(found, write) for write in writes):
                break
            self._clock.sleep(pause * SECOND)
            found = self.cluster.quotas()
        return found

    def _give_up(self, ledger: Ledger, write: Write, refusal: str) -> None:
        why = f"The cluster refused: {refusal}"
        abandon(ledger, write, why)
        proposal = self._store.proposals.get(write.proposal)
        if proposal.state is State.APPROVED:
            undo(ledger, proposal, Undo(ADVISOR, State.FAILED), why)
        else:  # a window or an undo has to happen, so it is tried again
            self._refused_until[write.tenant, write.after] = ledger.now + _AFTER_REFUSAL
            ledger.hold(proposal, why)


def _next_expiry(proposals: list[Proposal], now: datetime) -> datetime | None:
    """None if time alone could move anything sooner, as it does a window or an approval that waits."""
    if any(proposal.target.windows or proposal.state is State.APPROVED for proposal in proposals):
        return None
    ends = (proposal.until if proposal.has_started else proposal.expires for proposal in proposals)
    return min(filter(None, ends), default=now + DAY)


def _changed_keys_only(write: Write) -> Quota:
    changed = write.before.differing(write.after)
    return replace(write.after, untouched=tuple(key for key in RESOURCES if key not in changed))


def _shows(live: dict[str, Quota], write: Write) -> bool:
    found = live.get(write.tenant, NO_QUOTA)
    return write.has_landed(found) and not is_half_moved(found, write.before, write.after)


def _from_git(intents: Intents) -> Callable[[list[Proposal], Quota], Keys]:
    """Tells which keys of a quota that we did not write are our own patch, landed or landing."""

    def ours(stack: list[Proposal], found: Quota) -> Keys:
        if intents.policy.cluster.writer != "git":
            return ()
        wanted = intents.wanted(stack)
        is_landing = is_half_moved(found, original_of(stack), wanted)
        return [key for key in RESOURCES if is_landing or found[key] == wanted[key]]

    return ours
