from typing import Annotated

from typer import Option

from advisor.cli.options import DATABASE, DatabaseFile, TableOrJson, moment
from advisor.domain.clock import SystemClock
from advisor.reports.terminal import print_json


def audit(
    tenant: Annotated[str | None, Option(help="Only this tenant's entries.")] = None,
    proposal: Annotated[int | None, Option(min=1, max=2**62, help="Only this proposal's entries.")] = None,
    since: Annotated[str | None, Option(metavar="WHEN", help="Only entries since then: 2h, or a time.")] = None,
    limit: Annotated[int, Option(min=0, max=2**62, help="The newest so many; 0 for no limit.")] = 100,
    format: TableOrJson = "table",
    database: DatabaseFile = DATABASE,
) -> None:
    """Show the journal: who did what, when and why."""
    from advisor.reports.proposals import print_journal
    from advisor.store.database import Store

    start = moment(since, SystemClock().now()) if since else None
    entries = Store.open(database).journal.find(since=start, tenant=tenant, proposal=proposal, last=limit)
    print_json(entries) if format == "json" else print_journal(entries)
