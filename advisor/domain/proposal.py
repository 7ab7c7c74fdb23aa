"""A move to a target, from the moment it is suggested until it is no longer in force.

    pending -> approved -> applied -> verified, unverified
       |           |          '----------'<---> not_binding
       |           |__________|__________|____> undoing -> rolled_back, released, ended
       |           |__________|__________|____> replaced, voided, failed
       |______________________________________> rejected, expired, superseded, voided

A loan needs no decision, so it has states of its own: lent -> undoing -> returned.

A tenant's active proposals lie in layers over the raw quota that it had before the first of them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from enum import StrEnum

from advisor.domain.clock import EPOCH
from advisor.domain.plan import Replay
from advisor.domain.quota import NO_QUOTA, Quota, Resource, Spread
from advisor.domain.target import Target

ADVISOR = "advisor"  # the actor behind whatever no person decided


class State(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"  # and on its way to the cluster
    APPLIED = "applied"
    VERIFIED = "verified"
    UNVERIFIED = "unverified"  # in force, but its trial did not show that it is harmless
    NOT_BINDING = "not_binding"  # stored on the cluster, yet it does not hold the tenant
    LENT = "lent"
    UNDOING = "undoing"
    REJECTED = "rejected"
    EXPIRED = "expired"  # nobody decided in time
    SUPERSEDED = "superseded"  # by a newer plan, before anyone decided
    VOIDED = "voided"  # by someone else's write or a change to the policy
    FAILED = "failed"  # the cluster refused it
    REPLACED = "replaced"  # by a later proposal; it comes back if that is rolled back
    ROLLED_BACK = "rolled_back"
    RELEASED = "released"  # a person lifted this cap for now, so a later plan may propose it again
    ENDED = "ended"  # it was temporary
    RETURNED = "returned"  # it was a loan

    @property
    def label(self) -> str:
        return self.replace("_", " ")


BINDING = (State.APPLIED, State.VERIFIED, State.UNVERIFIED)
STORED = (*BINDING, State.NOT_BINDING)
IN_FORCE = (State.APPROVED, State.LENT, *STORED)
ON_CLUSTER = (*IN_FORCE, State.UNDOING)
OPEN = (State.PENDING, *ON_CLUSTER)


class Origin(StrEnum):
    PLAN = "plan"
    EPISODE = "episode"  # a temporary cap on a live offender
    THROTTLING = "throttling"  # a temporary raise for a throttled service that cannot borrow
    LOAN = "loan"  # of one resource, out of capacity that nobody else is using
    REQUEST = "request"
    OVERRIDE = "override"
    FOUND = "found"  # on the cluster after a restore, with no record of who wrote it; its rates are raw


# Whatever windows do under them, a cap only lowers and a raise only raises.
_ONLY: dict[Origin, Callable[[float, float], float]] = {Origin.EPISODE: min, Origin.THROTTLING: max, Origin.LOAN: max}


@dataclass(frozen=True, slots=True)
class Undo:
    by: str
    becomes: State = State.ROLLED_BACK


@dataclass(frozen=True, slots=True)
class Borrowing:
    """What a loan has been used for."""

    base: float  # what the tenant has without it, per broker
    needed_at: datetime  # when the tenant last pressed against its base quota
    peak: float  # its highest use under the loan, per broker
    moved: float = 0.0  # bytes, while it pressed
    throttled_for: timedelta = timedelta(0)  # even with the loan, and with no break; once that is long, it stays


@dataclass(frozen=True, slots=True)
class Proposal:
    target: Target
    origin: Origin
    summary: str
    created: datetime
    expires: datetime  # unless it has been started by then
    current: Quota  # cluster-wide, when it was made
    spread: Spread
    is_cut: bool
    is_first: bool = False  # the tenant had no quota of its own
    is_on_strain: bool = False  # a live cap that no capacity could size, so it is tried for a while
    zone: str | None = None  # in which its windows were approved
    id: int = 0
    state: State = State.PENDING
    name: str | None = None  # display name
    owner: str | None = None
    victims: tuple[str, ...] = ()
    replay: Replay | None = None
    risk: str = ""
    displaces: tuple[str, ...] = ()  # weaker entries for client ids, which no longer bind this tenant under it
    loss_warning: str | None = None  # why messages may be lost; whoever approves it is asked first
    floor: float = 0.0  # the most ingress that its producers could need, by the policy under which it was made
    needs_person: str | None = None  # why auto mode may never approve it
    approvals_needed: int = 1
    approvers: tuple[str, ...] = ()
    note: str | None = None  # why it waits, or how it turned out
    snoozed_until: datetime | None = None
    lasts: timedelta | None = None  # None: for good
    approved_at: datetime | None = None
    until: datetime | None = None
    original: Quota | None = None  # raw, under all of this tenant's layers; None until work on it starts
    applied_at: datetime | None = None
    rescaled_at: datetime | None = None
    verdict: State | None = None  # how its trial ended
    exceeded: tuple[Resource, ...] = ()  # in which the tenant ran above it with no throttling
    replaced_by: int | None = None
    undo: Undo | None = None
    borrowing: Borrowing | None = None

    @property
    def tenant(self) -> str:
        return self.target.tenant

    @property
    def is_temporary(self) -> bool:
        return self.lasts is not None

    @property
    def is_loan(self) -> bool:
        return self.origin is Origin.LOAN

    @property
    def is_automatic(self) -> bool:
        return self.approvers == (ADVISOR,)

    @property
    def moved_at(self) -> datetime:
        """When a loan was last given its size. Anything else is older than every loan."""
        return (self.rescaled_at or self.created) if self.is_loan else EPOCH

    @property
    def has_started(self) -> bool:
        return self.original is not None


def by_tenant(proposals: Iterable[Proposal]) -> dict[str, list[Proposal]]:
    """Each tenant's proposals, lowest layer first: lasting ones, the daemon's temporary ones, people's, and loans."""
    layers: dict[str, list[Proposal]] = {}
    for proposal in proposals:
        layers.setdefault(proposal.tenant, []).append(proposal)
    for stack in layers.values():
        if len(stack) > 1:
            stack.sort(key=_height)
    return layers


def _height(p: Proposal) -> tuple[bool, bool, bool, datetime, int]:
    return p.is_loan, p.is_temporary, p.is_temporary and not p.is_automatic, p.approved_at or p.created, p.id


def layered(original: Quota, layers: Sequence[Proposal], moment: tuple[datetime, tzinfo] | None = None) -> Quota:
    """The raw quota that these layers ask for. With no moment, every window is closed."""
    raw = original
    for layer in layers:
        wanted = layer.target.at(*moment) if moment else layer.target.quota
        if layer.origin is not Origin.FOUND:
            wanted = layer.spread.to_raw(wanted)
        if layer.origin in _ONLY:
            wanted = _one_way(_ONLY[layer.origin], wanted, raw)
        raw = wanted.keeping(layer.target.keep, raw)
    return raw


def _one_way(pick: Callable[[float, float], float], wanted: Quota, under: Quota) -> Quota:
    return Quota.build(lambda r: pick(wanted.limit(r), under.limit(r)) if wanted[r] and under[r] else wanted[r])


def original_of(stack: Sequence[Proposal], live: Quota = NO_QUOTA) -> Quota:
    """What lies under this tenant's layers: its live raw quota, if work has started on none of them."""
    return next((proposal.original for proposal in stack if proposal.original is not None), live)
