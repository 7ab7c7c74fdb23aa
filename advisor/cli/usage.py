"""The `usage` command."""

from datetime import timedelta
from typing import Annotated, Literal

from typer import Argument, Option

from advisor.cli import options
from advisor.cli.inputs import file_hints, open_subject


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
    policy: options.OptionalPolicyFile = None,
) -> None:
    """Show who uses what: each tenant's mean, peak and throttled time. It needs no policy, and reads none."""
    from advisor.domain.clock import EPOCH
    from advisor.planning.subject import RECENT
    from advisor.reports.usage import print_usage

    subject = open_subject(files, file_hints(direction, unit, timezone, date_order), database)
    length = last or (subject.now - EPOCH if files else RECENT)
    print_usage(subject.history(length, list(dict.fromkeys(tenants)) if tenants else None), form)
