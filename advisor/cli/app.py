"""The entry point: the list of commands, and the turning of errors into one message and an exit status."""

import sqlite3
import sys
from importlib import import_module

from typer import Typer

from advisor.domain.errors import AdvisorError
from advisor.domain.tenant import printable
from advisor.store.failures import explain

COMMANDS = (
    "demo.demo init.init check.check usage.usage forecast.forecast plan.plan explain.explain replay.replay "
    "backtest.backtest report.report digest.digest run.run status.status importing.import_ proposals.proposals "
    "decide.approve decide.reject decide.apply decide.rollback decide.override decide.pause decide.resume "
    "audit.audit export.export backup.backup backup.restore decide.adopt"
)

app = Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback()
def root() -> None:
    """Finds who starves whom on a shared Kafka cluster, and plans the quotas that stop it."""


for command in COMMANDS.split():
    module, function = command.split(".")
    app.command(function.rstrip("_"))(getattr(import_module(f"advisor.cli.{module}"), function))


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # whatever the locale, as names are any text
    try:
        app(prog_name="quota-advisor")
    except AdvisorError as error:
        print(*map(printable, str(error).split("\n")), sep="\n", file=sys.stderr)
        sys.exit(error.exit_code)
    except sqlite3.DatabaseError as error:  # a full disk, say; the transaction was rolled back
        sys.exit(printable(str(explain(error))))
    except MemoryError:
        sys.exit("There is too little memory for this. Allow more, or work on less history at once.")
