"""`export`: quotas as a patch for Git."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from advisor.cli.inputs import file_hints, open_subject
from advisor.cli.options import (
    DATABASE,
    POLICY,
    DatabaseFile,
    FileDateOrder,
    FileDirection,
    FileTimezone,
    FileUnit,
    HistoryFiles,
    PolicyFile,
)
from advisor.domain.errors import InputError
from advisor.domain.tenant import printable
from advisor.reports.terminal import progress_bar

if TYPE_CHECKING:
    from advisor.policy.schema import Policy
    from advisor.reports.gitops.patch import Patch


def export(
    ids: Annotated[list[int] | None, Argument(help="Export these approved proposals.", show_default=False)] = None,
    format: Annotated[
        Literal["terraform", "strimzi", "script"] | None,
        Option(case_sensitive=False, help="By default, the policy's `cluster.patch_format`."),
    ] = None,
    approved: Annotated[
        bool, Option("--approved", help="Export every proposal that is approved, in force or being undone.")
    ] = False,
    policy: PolicyFile = POLICY,
    database: DatabaseFile = DATABASE,
    history: HistoryFiles = None,
    direction: FileDirection = None,
    unit: FileUnit = None,
    timezone: FileTimezone = None,
    date_order: FileDateOrder = None,
) -> None:
    """Print the plan's targets, or approved proposals, as Terraform, Strimzi patches or a kafka-configs.sh script.

    A patch cannot hold time windows, so targets are planned without them. Nothing is written to the cluster.
    """
    from advisor.policy.loading import load_policy
    from advisor.reports.gitops import renderer_for
    from advisor.reports.gitops.edits import patch_of_plan

    if sum(map(bool, (ids, approved, history))) > 1:
        raise InputError("Give only one of proposal ids, --approved and --history.")
    rules = load_policy(policy)
    render = renderer_for(rules, format)
    if ids or approved:
        rendered = render(_of_proposals(database, rules, ids))
    else:
        hints = file_hints(direction, unit, timezone, date_order)
        subject = open_subject(history, hints, database)
        with progress_bar() as progress:
            rendered = render(patch_of_plan(subject, rules, progress))
    sys.stdout.buffer.write(rendered.text.encode())  # UTF-8 and bare newlines, whatever the console's
    for tenant, why in rendered.unfit.items():
        print(printable(f"Left out: {tenant}. {why}"), file=sys.stderr)


def _of_proposals(database: Path, policy: "Policy", ids: list[int] | None) -> "Patch":
    from advisor.domain.proposal import ON_CLUSTER
    from advisor.reports.gitops.edits import patch_of_proposals
    from advisor.store.database import Store

    with closing(Store.open(database)) as store:
        store.belong_to(policy.cluster.name)
        proposals = [store.proposals.get(id) for id in ids] if ids else store.proposals.open(ON_CLUSTER)
        for proposal in proposals:
            if proposal.state not in ON_CLUSTER:
                raise InputError(f"Proposal {proposal.id} is {proposal.state.label}. Only an approved one can ship.")
        return patch_of_proposals(store, policy, proposals)
