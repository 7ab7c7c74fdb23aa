"""The `usage` command."""

from dataclasses import replace
from datetime import UTC, timedelta
from typing import Annotated, Literal

from typer import Argument, Option

from advisor.cli import options
from advisor.cli.inputs import file_hints, open_subject, optional_policy


def usage(
    tenants: Annotated[list[str] | None, Argument(help="Only these tenants.")] = None,
    last: Annotated[
        timedelta | None,
        Option(
            parser=options.duration,
            metavar="DURATION",
            help="Only the newest history, such as 24h. By default all of a file, or four weeks of the database.",
        ),
    ] = None,
    form: Annotated[
        Literal["table", "json", "csv"], Option("--format", help="csv is the plain history form.")
    ] = "table",
    files: options.HistoryFiles = None,
    direction: options.FileDirection = None,
    unit: options.FileUnit = None,
    timezone: options.FileTimezone = None,
    date_order: options.FileDateOrder = None,
    database: options.DatabaseFile = options.DATABASE,
    policy_file: options.OptionalPolicyFile = None,
) -> None:
    """Show who uses what: each tenant's mean, peak and throttled time.

    A policy only sets the time zone that the table is shown in. A file's own zone is never guessed from it.
    """
    from advisor.domain.clock import EPOCH
    from advisor.planning.subject import RECENT
    from advisor.reports.usage import print_usage

    policy = optional_policy(policy_file) if form == "table" else None
    subject = open_subject(files, file_hints(direction, unit, timezone, date_order), database)
    length = last or (subject.now - EPOCH if files else RECENT)
    history = subject.history(length, list(dict.fromkeys(tenants)) if tenants else None)
    if tenants:
        history = replace(history, signals={})  # unattributed traffic is not theirs
    print_usage(history, form, policy.timezone if policy else UTC)
