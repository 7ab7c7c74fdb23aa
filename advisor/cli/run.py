from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from advisor.cli.options import DATABASE, POLICY, DatabaseFile, PolicyFile
from advisor.domain.clock import SystemClock
from advisor.domain.errors import AdvisorError


def run(
    policy: PolicyFile = POLICY,
    database: DatabaseFile = DATABASE,
    once: Annotated[bool, Option("--once", help="Run one cycle, carry out what is approved, and exit.")] = False,
    listen: Annotated[
        str,
        Option(
            envvar="QUOTA_ADVISOR_LISTEN",
            metavar="HOST:PORT",
            help="Where to serve the report, /metrics, /healthz and /readyz, with no login; or `off`.",
        ),
    ] = "127.0.0.1:9850",
    log_format: Annotated[
        Literal["text", "json"], Option(envvar="QUOTA_ADVISOR_LOG_FORMAT", help="The form of the log.")
    ] = "text",
) -> None:
    """Run the daemon: collect, plan, propose and carry out decisions.

    SIGHUP or a change to the file reloads the policy. SIGTERM closes open windows and stops.
    """
    from advisor.daemon.logs import start_logging

    start_logging(as_json=log_format == "json")
    if once:
        _run_once(policy, database)
        return
    from advisor.daemon.http import parse_address
    from advisor.daemon.service import Daemon

    address = parse_address(listen)
    Daemon(policy, database, SystemClock()).run(address)


def _run_once(policy_path: Path, database: Path) -> None:
    from advisor.changes.lock import daemon_lock
    from advisor.daemon.connections import collecting, executing
    from advisor.daemon.cycle import Cycle
    from advisor.daemon.troubles import Troubles
    from advisor.policy.loading import load_policy
    from advisor.reports.terminal import progress_bar
    from advisor.store.database import Store

    policy, clock, troubles = load_policy(policy_path), SystemClock(), Troubles()
    with (
        daemon_lock(database),
        closing(Store.open(database, create=True)) as store,
        executing(store, policy, clock, troubles) as executor,
        collecting(store, policy, clock) as collector,
        progress_bar() as progress,
    ):
        store.belong_to(policy.cluster.name)
        failed = Cycle(store, executor, collector, clock, troubles).run_last(policy, progress)
    if failed:
        raise AdvisorError("\n".join(failed))
