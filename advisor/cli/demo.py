from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option

from advisor.domain.clock import WEEK
from advisor.domain.plan import FindingKind
from advisor.domain.units import count
from advisor.reports.terminal import print_table, progress_bar, say

if TYPE_CHECKING:
    from advisor.daemon.demo import Outcome


def demo(output: Annotated[Path, Option(help="Where to write the report.")] = Path("demo-report.html")) -> None:
    """Watch the daemon cure a simulated cluster."""
    from advisor.daemon.demo import run_demo
    from advisor.planning.subject import StoredSubject
    from advisor.reports.page import render_page

    with TemporaryDirectory() as folder:
        with progress_bar() as progress:
            outcome = run_demo(Path(folder, "demo.db"), progress)
        _tell(outcome)
        output.write_text(render_page(StoredSubject(outcome.store, outcome.ended), outcome.policy), encoding="utf-8")
        outcome.store.close()
    say()
    say(f"The full report is in {output}.")


def _tell(outcome: "Outcome") -> None:
    from advisor.domain.proposal import BINDING
    from advisor.reports.plan import tell

    plan, cluster = outcome.first_plan, outcome.cluster
    say(f"A simulated cluster of {len(cluster.tenants)} tenants: four weeks with no quotas, then a week in auto mode.")
    say()
    say("Found", "bold")
    for finding in plan.findings:
        if finding.kind is FindingKind.NOISY_TENANT:
            say(tell(finding, plan))
    say()
    say("Changed", "bold")
    changes = outcome.store.proposals.open(BINDING)
    for proposal in changes:
        if not proposal.target.tier:
            say(f"{proposal.tenant}: {proposal.target}")
    tiers = Counter(proposal.target.tier for proposal in changes if proposal.target.tier)
    in_each = ", ".join(f"{tiers[tier]} in {tier}" for tier in outcome.policy.ladder if tier in tiers)
    say(f"{count(tiers.total(), 'service')}: {in_each}")
    say()
    before = cluster.starved_minutes(outcome.started - WEEK, outcome.started)
    after = cluster.starved_minutes(outcome.started, outcome.ended)
    rows = [
        ("checkout", before["checkout"], after["checkout"]),
        ("all services", sum(before.values()), sum(after.values())),
    ]
    print_table(["Starved minutes", ">Week before", ">Week after"], ([n, f"{b:,.0f}", f"{a:,.0f}"] for n, b, a in rows))
