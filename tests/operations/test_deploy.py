"""The files in deploy/, against the metrics that we export and the real promtool."""

import json
import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from advisor.daemon.metrics import Scrape
from advisor.policy.loading import load_policy
from advisor.store.database import Store
from tests.support.programs import require
from tests.support.rig import START, policy

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


@pytest.fixture
def metrics(saved):
    with closing(Store.open(saved)) as store:
        return Scrape(store, policy(), None, (), True, START).text().decode()


def promtool(*arguments, given=None):
    command = [require("promtool", "prometheus"), *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def names_in(text):
    return set(re.findall(r"quota_advisor_\w+", text))


def test_alerts_and_dashboard_use_only_what_we_export_and_the_manual_lists_all_of_it(metrics):
    exported = names_in(metrics)
    for file in ("alerts.yaml", "dashboard.json"):
        assert set() < names_in((DEPLOY / file).read_text()) <= exported
    manual = (ROOT / "docs/operations.md").read_text(encoding="utf-8")
    assert [name for name in exported if f"`{name.removeprefix('quota_advisor_')}`" not in manual] == []


@pytest.mark.kafka
def test_prometheus_finds_no_fault_in_the_metrics(metrics):
    assert promtool("check", "metrics", given=metrics) == ""


@pytest.mark.kafka
def test_each_alert_fires_when_it_should():
    assert "SUCCESS" in promtool("test", "rules", DEPLOY / "alerts.test.yaml")
    alerts, tested = (set(re.findall(r"QuotaAdvisor\w+", path.read_text())) for path in DEPLOY.glob("alerts*.yaml"))
    assert alerts == tested


@pytest.mark.kafka
def test_prometheus_parses_every_query_of_the_dashboard(folder):
    panels = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (folder / "rules.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(queries)} rules found" in promtool("check", "rules", "rules.yaml")


def test_every_deployment_has_a_valid_policy_for_a_cluster_of_its_own():
    names = sorted(load_policy(path).cluster.name for path in DEPLOY.rglob("policy.yaml"))
    assert names == ["logistics-prod", "payments-prod", "payments-staging", "trial"]
