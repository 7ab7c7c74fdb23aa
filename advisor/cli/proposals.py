from typing import Annotated

from typer import Argument, Option

from advisor.cli.options import DATABASE, DatabaseFile, TableOrJson
from advisor.domain.proposal import State
from advisor.reports.terminal import print_json


def proposals(
    number: Annotated[int | None, Argument(metavar="[PROPOSAL]", help="Show this one in full.")] = None,
    everything: Annotated[bool, Option("--all", help="Also those that are in force or closed.")] = False,
    tenant: Annotated[str | None, Option(help="Only this tenant's.")] = None,
    limit: Annotated[int, Option(min=0, help="The most to show, most urgent first; 0 for no limit.")] = 100,
    format: TableOrJson = "table",
    database: DatabaseFile = DATABASE,
) -> None:
    """List proposals that wait for a decision, are under way, or do not bind."""
    from advisor.reports.proposals import print_proposal, print_proposals
    from advisor.store.database import Store

    store = Store.open(database)
    if number is not None:
        proposal = store.proposals.get(number)
        print_json(proposal) if format == "json" else print_proposal(proposal, store.journal.find(proposal=number))
        return
    states = tuple(State) if everything else (State.PENDING, State.APPROVED, State.UNDOING, State.NOT_BINDING)
    found, total = store.proposals.page(states, tenant, limit or None)
    print_json(found) if format == "json" else print_proposals(found, total)
