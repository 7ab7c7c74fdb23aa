"""`replay`."""

from collections import ChainMap
from pathlib import Path
from typing import Annotated

from typer import Option

from advisor.cli import options
from advisor.cli.inputs import file_hints, open_subject
from advisor.domain.target import Target


def replay(
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="TENANT=QUOTA",
            help="Try this quota: etl=40MB/s for both directions, etl=ingress:40MB/s, etl=gold or etl=unlimited. "
            "Repeatable.",
        ),
    ] = None,
    capacities: Annotated[
        list[str] | None,
        Option("--capacity", metavar="DIRECTION=RATE", help="Try this capacity, such as ingress=400MB/s. Repeatable."),
    ] = None,
    plan_file: Annotated[
        Path | None, Option("--plan", help="Try the targets in this file, as `plan --format json` prints them.")
    ] = None,
    policy_file: options.PolicyFile = options.POLICY,
    history: options.HistoryFiles = None,
    output: options.TableOrJson = "table",
    direction: options.FileDirection = None,
    unit: options.FileUnit = None,
    timezone: options.FileTimezone = None,
    date_order: options.FileDateOrder = None,
    database: options.DatabaseFile = options.DATABASE,
) -> None:
    """Run past demand again under other quotas or another capacity. With neither given, under the current plan."""
    from advisor.planning.plans import current_plan
    from advisor.planning.trials import parse_capacity, parse_setting, read_targets
    from advisor.planning.whatif import what_if
    from advisor.policy.loading import load_policy
    from advisor.reports.replay import print_replay, replay_json
    from advisor.reports.terminal import print_json, progress_bar

    policy = load_policy(policy_file)
    capacity = parse_capacity(capacities or [])
    planned = read_targets(plan_file) if plan_file else {}
    targets: dict[str, Target] = {}
    for setting in settings or []:
        target = parse_setting(setting, policy, ChainMap(targets, planned))
        targets[target.tenant] = target
    with progress_bar() as progress:
        subject = open_subject(history, file_hints(direction, unit, timezone, date_order), database)
        if not (settings or capacities or plan_file):
            plan = current_plan(subject, policy, progress=progress)
            planned = {tenant: advice.target for tenant, advice in plan.advice.items() if advice.target.sets}
        progress("Replaying", 0.5)
        result = what_if(subject, policy, targets.values(), capacity, planned.values())
    if output == "json":
        print_json(replay_json(result))
    else:
        print_replay(result, planned | targets)
