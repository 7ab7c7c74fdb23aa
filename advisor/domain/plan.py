"""What the advisor concluded, and why. Sentences hold tenants' names, so they are untrusted text too."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from advisor.domain.binding import Binding
from advisor.domain.clock import HOUR
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.target import Target


class FindingKind(StrEnum):
    NOISY_TENANT = "noisy_tenant"
    UNDERSIZED = "undersized"
    THROTTLED = "throttled"
    OVERSIZED = "oversized"  # a quota too loose to contain a runaway
    OUTGROWING = "outgrowing"
    IDLE = "idle"
    DRIFT = "drift"
    STORM = "storm"  # of connections or authentications, which no byte quota cures


class Role(StrEnum):
    SERVICE = "service"
    JOB = "job"
    IDLE = "idle"


@dataclass(frozen=True, slots=True)
class Finding:
    kind: FindingKind
    summary: str  # a sentence or two that stand alone
    principal: str | None = None
    direction: Resource | None = None
    victims: tuple[str, ...] = ()  # worst hurt first
    minutes_behind: tuple[float, ...] = ()  # the furthest that each victim fell behind
    blame: float | None = None  # this offender's share, 0 to 1
    confidence: float | None = None  # 0 to 1
    minutes: float = 0.0  # tenant-minutes of harm in the history; findings are ranked by it
    expected: datetime | None = None  # for what has not happened yet
    evidence: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Episode:
    """A stretch of time in which the cluster was full."""

    direction: Resource
    start: datetime
    end: datetime
    offenders: tuple[str, ...] = ()
    victims: int = 0
    starved_minutes: float = 0.0


@dataclass(frozen=True, slots=True)
class Sighting:
    """How and when history showed a capacity, and the size that the cluster then had."""

    is_ceiling: bool  # bytes stopped there; otherwise clients began to suffer
    at: datetime
    stated: float | None
    brokers: int | None


@dataclass(frozen=True, slots=True)
class Capacity:
    rate: float
    low: float  # `low` and `high` equal `rate` unless it is estimated
    high: float
    basis: str  # such as "from the policy"
    weeks_left: float | None = None  # until growth fills it; None if that is not in sight
    sighting: Sighting | None = None  # if it is estimated


@dataclass(frozen=True, slots=True)
class Replay:
    """Past demand, run again under the quotas of today (before) and under a target or plan (after)."""

    days: float
    starved_before: float  # service-minutes spent behind; for one target, only those that it bears on
    starved_after: float
    throttled_minutes: float = 0.0  # for which the target itself holds this tenant back, on its worst day
    finish_before: int | None = None  # when a job usually ends, in minutes after local midnight
    finish_after: int | None = None
    summary: str = ""
    outcome: str = ""  # the part of the summary that is about this tenant, such as "it is never throttled"
    run_minutes_before: float | None = None  # how long a job usually takes
    run_minutes_after: float | None = None


QUOTA_STAGE = "quota"  # of the reasons that say what is in force


@dataclass(frozen=True, slots=True)
class Reason:
    stage: str  # history, demand, forecast, tier, ...: `explain` groups by it
    text: str


@dataclass(frozen=True, slots=True)
class Band:
    """The forecast of each hour's peak, from `start`."""

    start: datetime
    p50: tuple[float, ...]
    p99: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Hourly:
    """A forecast value for each hour from `start`."""

    start: datetime
    values: tuple[float, ...]

    def at(self, moment: datetime) -> float | None:
        hour = (moment - self.start) // HOUR
        return self.values[hour] if 0 <= hour < len(self.values) else None


@dataclass(frozen=True, slots=True)
class Advice:
    """All that a plan says of one tenant. With no advice, the target keeps every resource and `summary` says why."""

    target: Target
    role: Role
    summary: str  # why this target, in a sentence or two
    name: str | None = None  # display name
    current: Quota = NO_QUOTA  # in force when the plan was made
    mean: Quota = NO_QUOTA  # usage over the history
    peak: Quota = NO_QUOTA  # the highest demand expected in an ordinary week; a one-off runaway is not in it
    baseline: Quota = NO_QUOTA  # above this, it counts as surging; for a job, the rate between its runs
    volume: Quota = NO_QUOTA  # the bytes of a large run, for a job with long runs on a schedule
    ahead: dict[Resource, Hourly] = field(default_factory=dict)  # its forecast peaks, if they come near its quota
    history_days: float = 0.0
    throttled_minutes: float = 0.0  # in the history
    starved_minutes: float = 0.0
    victims: tuple[str, ...] = ()  # whom it starves
    no_cut: str | None = None  # why the data supports no cut, if it does not
    risk: str = ""
    safe: Quota = NO_QUOTA  # the least quotas under which its producers lose nothing at that demand
    replay: Replay | None = None
    reasons: tuple[Reason, ...] = ()
    bands: dict[Resource, Band] = field(default_factory=dict)  # only for the tenants that matter most


@dataclass(frozen=True, slots=True)
class Accuracy:
    """How the forecast did on the last stretch of this history, held out."""

    loss_against_naive: float  # below 1 is better than "the same as last week"
    p95_coverage: float


@dataclass(frozen=True, slots=True)
class Plan:
    made_at: datetime
    start: datetime  # of the history behind it
    end: datetime
    policy: str  # the policy's fingerprint
    capacity: dict[Resource, Capacity] = field(default_factory=dict)  # absent: unknown
    services: dict[Resource, Hourly] = field(default_factory=dict)  # their forecast demand together, with events
    episodes: tuple[Episode, ...] = ()
    findings: tuple[Finding, ...] = ()  # most important first
    advice: dict[str, Advice] = field(default_factory=dict)  # for every tenant in the history
    default: Advice | None = None  # on the default quota
    replay: Replay | None = None  # of the whole plan
    accuracy: Accuracy | None = None
    notes: tuple[str, ...] = ()  # such as "No capacity is known, because ..."
    knows_quotas: bool = True  # False: it was made from history alone, so each advice's `current` is unknown


@dataclass(frozen=True, slots=True)
class Standing:
    """What is in force on the cluster as planning starts. Empty when working from files alone."""

    quotas: dict[str, Quota] = field(default_factory=dict)  # effective, cluster-wide, no window or temporary change
    explicit: frozenset[str] = frozenset()  # tenants with an entry of their own, in the history or not
    targets: dict[str, Target] = field(default_factory=dict)  # ours that are in force
    changed: dict[str, datetime] = field(default_factory=dict)  # when each of those was applied
    capacity: Quota = NO_QUOTA  # as the platform states it
    brokers: int | None = None
    binding: Binding = field(default_factory=Binding)
    estimates: dict[Resource, Capacity] = field(default_factory=dict)  # the last plan's capacities
