"""What the policy says of tenants: tiers, rules and known surges."""

import re
from datetime import UTC, date, datetime, time, tzinfo
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from advisor.domain.clock import DAY, SECOND
from advisor.domain.quota import Quota
from advisor.policy.values import AnyCase, Contradiction, Duration, QuotaRate, Section, Size, TimeOfDay


class Mode(StrEnum):
    ADVISE = "advise"
    APPROVE = "approve"
    AUTO = "auto"


class Priority(StrEnum):
    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"
    CRITICAL = "critical"

    @property
    def weight(self) -> float:
        """In the sharing of free capacity. Each priority counts twice as much as the one before."""
        return 2.0 ** (list(Priority).index(self) - 1)


class Tier(Section):
    ingress: QuotaRate
    """Cluster-wide."""
    egress: QuotaRate
    """Cluster-wide."""
    request_percentage: float | None = Field(None, gt=0)
    """Request time on each broker; 100 is one thread. Confluent Cloud has no such quota."""

    @property
    def quota(self) -> Quota:
        return Quota(self.ingress, self.egress, self.request_percentage)


class Harm(Section):
    query: str
    """PromQL for the tenant's own latency or lag."""
    above: float
    """The value above which the tenant is hurt."""


class TenantRule(Section):
    match: str = Field(min_length=1)
    """A tenant's id or display name; `*` and `?` are wildcards."""
    managed: bool = True
    """With `false`, its effective quota is never changed."""
    mode: Annotated[Mode, AnyCase] | None = None
    """Takes the place of the policy's mode, unless that is `advise`."""
    priority: Annotated[Priority, AnyCase] = Priority.NORMAL
    """Free capacity is shared by it. A cut for a `critical` tenant always needs a person."""
    workload: Annotated[Literal["service", "batch"], AnyCase] | None = Field(None, alias="class")
    """Overrides what the advisor recognises."""
    finish_by: TimeOfDay | None = None
    """When a job is due."""
    min_tier: str | None = None
    """The smallest tier that it may get."""
    max_tier: str | None = None
    """The largest tier that it may get. No loan passes it."""
    hard_limit: bool = False
    """Its quota is never raised for a while, by a loan or otherwise, however much room the cluster has."""
    owner: str | None = None
    """The Slack id of the user or group to mention."""
    shared: bool = False
    """Many applications use this principal, so a cut always needs a person."""
    harm: Harm | None = None
    """How to tell that this tenant is hurt."""
    producer_buffer: Size = Field("1 GiB", gt=0)  # type: ignore[assignment]
    """What all its producers together can hold unsent: by default 32 MiB for each in Java, 1 GiB in librdkafka."""
    delivery_timeout: Duration = Field("2m", ge=SECOND)  # type: ignore[assignment]
    """When its producers give a message up: by default after 2 minutes in Java, and 5 in librdkafka."""

    @model_validator(mode="after")
    def _consistent(self) -> "TenantRule":
        if self.finish_by is not None and self.workload == "service":
            raise Contradiction("finish_by is for jobs, but the class is service", "finish_by")
        if not self.managed and self.mode in (Mode.APPROVE, Mode.AUTO):
            raise Contradiction(f"mode {self.mode} would change a tenant that is not managed", "mode")
        return self


def _moment(given: object) -> date | datetime:
    match = re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]+(\d\d?)(:.*))?", str(given).strip())
    if not match:
        raise ValueError(f"{given!r} is not a date with the year first; write one such as 2027-11-26")
    day = date(int(match[1]), int(match[2]), int(match[3]))
    return datetime.fromisoformat(f"{day}T{match[4]:0>2}{match[5]}") if match[4] else day


Moment = Annotated[datetime | date, BeforeValidator(_moment), WithJsonSchema({"type": "string"})]


class Event(Section):
    start: Moment = Field(alias="from")
    """A date, or a date and time, in the policy's time zone."""
    end: Moment = Field(alias="to")
    """A date alone includes that whole day."""
    match: str = "*"
    """The tenants that surge."""
    scale: float = Field(ge=1)
    """How many times their usual demand to expect."""

    @model_validator(mode="after")
    def _in_order(self) -> "Event":
        start, end = self.during(UTC)
        if end <= start:
            raise Contradiction("the event ends before it starts", "to")
        return self

    def during(self, zone: tzinfo) -> tuple[datetime, datetime]:
        start = self.start if isinstance(self.start, datetime) else datetime.combine(self.start, time())
        end = self.end if isinstance(self.end, datetime) else datetime.combine(self.end + DAY, time())
        start, end = (edge.replace(tzinfo=edge.tzinfo or zone).astimezone(UTC) for edge in (start, end))
        return start, end
