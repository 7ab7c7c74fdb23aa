"""A strict stand-in for Confluent Cloud on loopback: keys, roles, rate limits and injected faults.

Its two APIs are in confluent_quotas.py and confluent_metrics.py. Where Confluent documents nothing, it takes the
reading that is hardest on a client.
"""

import json
import threading
from base64 import b64encode
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from advisor.domain.clock import MINUTE
from advisor.policy.loading import parse_policy
from tests.support.confluent_metrics import Metrics
from tests.support.confluent_openapi import Contract
from tests.support.confluent_quotas import CLUSTER, ENVIRONMENT, Quotas, Refused

NOW = datetime(2027, 3, 1, 12, tzinfo=UTC)
KEYS = {
    "CONFLUENT_READ_KEY": "READER",
    "CONFLUENT_READ_SECRET": "secret-of-the-reader",
    "CONFLUENT_WRITE_KEY": "WRITER",
    "CONFLUENT_WRITE_SECRET": "secret-of-the-writer",
}
_OWNERS = {
    "Basic " + b64encode(f"{KEYS[f'CONFLUENT_{use}_KEY']}:{KEYS[f'CONFLUENT_{use}_SECRET']}".encode()).decode(): use
    for use in ("READ", "WRITE")
}
_POLICY = """
cluster:
  name: cloud
  kind: confluent-cloud
  writer: {writer}
  confluent:
    environment: {environment}
    cluster: {cluster}
    api_url: {url}
    metrics_url: {url}
    read_key: {{key: {{env: CONFLUENT_READ_KEY}}, secret: {{env: CONFLUENT_READ_SECRET}}}}
    write_key: {{key: {{env: CONFLUENT_WRITE_KEY}}, secret: {{env: CONFLUENT_WRITE_SECRET}}}}
history: {{kind: confluent-cloud}}
mode: {mode}
tiers:
  bronze: {{ingress: 2 MB/s, egress: 6 MB/s}}
  silver: {{ingress: 10 MB/s, egress: 30 MB/s}}
  gold: {{ingress: 50 MB/s, egress: 150 MB/s}}
"""

DROP = "drop"  # closes the connection with no answer
HANG = "hang"  # answers nothing until the client gives up


@dataclass
class Fault:
    method: str
    outcome: object  # a status, DROP, HANG, or a function to call before carrying on
    path: str
    times: float
    skip: int
    applied: bool  # the request is carried out first
    headers: tuple
    body: object


@dataclass
class Call:
    method: str
    path: str
    query: dict
    body: object
    key: str | None
    at: datetime
    status: object = None


class ConfluentCloud:
    def __init__(self, clock):
        self.clock = clock
        self.quotas = Quotas(clock)
        self.metrics = Metrics(clock)
        self.config = {"kind": "Dedicated", "cku": 2}
        self.status = {"phase": "PROVISIONED", "cku": 2}
        self.queries_per_minute = 300
        self.calls = []
        self.faults = []
        self.contract = Contract.find()
        self.breaches = []  # of the OpenAPI documents, and crashes of the stand-in itself
        self._queries = deque()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.cloud = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert self.breaches == []

    def policy_text(self, more="", mode="approve", writer="advisor"):
        return _POLICY.format(environment=ENVIRONMENT, cluster=CLUSTER, url=self.url, mode=mode, writer=writer) + more

    def policy(self, more="", **settings):
        return parse_policy(self.policy_text(more, **settings))

    def fail(self, method, outcome, path="", times=1, skip=0, applied=False, headers=(), body=None):
        """The next requests with this method, and this text in their path, meet the outcome."""
        self.faults.append(Fault(method, outcome, path, times, skip, applied, headers, body))

    @property
    def writes(self):
        """The method of each request that changed a quota."""
        return [method for method, _ in self.quotas.changes]

    def answer(self, call):
        with self._lock:
            self.calls.append(call)
            fault = self._fault_for(call)
            if fault and callable(fault.outcome):
                fault.outcome()
                fault = None
            reply = self._serve(call) if not fault or fault.applied else None
            if fault:
                body = fault.body or Refused(fault.outcome, "Injected").body
                reply = fault.outcome, None if fault.outcome == 429 else body, fault.headers
            call.status = reply[0]
            return reply

    def _fault_for(self, call):
        for fault in self.faults:
            if fault.times and fault.method in (call.method, "*") and fault.path in call.path:
                if fault.skip:
                    fault.skip -= 1
                    continue
                fault.times -= 1
                return fault
        return None

    def _serve(self, call):
        try:
            status, body = self._route(call)
        except Refused as refused:
            return refused.status, refused.body, refused.headers
        except Exception as crash:
            self.breaches.append(repr(crash))
            raise
        if self.contract:
            self.breaches += self.contract.check(call, status, body)
        return status, body, ()

    def _route(self, call):
        if call.key is None:
            raise Refused(401, "Invalid credentials")
        if call.path.startswith("/v2/metrics/cloud/"):
            self._count_query()
            return 200, self.metrics.answer(call)
        if call.path.startswith("/kafka-quotas/v1/client-quotas"):
            if call.method != "GET" and call.key != "WRITE":
                raise Refused(403, "Forbidden Access")
            if call.method == "POST" and self.config["kind"] in ("Basic", "Standard"):
                raise Refused(400, "Client quotas are not supported on this cluster type")
            return self.quotas.answer(call)
        if (call.method, call.path, call.query) == ("GET", f"/cmk/v2/clusters/{CLUSTER}", {"environment": ENVIRONMENT}):
            return 200, {"id": CLUSTER, "spec": {"display_name": "cloud", "config": self.config}, "status": self.status}
        raise Refused(403, "Forbidden Access")  # which Confluent also says of what does not exist

    def _count_query(self):
        now = self.clock.now()
        while self._queries and self._queries[0] <= now - MINUTE:
            self._queries.popleft()
        if len(self._queries) >= self.queries_per_minute:
            reset = int((self._queries[0] + MINUTE - now).total_seconds()) + 1
            scopes = ((self.queries_per_minute, 0, reset), (10_000, 9_000, 3_000))
            names = ("rateLimit-limit", "rateLimit-remaining", "rateLimit-reset")
            raise Refused(
                429, "Too many requests", [pair for scope in scopes for pair in zip(names, scope, strict=True)]
            )
        self._queries.append(now)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        cloud, address = self.server.cloud, urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = json.loads(sent) if self.headers.get("Content-Type") == "application/json" else None
        key = _OWNERS.get(self.headers.get("Authorization"))
        call = Call(self.command, address.path, dict(parse_qsl(address.query)), request, key, cloud.clock.now())
        status, body, headers = cloud.answer(call)
        if status == HANG:
            self.rfile.read()
        if status in (DROP, HANG):
            self.close_connection = True
            return
        content = b"" if body is None else body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (*headers, ("Content-Type", "application/json"), ("Content-Length", len(content))):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # the client was killed, or gave up

    def log_message(self, *_):
        pass
