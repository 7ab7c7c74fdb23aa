"""`explain`."""

from typing import Annotated

from typer import Argument

from advisor.cli import options
from advisor.cli.inputs import file_hints, open_subject


def explain(
    tenant: Annotated[str, Argument(help="A tenant's id or display name, or <default>.", metavar="TENANT")],
    policy_file: options.PolicyFile = options.POLICY,
    history: options.HistoryFiles = None,
    output: options.TableOrJson = "table",
    direction: options.FileDirection = None,
    unit: options.FileUnit = None,
    timezone: options.FileTimezone = None,
    date_order: options.FileDateOrder = None,
    database: options.DatabaseFile = options.DATABASE,
) -> None:
    """Show how a tenant's advice follows from its history, or why there is none."""
    from advisor.planning.plans import advice_for
    from advisor.policy.loading import load_policy
    from advisor.reports.explain import explain_lines
    from advisor.reports.plan import advice_json
    from advisor.reports.terminal import print_json, progress_bar, say

    policy = load_policy(policy_file)
    with progress_bar() as progress:
        subject = open_subject(history, file_hints(direction, unit, timezone, date_order), database)
        plan, advice = advice_for(subject, policy, tenant, progress)
    if output == "json":
        findings = [f for f in plan.findings if advice.target.tenant in (f.principal, *f.victims)]
        print_json({**advice_json(advice), "reasons": advice.reasons, "findings": findings, "made_at": plan.made_at})
        return
    for line in explain_lines(advice, plan.findings):
        say(line, None if line.startswith(" ") or line == advice.summary else "bold")
    say()
    say(f"From the plan of {plan.made_at.astimezone(policy.timezone):%Y-%m-%d %H:%M %Z}.")
