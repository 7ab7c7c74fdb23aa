"""The record of who did what, when and why."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from advisor.domain.proposal import ADVISOR, State
from advisor.domain.quota import Quota


class Happening(StrEnum):
    """What the journal records besides a proposal's entering a state."""

    SECONDED = "approval"  # one of the two that it needs
    SNOOZED = "snoozed"
    HELD = "held"
    EXTENDED = "extended"
    LOOSENED = "loosened"  # a live cap, because the cluster has room
    RECALLED = "recalled"  # a loan, in whole or in part
    NARROWED = "narrowed"  # it no longer covers a key that someone else changed
    EXCEEDED = "exceeded"  # the tenant runs above it unthrottled, or has stopped doing so
    THROTTLES = "throttles"  # tenants that no replay spoke for
    RESCALED = "rescaled"
    RESTORED = "restored"  # a replaced proposal is in force again
    NO_HELP = "no_help"
    HARMED = "harmed"  # more than its replay predicted, so it is rolled back
    INTENT = "intent"
    WRITTEN = "written"
    NOT_WRITTEN = "not_written"
    DRIFT = "drift"  # it names a proposal if it reverted that one
    RIVAL = "rival"  # another writer keeps reverting our changes
    PAUSED = "paused"
    RESUMED = "resumed"
    EPISODE = "episode"
    EPISODE_OVER = "episode_over"
    RECOVERY = "recovery"
    STUCK = "stuck"  # a recovery that makes no progress
    ADOPTED = "adopted"  # the database now belongs to a cluster with another id
    POLICY = "policy"
    POLICY_REFUSED = "policy_refused"


@dataclass(frozen=True, slots=True)
class Entry:
    at: datetime
    kind: State | Happening
    text: str
    actor: str = ADVISOR
    tenant: str | None = None
    proposal: int | None = None
    before: Quota | None = None  # raw
    after: Quota | None = None
    id: int = 0


@dataclass(frozen=True, slots=True)
class Write:
    """One change of one tenant's raw quota. It is stored before it is sent, and kept once it is read back."""

    tenant: str
    before: Quota
    after: Quota
    at: datetime
    proposal: int
    actor: str
    why: str
    done: bool = False
    last_cut: datetime | None = None  # when the tenant was last cut before this
    is_cut: bool = False

    @property
    def cut_at(self) -> datetime | None:
        return self.at if self.is_cut else self.last_cut

    def has_landed(self, found: Quota) -> bool:
        """A write lands whole, so one of its keys shows that it did, whatever someone has done to the others since."""
        return any(found[key] == self.after[key] for key in self.before.differing(self.after))


@dataclass(frozen=True, slots=True)
class Pause:
    by: str
    at: datetime
    why: str


@dataclass(frozen=True, slots=True)
class Stuck:
    """A trouble of the brokers that has lasted too long to count as a recovery."""

    trouble: str
    since: datetime


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """What the last cycle reported."""

    at: datetime
    sentence: str
    mode: str
    writer: str
    troubles: tuple[str, ...] = ()
