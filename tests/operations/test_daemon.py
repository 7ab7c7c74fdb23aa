"""The real daemon, as a process, seen through its log and over HTTP."""

import json
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from advisor.domain.clock import SystemClock
from tests.support.commands import COMMAND, cli
from tests.support.programs import wait_until
from tests.support.prometheus import serving
from tests.support.slack import TOKENS, Slack

TOKEN = "hunter2-of-prometheus"
SECRETS = {"PROMETHEUS_TOKEN": TOKEN} | {name: f"{token}-revoked" for name, token in TOKENS.items()}
LOG = Path("log")
IMPATIENT = "from advisor.daemon import pulses; pulses.STUCK_AFTER /= 2000; from advisor.cli.app import main; main()"


@pytest.fixture
def source(folder, monkeypatch):
    """It hangs until it is let go, and then refuses, quoting the token as some gateways do."""
    for name, secret in SECRETS.items():
        monkeypatch.setenv(name, secret)
    asked, let_go = threading.Event(), threading.Event()

    def answer(request, form):
        asked.set()
        let_go.wait()
        return 401, {"error": f"Refused {request.headers['Authorization']}"}

    with serving(answer) as url:
        yield url, asked, let_go
        let_go.set()


@contextmanager
def running(command, source_url, **more):
    """Gives the daemon's URL."""
    settings = {
        "cluster": {"name": "test"},
        "history": {"url": source_url, "interval": "1s", "bearer_token": {"env": "PROMETHEUS_TOKEN"}},
        "tiers": {"gold": {"ingress": "64 MB/s", "egress": "192 MB/s"}},
    }
    Path("policy.yaml").write_text(json.dumps(settings | more))
    with LOG.open("w") as log:
        daemon = subprocess.Popen([*command, "run", "--listen", "127.0.0.1:0", "--log-format", "json"], stderr=log)
    try:
        yield wait_until(lambda: re.search(r"The report is at (http://[\d.:]+)", LOG.read_text()))[1]
    finally:
        daemon.terminate()
        status = daemon.wait(120)
    assert status == 0


@pytest.mark.slack
def test_with_a_dead_source_and_revoked_tokens_it_lives_serves_and_keeps_its_secrets(saved, source):
    source_url, asked, let_go = source
    assert cli("restore", saved).status == 0
    with Slack(SystemClock()) as slack, running(COMMAND, source_url, slack=json.loads(slack.section())) as url:
        wait_until(asked.is_set)
        statuses = [requests.get(url + path).status_code for path in ("/healthz", "/readyz", "/metrics", "/")]
        assert statuses == [200, 503, 200, 503]
        let_go.set()
        wait_until(lambda: requests.get(f"{url}/readyz").ok and "Slack: " in LOG.read_text())
        wait_until(lambda: requests.get(url).ok, "a plan")
        page, metrics = requests.get(url), requests.get(f"{url}/metrics").text
        assert requests.get(f"{url}/healthz").ok
        assert cli("backup", "copy.db").status == 0
        assert "A daemon is running" in cli("restore", "copy.db").err
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert "checkout" in page.text
    assert 'quota_advisor_trouble{kafka_cluster="test",step="history"} 1.0' in metrics
    assert 'quota_advisor_slack_connected{kafka_cluster="test"} 0.0' in metrics
    lines = [json.loads(line) for line in LOG.read_text().splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "message")}
    assert any(line["level"] == "warning" and "History: " in line["message"] for line in lines)
    assert lines[-1]["message"] == "Stopped."
    everything = LOG.read_bytes() + Path("quota-advisor.db").read_bytes() + page.content + metrics.encode()
    assert [secret for secret in SECRETS.values() if secret.encode() in everything] == []


def test_a_stuck_cycle_fails_the_health_check_until_it_moves(source):
    source_url, _, let_go = source
    with running([sys.executable, "-c", IMPATIENT], source_url) as url:
        wait_until(lambda: "The cycle thread has not moved" in requests.get(f"{url}/healthz").text)
        let_go.set()
        wait_until(lambda: requests.get(f"{url}/healthz").ok)


@pytest.mark.kafka
def test_a_secret_that_is_mounted_late_fails_the_health_checks_until_it_is_there(source, kafka):
    source_url, _, let_go = source
    let_go.set()
    secret = Path("client.properties").resolve()
    cluster = {"name": "test", "kind": "kafka", "bootstrap": kafka.bootstrap, "client_properties": str(secret)}
    with running(COMMAND, source_url, cluster=cluster) as url:
        wait_until(lambda: "cannot be set up" in requests.get(f"{url}/healthz").text)
        assert [requests.get(url + path).status_code for path in ("/healthz", "/readyz")] == [503, 503]
        Path(shutil.copy(kafka.client_properties(), "mounting")).rename(secret)
        wait_until(lambda: requests.get(f"{url}/healthz").ok and requests.get(f"{url}/readyz").ok)
