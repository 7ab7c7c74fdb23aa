"""`backup` and `restore`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from advisor.cli.decide import person
from advisor.cli.options import DATABASE, DatabaseFile
from advisor.domain.clock import SystemClock
from advisor.reports.terminal import say


def backup(
    file: Annotated[Path, Argument(help="The file to write.")],
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    database: DatabaseFile = DATABASE,
) -> None:
    """Copy the database to one checked file, even while the daemon runs."""
    from advisor.store.backup import back_up

    back_up(database, file, overwrite=force)
    say(f"Wrote {file}, {file.stat().st_size / 10**6:,.1f} MB.")


def restore(
    file: Annotated[Path, Argument(help="A file that `backup` wrote.")], database: DatabaseFile = DATABASE
) -> None:
    """Replace the database with a backup, and keep the old one beside it.

    Stop the daemon first. The advisor comes back paused, and changes no quota.
    """
    from advisor.changes import restoring

    restored = restoring.restore(file, database, person(), SystemClock().now())
    say(f"Restored {database} from {file}.")
    if restored.kept:
        say(f"The database that was there is now {restored.kept}.")
    if restored.knows_changes:
        say("Its record of changes was carried over, so temporary ones still end and all can be rolled back.")
    else:
        say("Nothing tells what was changed since the backup. `audit` will list each quota that differs, to roll back.")
    say("The advisor is paused. Start the daemon, then `resume`.")
