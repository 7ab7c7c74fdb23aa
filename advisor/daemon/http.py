"""A small read-only HTTP server. What it answers at each path is given to it."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

from advisor.daemon.troubles import log
from advisor.domain.errors import AdvisorError, InputError

Address = tuple[str, int]

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}


@dataclass(frozen=True, slots=True)
class Answer:
    body: bytes
    content_type: str
    status: HTTPStatus = HTTPStatus.OK

    @classmethod
    def saying(cls, text: str, status: HTTPStatus = HTTPStatus.OK) -> "Answer":
        return cls(f"{text}\n".encode(), "text/plain; charset=utf-8", status)


Routes = Mapping[str, Callable[[], Answer]]  # one that raises an AdvisorError answers 503, with its message


def parse_address(text: str) -> Address | None:
    """None for `off`. A port alone is on loopback."""
    if text.strip().lower() == "off":
        return None
    host, _, port = text.strip().rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--listen: {text!r} is not an address. Give one such as 127.0.0.1:9850 or 9850, or off.")
    return host.strip("[]") or "127.0.0.1", int(port)


@contextmanager
def serving(address: Address, routes: Routes) -> Iterator[str]:
    """Gives the server's URL."""
    host, port = address
    shown = f"[{host}]" if ":" in host else host
    try:
        server = _Server(address, routes)
    except OSError as error:
        raise AdvisorError(
            f"Cannot listen on {shown}:{port}: {error.strerror}. Give --listen another address, or off."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="http", daemon=True).start()
        try:
            yield f"http://{shown}:{server.server_address[1]}"
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    """Not http.server's own, which waits on DNS for a name that it never needs."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, address: Address, routes: Routes) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.routes = routes
        super().__init__(address, _Handler)
        self.is_private = ip_address(self.socket.getsockname()[0]).is_loopback


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    server_version, sys_version = "quota-advisor", ""
    timeout = 30  # seconds that a silent client may keep its thread

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        answer = self._answer()
        self.send_response(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(answer.body)))
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(answer.body)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        """Probes and scrapes would drown the cycle's sentences."""

    def _answer(self) -> Answer:
        # Any web page can point a name of its own at 127.0.0.1, and then read us through its visitor's browser.
        if self.server.is_private and not _names_loopback(self.headers.get("Host", "localhost")):
            return Answer.saying("Ask for this as localhost or 127.0.0.1.", HTTPStatus.FORBIDDEN)
        route = self.server.routes.get(self.path.partition("?")[0])
        if route is None:
            return Answer.saying(f"There is only {', '.join(self.server.routes)}.", HTTPStatus.NOT_FOUND)
        try:
            return route()
        except AdvisorError as error:
            return Answer.saying(str(error), HTTPStatus.SERVICE_UNAVAILABLE)
        except Exception:
            log.exception("Unexpected error in answering a request")
            return Answer.saying("That failed; the log has the details.", HTTPStatus.INTERNAL_SERVER_ERROR)


def _names_loopback(header: str) -> bool:
    try:
        host = urlsplit(f"//{header}").hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
