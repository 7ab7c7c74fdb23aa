"""A real Prometheus on loopback, which scrapes live targets and holds earlier weeks that promtool wrote.

past = quota_series("Produce", {"etl": rates}, start, STEP)
with Prometheus(tmp_path, targets=["127.0.0.1:7071"], past=past) as prometheus:
    ...  # put prometheus.url in the policy
"""

import json
import math
import re
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import requests
import yaml

from advisor.policy.loading import parse_policy
from tests.support.programs import require, wait_until


@dataclass
class Series:
    """One sample at the start of each step. None leaves a sample out; NaN is stored as NaN."""

    name: str
    labels: dict
    start: datetime
    step: timedelta
    values: object

    def lines(self):
        escaped = {key: re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", r"\n") for key, value in self.labels.items()}
        head = self.name + "{" + ",".join(f'{key}="{value}"' for key, value in escaped.items()) + "}"
        first, step = int(self.start.timestamp()), int(self.step.total_seconds())
        return (f"{head} {value} {first + i * step}\n" for i, value in enumerate(self.values) if value is not None)


def quota_series(resource, rates, start, step, attribute="byte_rate", **labels):
    """Each user's values on one broker, named as deploy/jmx-exporter.yaml names them. NaN is a gap."""
    labels = {"job": "kafka", "instance": "broker-1", "resource": resource} | labels
    return [
        Series(
            f"kafka_server_quota_{attribute}",
            labels | {"user": quote(user, safe="")},
            start,
            step,
            [None if value is None or math.isnan(value) else value for value in values],
        )
        for user, values in rates.items()
    ]


class Prometheus:
    """`targets` are the `host:port` of the job `kafka`, or a mapping from each job to its targets.

    `past` should end before the live samples begin. `web` is the content of Prometheus's web configuration file.
    """

    def __init__(self, folder, targets=(), past=(), interval="1s", flags=(), web=None):
        require("prometheus", "prometheus")
        self.folder = folder / "prometheus"
        self.folder.mkdir(parents=True)
        self.url = None
        self._scheme = "https" if web and "tls_server_config" in web else "http"
        self._address = "127.0.0.1:0"
        self._flags = flags
        jobs = targets if isinstance(targets, dict) else {"kafka": targets}
        scrapes = [{"job_name": job, "static_configs": [{"targets": list(hosts)}]} for job, hosts in jobs.items()]
        config = {"global": {"scrape_interval": interval}, "scrape_configs": scrapes}
        (self.folder / "config.yaml").write_text(yaml.safe_dump(config))
        (self.folder / "web.yaml").write_text(yaml.safe_dump(web or {}))
        if past:
            self._backfill(past)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """After `stop`, starts again on the same port with the same data."""
        log = self.folder / "log.txt"
        command = [
            "prometheus",
            "--config.file=config.yaml",
            "--web.config.file=web.yaml",
            f"--web.listen-address={self._address}",
            "--storage.tsdb.path=data",
            "--storage.tsdb.retention.time=10y",
            "--storage.tsdb.max-block-duration=2h",  # no compaction of the backfill
            *self._flags,
        ]
        with log.open("w") as output:
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)

        def settled():
            text = log.read_text()
            return self._process.poll() is not None or ("Server is ready" in text and "Listening on" in text)

        try:
            wait_until(settled, "Prometheus to start", every=0.02)
            assert self._process.poll() is None, log.read_text()
        except BaseException:
            self.stop()
            raise
        self._address = re.search(r'"Listening on" address=(\S+)', log.read_text())[1]
        self.url = f"{self._scheme}://{self._address}"

    def stop(self):
        self._process.kill()
        self._process.wait()

    def query(self, promql):
        """The present value of each series, as (labels, value)."""
        reply = requests.post(f"{self.url}/api/v1/query", data={"query": promql}, timeout=60)
        reply.raise_for_status()
        return [(series["metric"], float(series["value"][1])) for series in reply.json()["data"]["result"]]

    def wait_for(self, promql, seconds=120):
        """Waits until the query has a result. The first scrape comes about five seconds after the start."""
        return wait_until(lambda: self.query(promql), promql, seconds, every=0.2)

    def relay(self, method, path, form):
        """Answers a request that a gateway in front of this server received."""
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        reply = requests.request(method, self.url + path, data=form, headers=headers, timeout=60)
        return reply.status_code, reply.json()

    def _backfill(self, past):
        samples = self.folder / "past.txt"
        with samples.open("w") as file:
            for series in past:
                file.writelines(series.lines())
            file.write("# EOF\n")
        # promtool reads the whole file again for each block, so the blocks are made as long as it allows.
        command = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "--quiet", "--max-block-duration=10000h"]
        made = subprocess.run([*command, samples, self.folder / "data"], capture_output=True, text=True)
        assert made.returncode == 0, made.stderr
        samples.unlink()


def history_policy(url, cluster=None, policy=None, **history):
    """A policy whose history comes from `url`."""
    document = {
        "cluster": cluster or {"name": "test"},
        "tiers": {"bronze": {"ingress": "2 MB/s", "egress": "6 MB/s"}},
        "history": {"url": url, **history},
    }
    return parse_policy(json.dumps(document | (policy or {})))


@contextmanager
def serving(answer):
    """A loopback server for what Prometheus alone cannot play. `answer(request, form)` gives a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
