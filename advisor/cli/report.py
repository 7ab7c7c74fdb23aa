"""`report`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from advisor.cli import options
from advisor.cli.inputs import file_hints, open_subject
from advisor.domain.errors import InputError


def report(
    policy_file: options.PolicyFile = options.POLICY,
    history: options.HistoryFiles = None,
    form: Annotated[Literal["html"], Option("--format", help="The report is always HTML.")] = "html",
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write; by default report.html, unless piped.")
    ] = None,
    direction: options.FileDirection = None,
    unit: options.FileUnit = None,
    timezone: options.FileTimezone = None,
    date_order: options.FileDateOrder = None,
    database: options.DatabaseFile = options.DATABASE,
) -> None:
    """Write the findings, usage, plan and every tenant as one HTML page that needs no network."""
    from advisor.policy.loading import load_policy
    from advisor.reports.page import render_page
    from advisor.reports.terminal import progress_bar

    policy = load_policy(policy_file)
    with progress_bar() as progress:
        progress("Loading history", 0)
        subject = open_subject(history, file_hints(direction, unit, timezone, date_order), database)
        page = render_page(subject, policy, progress)
    deliver(page, output or (Path("report.html") if sys.stdout.isatty() else None))


def deliver(document: str, output: Path | None) -> None:
    """To the file, or else to standard output."""
    if output is None:
        sys.stdout.buffer.write(document.encode())
        return
    try:
        output.write_text(document, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from None
    print(f"Wrote {output}.", file=sys.stderr)
