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


@dataclass(frozen=True, slots=True)
class Pause:
    by: str
    at: datetime
    why: str


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """What the last cycle reported."""

    at: datetime
    sentence: str
    mode: str
    writer: str
    troubles: tuple[str, ...] = ()
