"""The `import` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from advisor.cli.inputs import file_hints
from advisor.cli.options import DATABASE, DatabaseFile, FileDateOrder, FileDirection, FileTimezone, FileUnit


def import_(
    files: Annotated[list[Path], Argument(help="CSV, JSON or Parquet. Text may be compressed with gzip.")],
    database: DatabaseFile = DATABASE,
    direction: FileDirection = None,
    unit: FileUnit = None,
    timezone: FileTimezone = None,
    date_order: FileDateOrder = None,
) -> None:
    """Add history files to the database. Importing twice changes nothing, and a failed import stores nothing."""
    from advisor.domain.clock import SystemClock
    from advisor.reports.terminal import progress_bar, say
    from advisor.reports.usage import extent
    from advisor.sources.files import read_by_step
    from advisor.sources.files.storing import store_histories

    with progress_bar() as progress:
        histories = read_by_step(files, file_hints(direction, unit, timezone, date_order), progress)
        progress("Storing", 1.0)
        store_histories(histories, database, SystemClock().now())
    for history in histories:
        say(f"Imported {' and '.join(history.usage)} of {extent(history)}.")
