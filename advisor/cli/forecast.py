"""`forecast`."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from advisor.cli import options
from advisor.cli.inputs import file_hints, open_subject, optional_policy
from advisor.domain.clock import HOUR, WEEK
from advisor.domain.errors import InputError

LONGEST_HORIZON = 4 * WEEK
IMAGES = (".png", ".svg", ".pdf")


def forecast(
    tenants: Annotated[
        list[str] | None,
        Argument(metavar="TENANT", help="Only these, each with a chart, its seasons and its growth."),
    ] = None,
    policy_file: options.OptionalPolicyFile = None,
    history: options.HistoryFiles = None,
    horizon: Annotated[
        timedelta, Option(parser=options.duration, metavar="DURATION", help="How far ahead, up to 28d.")
    ] = "7d",  # type: ignore[assignment]
    form: Annotated[Literal["table", "csv", "json"], Option("--format", help="How to print the result.")] = "table",
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Also draw the tenants, or else the largest, to this PNG, SVG or PDF file."),
    ] = None,
    backtest: Annotated[
        bool, Option("--backtest", help="Forecast the newest stretch of history instead, and say how well that went.")
    ] = False,
    direction: options.FileDirection = None,
    unit: options.FileUnit = None,
    timezone: options.FileTimezone = None,
    date_order: options.FileDateOrder = None,
    database: options.DatabaseFile = options.DATABASE,
) -> None:
    """Forecast each tenant's peak demand, hour by hour. A policy adds its time zone, events and tiers."""
    _check(horizon, output, backtest)
    from advisor.planning.forecasts import load_peaks, prospect, try_on_the_past
    from advisor.reports.forecast import print_backtest, print_forecast
    from advisor.reports.terminal import progress_bar

    policy, wanted, hours = optional_policy(policy_file), tenants or [], -(-horizon // HOUR)
    with progress_bar() as progress:
        progress("Loading history", 0)
        loaded = load_peaks(open_subject(history, file_hints(direction, unit, timezone, date_order), database), policy)
        scores, prospects = {}, []
        for done, peaks in enumerate(loaded, 1):
            progress(f"Forecasting {peaks.direction}", done / (len(loaded) + 1))
            if backtest:
                scores[peaks.direction] = try_on_the_past(peaks, wanted, hours)
            else:
                prospects.append(prospect(peaks, wanted, hours, with_patterns=form != "csv" or output is not None))
    if backtest:
        print_backtest(scores, hours, form)
        return
    if not any(made.rows for made in prospects):
        raise InputError(f"Nothing is known of the traffic of {', '.join(wanted)}.")
    if output:
        from advisor.reports.forecast_image import draw_forecast

        draw_forecast(prospects, output)
        print(f"Wrote {output}.", file=sys.stderr)
    print_forecast(prospects, form)


def _check(horizon: timedelta, output: Path | None, backtest: bool) -> None:
    if not HOUR <= horizon <= LONGEST_HORIZON:
        raise InputError("--horizon must be from 1h to 28d. For growth further ahead, name a tenant or run `plan`.")
    if output and backtest:
        raise InputError("A backtest has no chart; leave out --output or --backtest.")
    if output and output.suffix.lower() not in IMAGES:
        raise InputError(f"--output draws a chart, so it must end in {', '.join(IMAGES)}. To save a table, use >.")
