"""`plan`."""

from typing import Annotated

from typer import Option

from advisor.cli import options
from advisor.cli.inputs import file_hints, open_subject


def plan(
    policy_file: options.PolicyFile = options.POLICY,
    history: options.HistoryFiles = None,
    output: options.TableOrJson = "table",
    everything: Annotated[bool, Option("--all", help="Show every finding and tenant, as JSON always does.")] = False,
    direction: options.FileDirection = None,
    unit: options.FileUnit = None,
    timezone: options.FileTimezone = None,
    date_order: options.FileDateOrder = None,
    database: options.DatabaseFile = options.DATABASE,
) -> None:
    """Find who starves whom, and the quota that each tenant should have. Changes nothing."""
    from advisor.planning.plans import compute_plan
    from advisor.policy.loading import load_policy
    from advisor.reports.plan import plan_json, print_plan
    from advisor.reports.terminal import print_json, progress_bar

    policy = load_policy(policy_file)
    with progress_bar() as progress:
        progress("Loading history", 0)
        subject = open_subject(history, file_hints(direction, unit, timezone, date_order), database)
        made = compute_plan(subject, policy, progress)
    if output == "json":
        print_json(plan_json(made))
    else:
        print_plan(made, policy.timezone, everything)
