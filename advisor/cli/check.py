"""The `check` command."""

from typer import Exit

from advisor.cli.options import DATABASE, POLICY, DatabaseFile, PolicyFile, TableOrJson
from advisor.domain.clock import SystemClock
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.units import count

_STYLES = {"ok": None, "warning": "yellow", "failed": "red"}


def check(policy: PolicyFile = POLICY, database: DatabaseFile = DATABASE, format: TableOrJson = "table") -> None:
    """Try everything that the policy names, and print the fix for what does not work.

    It changes nothing. It exits with 1 if anything failed; warnings do not count.
    """
    from advisor.checks.everything import diagnose
    from advisor.policy.loading import load_policy
    from advisor.reports.terminal import print_json, say

    diagnoses = []
    for diagnosis in diagnose(load_policy(policy), database, SystemClock()):
        diagnoses.append(diagnosis)
        if format == "table":
            _show(diagnosis)  # as it comes, since an unreachable server takes seconds
    states = [diagnosis.state for diagnosis in diagnoses]
    failures = states.count("failed")
    if format == "json":
        print_json({"ok": not failures, "checks": diagnoses})
    else:
        say()
        say(f"{count(len(states), 'check')}: {failures} failed, {count(states.count('warning'), 'warning')}.")
    if failures:
        raise Exit(1)


def _show(diagnosis: Diagnosis) -> None:
    from advisor.reports.terminal import say

    say(f"{diagnosis.state:<8} {diagnosis.subject:<17} {diagnosis.detail}", _STYLES[diagnosis.state])
    for line in diagnosis.fix.splitlines():
        say(f"{'':<9}{line}")
