"""The `import` command."""

from contextlib import closing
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
    from advisor.reports.terminal import progress_bar, say
    from advisor.reports.usage import extent
    from advisor.sources.files import read_files
    from advisor.store.database import Store

    with progress_bar() as progress:
        history = read_files(files, file_hints(direction, unit, timezone, date_order), progress)
        progress("Storing", 1.0)
        with closing(Store.open(database, create=True)) as store:  # only now, so that a bad file makes no database
            store.history.write(history)
    say(f"Imported {' and '.join(history.usage)} of {extent(history)}.")
