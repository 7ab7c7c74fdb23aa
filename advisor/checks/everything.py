"""Runs each check that a policy calls for. None of them changes anything."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from advisor.checks import database
from advisor.domain.clock import Clock
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.errors import AdvisorError
from advisor.domain.units import count
from advisor.policy.schema import Policy


def diagnose(policy: Policy, path: Path, clock: Clock) -> Iterator[Diagnosis]:
    """`path` is the database's."""
    contents = f"{count(len(policy.tiers), 'tier')} and {count(len(policy.tenants), 'tenant rule')}"
    yield Diagnosis("policy", "ok", f"{policy.cluster.name}, in {policy.mode} mode, with {contents}.")
    yield database.diagnose(policy, path)
    wanted = {
        "kafka": policy.cluster.kind in ("kafka", "google-managed"),
        "confluent": policy.cluster.confluent,
        "prometheus": policy.history and policy.history.kind != "confluent-cloud",
        "slack": policy.slack,
    }
    for name in filter(wanted.get, wanted):
        try:
            yield from import_module(f"advisor.checks.{name}").diagnose(policy, clock)
        except AdvisorError as error:  # one broken part must not hide the state of the next
            detail, _, fix = str(error).partition("\n")
            yield Diagnosis(name, "failed", detail, fix)
    if policy.cluster.kind and not policy.history:
        fix = "Add a history section to the policy, or load files with `quota-advisor import`."
        yield Diagnosis("history", "warning", "The policy names no source, so the daemon collects nothing.", fix)
