"""The lending controller. Each cycle it measures the room, shares it among the claims, and records the loans."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from math import inf

from advisor.advice.guardrails import Conditions
from advisor.advice.lending import Cause, share_room
from advisor.advice.live import LiveView
from advisor.advice.room import Room
from advisor.changes.claims import Claims, Limits
from advisor.changes.ledger import Ledger
from advisor.changes.loans import Loans
from advisor.domain.clock import MINUTE
from advisor.domain.history import Signal
from advisor.domain.quota import Resource
from advisor.store.database import Store
from models.thresholds import FIRST_CALL, RECOVERS


@dataclass(frozen=True)
class Raise:
    """What the cluster has room to give a throttled tenant that cannot borrow. The rate is cluster-wide."""

    tenant: str
    resource: Resource
    rate: float


@dataclass
class Lent:
    """What one cycle's lending leaves to the rest of the cycle."""

    raises: list[Raise] = field(default_factory=list)
    recalling: set[Resource] = field(default_factory=set)  # borrowers use more of these than they may keep


class Lender:
    """Loans are in the store, so a restart loses only what this has learned from recent strain."""

    def __init__(self, store: Store) -> None:
        self.may_lend = True  # False where no later cycle would recall a loan
        self._store = store
        self._limits = Limits()
        self._ceilings: dict[Resource, float] = {}  # for the busiest broker's traffic, since the last strain
        self._read_until: datetime | None = None

    def run(self, view: LiveView, conditions: Conditions) -> Lent:
        """Use it inside a transaction."""
        outcome, ledger = Lent(), Ledger(self._store, view.now)
        claims, elapsed = Claims(self._store, view, conditions, self.may_lend), self._advance(view)
        limits, tolerance = (
            self._limits.of(self._store, view.recent.tenants),
            view.policy.cluster.platform.loans.tolerance,
        )
        for resource in view.traffic:
            if not (claimants := claims.on(resource, limits[resource])):
                continue
            level = float(view.traffic[resource].busiest[-1]) / view.parts(resource)
            recallable = sum(one.claim.recallable for one in claimants if one.may_borrow)
            room = self._room(view, resource, level, recallable)
            loans = Loans(ledger, view, claims.in_force, room, elapsed, conditions.recovering)
            moves = list(zip(claimants, share_room([one.claim for one in claimants], room, tolerance), strict=True))
            if sum(one.claim.excess(move) for one, move in moves if one.may_borrow) > tolerance * min(
                room.margin, level
            ):
                outcome.recalling.add(resource)
            for one, move in moves:
                if one.may_borrow:
                    loans.record(one, move)
                elif move and move.cause is Cause.THROTTLED:
                    outcome.raises.append(Raise(one.tenant, resource, move.allowance / one.share))
        return outcome

    def _advance(self, view: LiveView) -> timedelta:
        """Returns how much of the readings is new since the last cycle."""
        recent = view.recent
        elapsed = min(max(recent.end - (self._read_until or recent.end), timedelta(0)), recent.end - recent.start)
        self._ceilings = {r: ceiling * RECOVERS ** (elapsed / MINUTE) for r, ceiling in self._ceilings.items()}
        self._read_until = recent.end
        return elapsed

    def _room(self, view: LiveView, resource: Resource, level: float, recallable: float) -> Room:
        """Delays do not say by how much the cluster is too busy, so half of what is lent goes, and returns slowly."""
        room, ceiling = view.room(resource), self._ceilings.pop(resource, inf)
        is_strained = any(sign.signal is not Signal.LOAD for sign in view.signs)
        if is_strained and recallable:
            ceiling = min(ceiling, level - recallable / 2)
        if ceiling < (level + room.free if room.is_measured else FIRST_CALL * level):
            self._ceilings[resource] = ceiling
        return replace(room, free=min(room.free, ceiling - level, 0 if is_strained else inf))
