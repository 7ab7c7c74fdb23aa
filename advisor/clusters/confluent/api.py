"""What Confluent's Cloud API and Metrics API have in common: keys, rate limits and errors."""

import random
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from advisor.clusters.http import JsonClient, Reply
from advisor.clusters.redaction import shown_address
from advisor.domain.clock import SECOND, Clock
from advisor.domain.errors import AdvisorError, InputError
from advisor.policy.cluster import ConfluentSection

LONGEST_WAIT = 70  # seconds for one request; limits are counted by the minute
MOST_PAGES = 1_000

KeyName = Literal["read_key", "write_key"]


class ConfluentApi:
    """One host, called with one key."""

    def __init__(
        self, url: str, section: ConfluentSection, key: KeyName, clock: Clock, error: type[AdvisorError]
    ) -> None:
        self._address = url
        self._url = shown_address(url)  # for messages
        self._section = section
        self._key = key
        self._clock = clock
        self._error = error
        self._client: JsonClient | None = None

    def call(self, method: str, path: str, query: Mapping[str, Any] | None = None, body: object = None) -> Reply:
        """Waits out rate limits, and returns a success or a refusal. Raises when the outcome is neither."""
        waited = 0.0
        while (reply := self._connect().request(method, path, query=query, body=body)).status == 429:
            # The jitter keeps a fleet behind one address from coming back all at once.
            wait = max(_asked_wait(reply.headers) or waited, 1) + random.random()
            waited += wait
            if waited > LONGEST_WAIT:
                raise self._error(f"{self._url} is limiting requests (429), and waiting did not help. Try again later.")
            self._clock.sleep(wait * SECOND)
        if reply.status == 401:
            self.close()  # the key may have been rotated, so read it anew
        if not reply.ok and not 400 <= reply.status < 500:
            raise self._error(f"{self._url} answered {reply.status}: {_detail(reply)}.")
        return reply

    def result(self, reply: Reply, doing: str) -> Any:
        if not reply.ok:
            raise self._error(self.explain(reply, doing))
        return reply.body

    def explain(self, reply: Reply, doing: str) -> str:
        detail = _detail(reply)
        fix = ""
        if reply.status == 401 or "invalid api key" in detail.lower():
            fix = f" Check {self._key}: it must be a Cloud API key with its secret, not a key of the Kafka cluster."
        elif reply.status in (403, 404):
            where = f"{self._section.cluster} is in {self._section.environment}"
            fix = f" Check that {where}, and that the owner of {self._key} has a role that allows this."
        return f"Confluent Cloud refused to {doing} ({reply.status}: {detail}).{fix}"

    def next_page(self, token: str | None, seen: list[str]) -> dict[str, str] | None:
        """The query for the next page, or None at the end. A list with no end must not pass for a whole one."""
        if not token:
            return None
        if token in seen or len(seen) >= MOST_PAGES:
            raise self._error(f"The pages of a reply from {self._url} never end.")
        seen.append(token)
        return {"page_token": token}

    @contextmanager
    def parsing(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            raise self._error(f"{self._url} did not answer as Confluent Cloud does. Check the address.") from None

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    def _connect(self) -> JsonClient:
        if self._client is None:
            if (key := getattr(self._section, self._key)) is None:
                raise self._error(f"The policy has no cluster.confluent.{self._key}.")
            try:
                credentials = (key.key.read(), key.secret.read())
            except InputError as error:
                raise self._error(f"Cannot use {self._key}. {error}") from None
            # The read key's only POST is a query. A write is never repeated blindly.
            repeatable = ("GET", "POST") if self._key == "read_key" else ("GET",)
            self._client = JsonClient(self._address, self._error, credentials=credentials, repeatable=repeatable)
        return self._client


def _asked_wait(headers: Mapping[str, str]) -> float:
    """In seconds; 0 if the reply does not say. The Metrics API sends a set of headers for each of two scopes."""

    def numbers(name: str) -> list[float]:
        parts = (part.strip() for part in headers.get(name, "").split(","))
        return [float(part) for part in parts if re.fullmatch(r"\d+(\.\d+)?", part)]

    waits = numbers("Retry-After")
    for prefix in ("X-RateLimit", "RateLimit"):
        resets = numbers(f"{prefix}-Reset")
        spent = [reset for reset, left in zip(resets, numbers(f"{prefix}-Remaining"), strict=False) if not left]
        waits += spent or resets
    return max(waits, default=0)


def _detail(reply: Reply) -> str:
    match reply.body:
        case {"errors": [{"detail": str(detail)}, *_]} | {"error": {"message": str(detail)}}:
            return detail[:300].rstrip(".")
    return reply.excerpt or "no reason given"
