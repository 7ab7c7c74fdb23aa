import logging
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import requests

from advisor.changes import decisions
from advisor.daemon import page
from advisor.daemon.http import Answer, parse_address, serving
from advisor.daemon.pulses import STUCK_AFTER, Pulses
from advisor.domain.errors import AdvisorError, InputError
from advisor.store.database import Store
from tests.support.commands import COMMAND
from tests.support.rig import START, policy


def unready():
    raise AdvisorError("Not yet.")


@pytest.fixture(scope="module")
def url():
    routes = {"/": lambda: Answer.saying("Hello."), "/unready": unready, "/broken": lambda: {}["hunter2"]}
    with serving(("127.0.0.1", 0), routes) as url:
        yield url


@pytest.mark.parametrize(
    ("text", "address"),
    [("9850", ("127.0.0.1", 9850)), (":80", ("127.0.0.1", 80)), ("[::1]:1", ("::1", 1)), ("OFF", None)],
)
def test_addresses(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize("text", ["", "localhost", "localhost:70000", "localhost:-1"])
def test_a_bad_address_is_refused(text):
    with pytest.raises(InputError, match="is not an address"):
        parse_address(text)


def test_a_port_that_is_taken_is_one_message(folder):
    (folder / "policy.yaml").write_text("{cluster: {name: test}, tiers: {a: {ingress: 1 MB/s, egress: 1 MB/s}}}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = subprocess.run([*COMMAND, "run", "--listen", str(port)], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (
        1,
        f"Cannot listen on 127.0.0.1:{port}: Address already in use. Give --listen another address, or off.\n",
    )


def test_it_only_reads(url):
    assert requests.get(f"{url}/?x=1").text == "Hello.\n"
    assert requests.head(url).headers["Content-Length"] == "7"
    assert [requests.request(method, url).status_code for method in ("POST", "PUT", "DELETE")] == [501] * 3
    assert requests.get(f"{url}/policy.yaml").status_code == 404


def test_only_expected_failures_are_explained_to_the_caller(url, caplog):
    expected, unexpected = requests.get(f"{url}/unready"), requests.get(f"{url}/broken")
    assert (expected.status_code, expected.text) == (503, "Not yet.\n")
    assert (unexpected.status_code, unexpected.text) == (500, "That failed; the log has the details.\n")
    assert [record.levelno for record in caplog.records] == [logging.ERROR]


@pytest.mark.parametrize(
    ("host", "status"),
    [("LocalHost:1", 200), ("[::1]:1", 200), ("other.example", 403), ("127.0.0.1.example", 403), ("[", 403)],
)
def test_on_loopback_it_answers_only_to_a_loopback_name(url, host, status):
    assert requests.get(url, headers={"Host": host}).status_code == status


def test_one_stuck_thread_fails_the_health_check():
    seconds = [0.0]
    pulses = Pulses(lambda: seconds[0])
    pulses.note("cycle")
    seconds[0] += STUCK_AFTER.total_seconds()
    pulses.note("main")
    pulses.check()
    seconds[0] += 1
    with pytest.raises(AdvisorError, match="The cycle thread has not moved for over 20 minutes"):
        pulses.check()


def test_the_page_is_drawn_once_until_the_journal_moves_and_never_without_a_plan(saved, monkeypatch):
    drawn, rules = [], policy("approve")
    monkeypatch.setattr(page, "_draw", lambda *_: drawn.append(time.sleep(0.05)) or b"%d" % len(drawn))
    served = page.Page(saved)
    with closing(Store.open(saved)) as store, ThreadPoolExecutor(4) as pool:
        store.plans.save(replace(store.plans.latest(), policy=rules.fingerprint))
        assert list(pool.map(lambda _: served.html(rules, START), range(4))) == [b"1"] * 4
        decisions.resume(store, "tester", START)
        assert served.html(rules, START) == b"2"
    with pytest.raises(AdvisorError, match="no plan under this policy"):
        served.html(policy("approve", "default_tier: bronze"), START)
