"""`digest`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from advisor.cli import options
from advisor.cli.inputs import file_hints, open_subject
from advisor.cli.report import deliver

_BY_SUFFIX = {".html": "html", ".htm": "html", ".json": "json"}


def digest(
    policy_file: options.PolicyFile = options.POLICY,
    history: options.HistoryFiles = None,
    form: Annotated[
        Literal["markdown", "html", "json"] | None,
        Option("--format", case_sensitive=False, help="By default, what the name of --output implies, or markdown."),
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write to this file instead of printing.")] = None,
    owner: Annotated[str | None, Option(help="Cover only the tenants that the policy gives this owner.")] = None,
    direction: options.FileDirection = None,
    unit: options.FileUnit = None,
    timezone: options.FileTimezone = None,
    date_order: options.FileDateOrder = None,
    database: options.DatabaseFile = options.DATABASE,
) -> None:
    """Sum up the last week: the few things worth doing, then each figure against the week before."""
    from advisor.policy.loading import load_policy
    from advisor.reports.digest import build_digest
    from advisor.reports.digest.formats import FORMATS
    from advisor.reports.terminal import progress_bar

    policy = load_policy(policy_file)
    with progress_bar() as progress:
        progress("Loading history", 0)
        subject = open_subject(history, file_hints(direction, unit, timezone, date_order), database)
        made = build_digest(subject, policy, owner, progress)
    deliver(FORMATS[form or _BY_SUFFIX.get(output.suffix.lower() if output else "", "markdown")](made), output)
