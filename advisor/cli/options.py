"""Options that several commands share."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from advisor.domain.errors import InputError
from advisor.domain.units import parse_duration

POLICY = Path("policy.yaml")
DATABASE = Path("quota-advisor.db")


def duration(text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise BadParameter(str(error)) from None


def moment(text: str, now: datetime) -> datetime:
    """A length of time ago, or a time. One with no offset is in UTC, as `audit` prints them."""
    with suppress(ValueError):
        return now - parse_duration(text)
    try:
        given = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{text!r} is neither a length of time, such as 2h, nor one like 2027-03-01T09:00Z.") from None
    return given.replace(tzinfo=given.tzinfo or UTC)


PolicyFile = Annotated[Path, Option("--policy", "-p", envvar="QUOTA_ADVISOR_POLICY", help="The policy file.")]
OptionalPolicyFile = Annotated[
    Path | None,
    Option("--policy", "-p", envvar="QUOTA_ADVISOR_POLICY", help="The policy file; by default policy.yaml, if any."),
]
DatabaseFile = Annotated[Path, Option("--database", envvar="QUOTA_ADVISOR_DATABASE", help="The advisor's state.")]
TableOrJson = Annotated[Literal["table", "json"], Option("--format", help="How to print the result.")]

HistoryFiles = Annotated[
    list[Path] | None, Option("--history", help="Work from this file, with no cluster and no database. Repeatable.")
]
FileDirection = Annotated[
    Literal["ingress", "egress"] | None,
    Option("--direction", case_sensitive=False, help="The direction of a file that does not say."),
]
FileUnit = Annotated[str | None, Option("--unit", help="The unit of a file that does not say, such as B/s or Mbit/s.")]
FileTimezone = Annotated[str | None, Option("--timezone", help="The time zone of a file that does not say.")]
FileDateOrder = Annotated[
    Literal["dmy", "mdy"] | None,
    Option("--date-order", case_sensitive=False, help="Whether 01/02/2027 has the day or the month first."),
]
