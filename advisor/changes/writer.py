"""The one place that writes quotas. Only the holder of the lock may run it.

One pass reads the cluster, records what it means to write, writes, and reads back. A pass may be killed at any
instant: the next one starts from the cluster and the journal, never from memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

from advisor.advice.guardrails import Conditions
from advisor.advice.readings import Readings
from advisor.changes import lifecycle
from advisor.changes.conditions import read_conditions
from advisor.changes.decisions import undo
from advisor.changes.intents import Holder, Intents, Wait, cause_of
from advisor.changes.ledger import Ledger
from advisor.changes.observing import abandon, confirm, is_half_moved, notice_drift, settle_doubts
from advisor.clusters.base import Cluster
from advisor.domain.clock import MINUTE, SECOND, Clock
from advisor.domain.journal import Happening, Write
from advisor.domain.proposal import ADVISOR, ON_CLUSTER, Proposal, State, Undo, by_tenant, original_of
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.policy.schema import Policy
from advisor.policy.tenants import Mode
from advisor.store.database import Store

_READ_BACK_PAUSES = (0.05, 0.2, 0.75)  # seconds; what is still unseen after these stays in doubt for a later pass
_AFTER_REFUSAL = 5 * MINUTE


@dataclass
class Pass:
    written: list[Write] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    again_at: datetime | None = None  # when time alone lets unfinished work go on

    def come_back(self, moment: datetime) -> None:
        self.again_at = min(self.again_at or moment, moment)


class Writer:
    def __init__(self, store: Store, cluster: Cluster, clock: Clock) -> None:
        self.cluster = cluster
        self._store = store
        self._clock = clock
        self._refused_until: dict[tuple[str, Quota], datetime] = {}

    def run(self, policy: Policy, readings: Readings | None, holder: Holder) -> Pass:
        outcome, store = Pass(), self._store
        patience = policy.cluster.platform.settles_in / 4
        found = self.cluster.quotas()
        with store.transaction():
            ledger = Ledger(store, self._clock.now())
            self._keep_time(ledger.now)
            conditions = read_conditions(store, readings, ledger.now)
            intents = self._intents(policy, conditions, holder, found, readings)
            in_doubt = settle_doubts(ledger, found, patience)
            blocked = {write.tenant for write in in_doubt}
            live = notice_drift(ledger, found, blocked, patience, _from_git(intents))
            intents = replace(intents, live=live)
            lifecycle.lapse(ledger, policy)
            lifecycle.start(ledger, policy, conditions, live)
            writes = self._record_intents(ledger, intents, blocked, outcome)
        half_moved = [w for w in in_doubt if is_half_moved(found.get(w.tenant, NO_QUOTA), w.before, w.after)]
        if policy.mode is not Mode.ADVISE:
            writes += half_moved
        if writes:
            self._send(writes, intents, outcome)
        if len(outcome.written) + len(outcome.refused) < len({*blocked, *(write.tenant for write in writes)}):
            outcome.come_back(self._clock.now() + 2 * SECOND)
        return outcome

    def _intents(
        self, policy: Policy, conditions: Conditions, holder: Holder, live: dict[str, Quota], readings: Readings | None
    ) -> Intents:
        history = self._store.history
        reading = readings.of if readings and conditions.fresh else lambda tenant: NO_QUOTA
        return Intents(
            policy,
            conditions,
            holder,
            live,
            reading,
            self._store.quotas.last_write,
            names=lambda: dict.fromkeys(history.tenants()) | history.names(),
        )

    def _keep_time(self, now: datetime) -> None:
        """Forgets refusals that are due another try. If the clock was set back, each wait counts from now."""
        refusals = self._refused_until.items()
        self._refused_until = {key: until for key, until in refusals if now < until <= now + _AFTER_REFUSAL}
        for tenant in self._store.quotas.changed_since(now):
            if write := self._store.quotas.last_write(tenant):
                self._store.quotas.save_write(replace(write, at=now, last_cut=write.last_cut and now))

    def _stacks(self) -> dict[str, list[Proposal]]:
        return by_tenant(proposal for proposal in self._store.proposals.open(ON_CLUSTER) if proposal.has_started)

    def _record_intents(self, ledger: Ledger, intents: Intents, blocked: set[str], outcome: Pass) -> list[Write]:
        writes = []
        for tenant, stack in self._stacks().items():
            if tenant in blocked:
                continue
            wanted = intents.wanted(stack)
            if wanted == intents.live.get(tenant, NO_QUOTA):
                lifecycle.arrive(ledger, stack)
                continue
            match intents.next(stack, wanted):
                case Write() as write if (tenant, write.after) not in self._refused_until:
                    self._store.quotas.save_write(write)
                    ledger.record(write, Happening.INTENT, write.why)
                    writes.append(write)
                case Wait(until=datetime() as due):
                    outcome.come_back(due)
                case Wait(why=str(why)):
                    ledger.hold(cause_of(stack), why)
        return writes

    def _send(self, writes: list[Write], intents: Intents, outcome: Pass) -> None:
        outcome.refused = self.cluster.write({write.tenant: write.after for write in writes})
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
                elif found.get(write.tenant, NO_QUOTA) == write.after:
                    confirm(ledger, write)
                    outcome.written.append(write)
            now_live = {write.tenant: write.after for write in outcome.written}
            intents, stacks = replace(intents, live=intents.live | now_live), self._stacks()
            for tenant in (*now_live, *outcome.refused):
                if tenant in stacks and intents.wanted(stacks[tenant]) == intents.live.get(tenant, NO_QUOTA):
                    lifecycle.arrive(ledger, stacks[tenant])
                else:
                    outcome.come_back(ledger.now + SECOND)

    def _read_back(self, writes: list[Write]) -> dict[str, Quota]:
        found = self.cluster.quotas()
        for pause in _READ_BACK_PAUSES:  # a broker answers from its own copy, which can lag
            if all(found.get(write.tenant, NO_QUOTA) == write.after for write in writes):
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


def _from_git(intents: Intents) -> Callable[[list[Proposal], Quota], bool]:
    """Tells whether a quota that we did not write is our own patch, landed or landing."""

    def is_ours(stack: list[Proposal], found: Quota) -> bool:
        if intents.policy.cluster.writer != "git":
            return False
        wanted = intents.wanted(stack)
        return found == wanted or is_half_moved(found, original_of(stack), wanted)

    return is_ours
