from advisor.cli.options import DATABASE, DatabaseFile, TableOrJson
from advisor.domain.clock import SystemClock
from advisor.reports.terminal import print_json, say


def status(format: TableOrJson = "table", database: DatabaseFile = DATABASE) -> None:
    """Show how the daemon, its data and its changes stand."""
    from advisor.changes.lock import daemon_is_running
    from advisor.reports.status import describe_status, read_status
    from advisor.store.database import Store

    now = SystemClock().now()
    found = read_status(Store.open(database), daemon_is_running(database), now)
    if format == "json":
        print_json(found)
    else:
        for line in describe_status(found, now):
            say(line)
