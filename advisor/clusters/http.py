"""JSON over HTTP, for Confluent Cloud and Prometheus. No error raised here holds a secret."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ProtocolError
from urllib3.util import Retry

from advisor.clusters.redaction import Redactor, shown_address
from advisor.domain.clock import SECOND
from advisor.domain.errors import AdvisorError
from advisor.domain.limits import MAX_REPLY_BYTES
from advisor.domain.units import format_duration

# A user and password, or a function that gives the bearer token. It is asked for each request, so it can refresh.
Credentials = tuple[str, str] | Callable[[], str]

TIMEOUT = 30 * SECOND
RETRIES = 2
BACKOFF = 0.25  # seconds; the first retry is at once

_EXPLANATIONS = ("error", "errors", "warnings", "infos")  # the members of a reply that hold the server's own words
_EXCERPTED_BYTES = 2**16  # more than any header, so that a secret is removed before it could be cut in two


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # in any case; the values of a repeated header are joined with commas
    body: Any  # the JSON, or None if it was not JSON
    excerpt: str  # the start of the body on one line, for messages

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class JsonClient:
    """Returns every reply, whatever its status, and raises `error` when there is none.

    Only the methods in `repeatable` are sent again after a timeout or a 5xx, since the first try may have been
    carried out. A 429 is the caller's to wait for. Redirects are not followed, so that headers reach no other host.

    Servers echo requests, so credentials, headers' values and the address's path are removed from what they say.
    The data of a successful reply is left as it is, since a header's value may well be a tenant's name too.
    """

    def __init__(
        self,
        url: str,
        error: type[AdvisorError],
        *,
        credentials: Credentials | None = None,
        headers: Mapping[str, str] | None = None,
        verify: bool | str = True,  # or the path of a CA bundle
        certificate: str | tuple[str, str] | None = None,  # our own, or it and its key
        repeatable: Collection[str] = ("GET",),
        timeout: timedelta = TIMEOUT,
    ) -> None:
        self._url = url
        self._shown = shown_address(url)
        self._secrets = [unquote(urlsplit(url).path), *(headers or {}).values()]
        self._secrets += credentials if isinstance(credentials, tuple) else ()
        self._token = ""  # as last sent
        self._error = error
        self._credentials = credentials
        self._verify = verify
        self._timeout = timeout
        self._session = requests.Session()
        self._session.cert = certificate
        self._session.headers.update({"Accept": "application/json", "User-Agent": "quota-advisor", **(headers or {})})
        retry = Retry(
            RETRIES,
            other=0,
            allowed_methods=frozenset({"GET", *repeatable}),  # to urllib3, an empty set means every method
            status_forcelist=(500, 502, 503, 504),
            backoff_factor=BACKOFF,
            respect_retry_after_header=False,
            raise_on_status=False,
        )
        self._session.mount(url, HTTPAdapter(max_retries=retry))

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: object = None,
        form: Mapping[str, Any] | None = None,
    ) -> Reply:
        try:
            with self._session.request(
                method,
                self._url + path,
                params=query,
                json=body,
                data=form,
                auth=self._sign if self._credentials else None,
                verify=self._verify,
                timeout=self._timeout.total_seconds(),
                allow_redirects=False,
                stream=True,
            ) as response:
                content = self._download(response)
        except (OSError, ValueError) as failure:
            raise self._error(f"No answer from {self._shown}: {self._describe(failure)}.") from None
        return self._reply(response, content)

    def close(self) -> None:
        self._session.close()

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if isinstance(self._credentials, tuple):
            user, password = self._credentials
            requests.auth.HTTPBasicAuth(user.encode(), password.encode())(request)
        elif self._credentials:
            request.headers["Authorization"] = f"Bearer {self._credentials()}"
        self._token = str(request.headers["Authorization"]).partition(" ")[2]
        return request

    def _download(self, response: requests.Response) -> bytes:
        content = bytearray()
        for chunk in response.iter_content(2**20):
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                raise self._error(f"A reply from {self._shown} is over the limit of {MAX_REPLY_BYTES // 10**6} MB.")
        return bytes(content)

    def _reply(self, response: requests.Response, content: bytes) -> Reply:
        redactor, body = self._redactor(), _parse(content)
        if response.status_code >= 300:
            body = redactor.json(body)
        elif isinstance(body, dict):
            body |= {member: redactor.json(body[member]) for member in _EXPLANATIONS if member in body}
        start = redactor.text(content[:_EXCERPTED_BYTES].decode(errors="replace"))
        return Reply(response.status_code, response.headers, body, " ".join(start[:300].split()))

    def _redactor(self) -> Redactor:
        return Redactor([*self._secrets, self._token])

    def _describe(self, failure: BaseException) -> str:
        if isinstance(failure, ValueError):  # its text would quote the header
            return "the address, a header or a credential holds a character that HTTP does not allow"
        while cause := failure.__cause__ or failure.__context__:
            failure = cause
        if isinstance(failure, ProtocolError):
            return "the connection was closed early"
        if isinstance(failure, TimeoutError):
            return f"it timed out after {format_duration(self._timeout)}"
        return self._redactor().text(str(getattr(failure, "strerror", None) or failure)).rstrip(".")


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
