from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option

from advisor.domain.clock import WEEK
from advisor.domain.plan import FindingKind
from advisor.domain.units import count, format_rate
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
    _tell_of_loans(outcome)
    before = cluster.starved_minutes(outcome.started - WEEK, outcome.started)
    after = cluster.starved_minutes(outcome.started, outcome.ended)
    rows = [
        ("checkout", before["checkout"], after["checkout"]),
        ("all services", sum(before.values()), sum(after.values())),
    ]
    print_table(["Starved minutes", ">Week before", ">Week after"], ([n, f"{b:,.0f}", f"{a:,.0f}"] for n, b, a in rows))


def _tell_of_loans(outcome: "Outcome") -> None:
    from advisor.daemon.demo import LATE_DAY
    from advisor.domain.journal import Happening

    store, job = outcome.store, "etl-nightly"
    loans = [proposal for proposal in store.proposals.find(tenant=job) if proposal.is_loan]
    late = next(loan for loan in loans if loan.created >= LATE_DAY)
    written = store.journal.find(kinds=[Happening.WRITTEN], proposal=late.id)
    raw = max(entry.after.ingress or 0 for entry in written if entry.after)
    ended = outcome.cluster.caught_up(job, late.created)
    say("Lent", "bold")
    say(
        f"{job} borrowed what was free on {count(len(loans), 'run')}. On {late.created:%A} it started hours late. "
        f"From {late.created:%H:%M} it was lent up to {format_rate(raw / late.spread.ingress)}, "
        f"and it ended at {ended:%H:%M}."
    )
    say()
