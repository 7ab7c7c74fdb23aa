"""How quickly Slack is answered with 10,000 proposals waiting, against the loopback stand-in.

Run from the checkout: python -m benchmarks.slack
"""

import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from advisor.domain.clock import ManualClock
from advisor.planning.plans import compute_plan
from advisor.planning.subject import StoredSubject
from tests.support.slack import TOKENS, Slack, eventually
from tests.support.slack_desk import ANN, NOW, Desk

TENANTS = [f"app-{number}" for number in range(10_000)]


def report(what: str, work: Callable[[], object], times: int = 1) -> None:
    worst = 0.0
    for _ in range(times):
        start = time.perf_counter()
        work()
        worst = max(worst, time.perf_counter() - start)
    print(f"{what}: {worst:.3f} s{f', the worst of {times}' if times > 1 else ''}")


def measure(desk: Desk, slack: Slack) -> None:
    desk.load_history()
    plan = compute_plan(StoredSubject(desk.store, NOW), desk.policy)
    with desk.store.transaction():
        desk.store.plans.save(replace(plan, advice=plan.advice | dict.fromkeys(TENANTS, plan.advice["search"])))
    desk.file(*TENANTS)
    desk.service.start()
    (group,) = eventually(lambda: slack.channel)
    approve = group.button("Approve")
    report("/quota explain (target 1 s)", lambda: slack.command(ANN, "explain etl").reply(), 20)
    report("/quota status", lambda: slack.command(ANN, "status").reply(), 5)
    with desk.store.transaction():
        report("Acknowledging, database locked (Slack allows 3 s)", lambda: slack.click(ANN, approve), 20)
    eventually(lambda: "1 approved" in group.text)
    slack.click(ANN, group.button("Approve"))
    report("From a click to the edited message", lambda: eventually(lambda: "2 approved" in group.text))
    slack.click(ANN, group.button("Approve 9,998 routine"))
    report("Acknowledging, during 9,998 approvals", lambda: slack.click(ANN, approve), 20)
    slack.settle()
    print(f"Messages in the channel: {len(slack.channel)}")
    report("Stopping", desk.service.stop)


def main() -> None:
    os.environ.update(TOKENS, HTTP_PROXY="", HTTPS_PROXY="", http_proxy="", https_proxy="")
    clock = ManualClock(NOW)
    with TemporaryDirectory() as folder, Slack(clock) as slack, closing(Desk(Path(folder), slack, clock)) as desk:
        measure(desk, slack)


if __name__ == "__main__":
    main()
