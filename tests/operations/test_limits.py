"""Input past each limit is refused with one message, by a process that has too little memory to take it in."""

import gzip
import io
import os
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pytest

from advisor.daemon.collector import Collector
from advisor.domain import limits
from advisor.domain.clock import DAY, MINUTE
from advisor.domain.history import STEP, History, Usage
from advisor.domain.quota import Resource
from advisor.store.database import Store
from tests.support.commands import COMMAND
from tests.support.prometheus import serving
from tests.support.rig import START

MEMORY_KB, CPU_SECONDS = 2_000_000, 60
HEADER = b"timestamp,principal,ingress\n"
POLICY = b"cluster: {name: test}\ntiers: {a: {ingress: 1 MB/s, egress: 1 MB/s}}\n"

pytestmark = [pytest.mark.faults, pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")]


def refusal(*arguments, status=2):
    capped = ["sh", "-c", f'ulimit -d {MEMORY_KB} && ulimit -t {CPU_SECONDS} && exec "$@"', "sh"]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each reserves memory
    done = subprocess.run([*capped, *COMMAND, *arguments], capture_output=True, text=True, env=one_thread)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1), done.stderr
    return done.stderr


def sparse(path, size, head=b""):
    with path.open("wb") as file:
        file.write(head)
        file.truncate(size)


def bomb(head, filler, gigabytes):
    """Members of a gzip file may follow each other, so it is packed once and repeated."""
    return gzip.compress(head) + gzip.compress(filler * (10**7 // len(filler))) * (100 * gigabytes)


def rows(tenants, *times):
    return HEADER + b"".join(b"%d,t%d,1\n" % (1_800_000_000 + time, n) for n in range(tenants) for time in times)


HISTORIES = {
    "tenants": (lambda: rows(limits.MAX_TENANTS + 1, 0, 60), "more than 20,000 tenants"),
    "name": (lambda: rows(1, 0, 60).replace(b"t0", b"t" * 1001), "longer than 1,000 characters"),
    "tenants times steps": (
        lambda: rows(15_000, 0) + rows(1, *range(60, 1_800_000, 60))[len(HEADER) :],
        "400,000,000 values",
    ),
    "gzip of one line": (lambda: bomb(HEADER, b"x", 21), "a line is longer than 8 MB"),
    "gzip of rows": (lambda: bomb(HEADER, b"1800000000,etl,1\n", 21), "over 200 times its size"),
    "gzip of blank lines": (lambda: bomb(HEADER, b"\n", 21), "over 200 times its size"),
    "gzip of JSON": (lambda: bomb(b"[", b"[],", 21), "over 200 times its size"),
}
POLICIES = {
    "nesting": (b"a: " + b"[" * 21 + b"]" * 21, "nested more than 20 deep"),
    "endless nesting": (b"a: " + b"[" * 1_000_000, "line 1: "),
    "aliases": (
        b"a0: &a0 [x]\n" + b"".join(b"a%d: &a%d [%s]\n" % (n + 1, n + 1, b"*a%d," % n * 10) for n in range(12)),
        "aliases expand to more than 500,000 values",
    ),
}


@pytest.mark.parametrize("case", HISTORIES)
def test_a_history_file_past_a_limit(folder, case):
    content, message = HISTORIES[case]
    (folder / "history").write_bytes(content())
    assert message in refusal("usage", "--history", "history")


@pytest.mark.parametrize("case", POLICIES)
def test_a_policy_past_a_limit(folder, case):
    content, message = POLICIES[case]
    (folder / "policy.yaml").write_bytes(content)
    assert message in refusal("run", "--once")


def test_files_that_are_too_large_are_not_read(folder):
    sparse(folder / "huge", limits.MAX_FILE_BYTES + 1)
    assert "at most 20 GB" in refusal("usage", "--history", "huge")
    assert "larger than a policy may be, 4 MB" in refusal("run", "--once", "--policy", "huge")
    sparse(folder / "huge.json", 4 * 10**9, head=b'{"data": ')
    assert "at most 512 MB" in refusal("usage", "--history", "huge.json")


def test_a_reply_that_never_ends(folder):
    def endless(request, form):
        request.send_response(200)
        request.end_headers()
        with suppress(ConnectionError):
            while True:
                request.wfile.write(b" " * 2**20)
        request.wfile = io.BytesIO()  # the client has gone
        return 200, b""

    with serving(endless) as url:
        (folder / "policy.yaml").write_bytes(POLICY + f"history: {{url: '{url}'}}".encode())
        assert "over the limit of 512 MB" in refusal("run", "--once", status=1)


class Churn:
    """A source with one lasting service and, in each read, client ids that are never seen again."""

    delay, reach = 0 * MINUTE, STEP

    def __init__(self, newcomers):
        self.newcomers = newcomers

    def read(self, start, end, step):
        tenants = ("checkout", *(f"client-id={start:%j%H%M}-{number}" for number in range(self.newcomers)))
        rates = np.ones((len(tenants), (end - start) // step), np.float32)
        return History(start, step, rates.shape[1], tenants, {Resource.INGRESS: Usage.of(rates, rates < 0)})


@pytest.fixture
def store(folder):
    with closing(Store.open(folder / "quota-advisor.db", create=True)) as store:
        store.connection.execute("PRAGMA synchronous = OFF")
        yield store


def test_a_flood_of_client_ids_is_counted_but_not_kept(store):
    Collector(store, Churn(30_000)).keep(START)
    history = store.history.read(START - STEP, START)
    assert len(history.tenants) == limits.MAX_TENANTS
    assert history.total(Resource.INGRESS).tolist() == [30_001]


def test_short_lived_client_ids_stop_swelling_the_store(store):
    source, pages = Churn(5), []
    source.reach = 2 * DAY
    collector = Collector(store, source)
    for day in range(20 * 7):
        collector.keep(START + day * DAY)
        store.history.thin()
        pages.append(store.connection.execute("PRAGMA page_count").fetchone()[0])
    assert len(store.history.tenants()) <= 1 + 10 * 2 * source.newcomers  # ten days of two reads
    assert pages[-1] <= 1.02 * pages[16 * 7]
