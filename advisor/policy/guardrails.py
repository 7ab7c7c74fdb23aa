"""The `guardrails` section: what the daemon may do with nobody watching."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from advisor.domain.window import Span
from advisor.policy.values import AnyCase, Duration, Section, Several, TimeOfDay, Weekday


class Freeze(Section):
    days: Several[Weekday] = ()
    """The days on which it starts. With none, every day."""
    start: TimeOfDay = "00:00"  # type: ignore[assignment]
    """In the policy's time zone."""
    end: TimeOfDay = "24:00"  # type: ignore[assignment]
    """May be past midnight."""

    @property
    def span(self) -> Span:
        return Span(self.start, self.end, self.days)


class Guardrails(Section):
    cooldown: Duration = "6h"  # type: ignore[assignment]
    """The least time between two planned changes to one tenant."""
    max_changes_per_hour: int = Field(10, ge=1)
    """The most proposals that auto mode approves in an hour."""
    min_history: Duration = "7d"  # type: ignore[assignment]
    """A tenant with less history gets no planned cut."""
    min_change: float = Field(0.2, ge=0, lt=1)
    """The least move of a rate that is worth a proposal, as a fraction."""
    raise_only: bool = False
    """Every cut waits for a person."""
    freeze: tuple[Freeze, ...] = ()
    """Times at which no new change starts."""
    two_approvers: Several[Annotated[Literal["cuts", "critical"], AnyCase]] = ()
    """What needs two different approvers: `cuts`, changes to `critical` tenants, or both."""
    proposal_expiry: Duration = Field("7d", gt=timedelta(0))  # type: ignore[assignment]
    """How long a proposal waits for a decision."""
    step_interval: Duration | None = None
    """A longer time between the steps of a cut. It is never less than the brokers' quota window plus 2 seconds."""
    max_rollbacks: int = Field(3, ge=1)
    """This many automatic rollbacks in a week pause auto mode."""
