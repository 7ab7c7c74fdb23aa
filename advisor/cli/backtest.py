"""`backtest`."""

from datetime import timedelta
from typing import Annotated

from typer import Option

from advisor.cli import options
from advisor.cli.inputs import file_hints, open_subject


def backtest(
    last: Annotated[
        timedelta, Option(parser=options.duration, metavar="DURATION", help="How much of the newest history to run.")
    ] = "7d",  # type: ignore[assignment]
    policy_file: options.PolicyFile = options.POLICY,
    history: options.HistoryFiles = None,
    output: options.TableOrJson = "table",
    direction: options.FileDirection = None,
    unit: options.FileUnit = None,
    timezone: options.FileTimezone = None,
    date_order: options.FileDateOrder = None,
    database: options.DatabaseFile = options.DATABASE,
) -> None:
    """Show what auto mode would have done last week, beside no quotas and the present ones. It changes nothing."""
    from advisor.daemon import backtest as running
    from advisor.policy.loading import load_policy
    from advisor.reports.backtest import print_backtest
    from advisor.reports.terminal import print_json, progress_bar

    policy = load_policy(policy_file)
    with progress_bar() as progress:
        subject = open_subject(history, file_hints(direction, unit, timezone, date_order), database)
        result = running.backtest(subject, policy, last, progress)
    if output == "json":
        print_json(result)
    else:
        print_backtest(result, policy.timezone)
