"""Prometheus's query API: long ranges in pieces, replies as arrays, refusals as one message."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from advisor.clusters.http import Credentials, JsonClient, Reply
from advisor.clusters.redaction import shown_address
from advisor.domain.clock import HOUR, SECOND
from advisor.domain.errors import SourceError
from advisor.domain.history import Flags, Floats
from advisor.policy.history import HistorySection

Labels = Mapping[str, str]

_TIMEOUT = 40  # seconds; the server gives up then, and we wait a little longer for it to say so
_MOST_STEPS = 10_000  # Prometheus refuses more than 11,000
_MOST_POINTS = 1_000_000  # in one reply, which is then about 30 MB; a subquery loads ten times as many
_THANOS = {"partial_response": "false", "dedup": "true"}  # Prometheus and Mimir ignore these
_CLOUD_MONITORING = re.compile(r".*/v1/projects/[^/]+/location/global/prometheus")
_TOO_LARGE = ("too many samples", "exceeded", "limit", "timed out")
_FIXES = {
    401: "Check history.bearer_token or history.basic_auth. Mimir also needs X-Scope-OrgID in history.headers.",
    403: "Check history.bearer_token or history.basic_auth, and that they may run queries.",
    404: "Check history.url: it ends just before /api/v1, and on Mimir in /prometheus.",
}


class _TooLarge(SourceError):
    """A shorter range may succeed."""


@dataclass(frozen=True, slots=True)
class Grid:
    start: datetime
    step: timedelta
    steps: int

    @classmethod
    def between(cls, start: datetime, end: datetime, step: timedelta) -> "Grid":
        return cls(start, step, max((end - start) // step, 0))

    @classmethod
    def at(cls, moment: datetime) -> "Grid":
        return cls(moment - SECOND, SECOND, 1)

    @property
    def end(self) -> datetime:
        return self.start + self.steps * self.step

    @property
    def hours(self) -> "Grid":
        """Whole hours that cover this time, and end when it does."""
        hours = max(-((self.start - self.end) // HOUR), 1)
        return Grid(self.end - hours * HOUR, HOUR, hours)


@dataclass(frozen=True, eq=False)
class Table:
    labels: list[Labels]
    values: Floats  # (series, steps); NaN where there is no point, infinite where the point is not a number
    partial: Flags  # (steps,); the server warned that it could not read everything

    def highest(self) -> Floats:
        """The greatest number in each step, or NaN."""
        numbers = np.where(np.isinf(self.values), np.nan, self.values)
        highest: Floats = np.fmax.reduce(numbers, axis=0, initial=np.nan)
        return highest


def is_cloud_monitoring(section: HistorySection) -> bool:
    return _CLOUD_MONITORING.fullmatch(str(section.url)) is not None


class Api:
    def __init__(self, section: HistorySection, credentials: Credentials | None = None) -> None:
        self.url = shown_address(str(section.url))  # for messages
        self._options = {} if is_cloud_monitoring(section) else _THANOS
        if section.bearer_token:
            credentials = section.bearer_token.read
        elif section.basic_auth:
            credentials = (section.basic_auth.username, section.basic_auth.password.read())
        tls = section.tls
        for key, path in tls:
            if isinstance(path, Path) and not os.path.exists(path):  # the "path" may be a key, so it is not shown
                raise SourceError(f"There is no file at the path in history.tls.{key}.")
        certificate = str(tls.certificate) if tls.certificate else None
        self._client = JsonClient(
            str(section.url),
            SourceError,
            credentials=credentials,
            headers=section.headers,
            verify=str(tls.ca) if tls.ca else True,
            certificate=(certificate, str(tls.key)) if certificate and tls.key else certificate,
            repeatable=("POST",),  # a query changes nothing
            timeout=(_TIMEOUT + 5) * SECOND,
        )

    def label_values(self, label: str, selectors: Iterable[object], start: datetime, end: datetime) -> list[str]:
        """Read from the index alone, so it is cheap, and may include series from a little outside this time."""
        query = {"match[]": list(map(str, selectors)), "start": start.timestamp(), "end": end.timestamp()}
        reply = self._client.request("GET", f"/api/v1/label/{label}/values", query=query | self._options)
        values = self._body(reply).get("data") or []
        if not isinstance(values, list):
            raise SourceError(f"{self.url} sent a reply that is not a list of labels.")
        return list(map(str, values))

    def table(self, query: str, grid: Grid, series: int = 1) -> Table:
        """The query's value at the end of each step. `series` is about how many it reads, and sizes the pieces."""
        rows: dict[frozenset[tuple[str, str]], int] = {}
        labels: list[Labels] = []
        blocks = []
        partial = np.zeros(grid.steps, np.bool_)
        for first, piece, body in self._pieces(query, grid, series):
            try:
                result = body["data"]["result"]
                places = []
                for found in result:
                    places.append(rows.setdefault(frozenset(found["metric"].items()), len(rows)))
                    if places[-1] == len(labels):
                        labels.append(found["metric"])
                blocks.append((places, slice(first, first + piece.steps), _points(result, piece)))
            except (AttributeError, IndexError, KeyError, TypeError, ValueError):
                raise SourceError(f"{self.url} sent a reply that is not a range of samples.") from None
            partial[first : first + piece.steps] = _is_partial(body)
        values = np.full((len(labels), grid.steps), np.nan, np.float32)
        for places, steps, block in blocks:
            values[places, steps] = block
        return Table(labels, values, partial)

    def count(self, query: object, grid: Grid) -> int:
        """The most series that the query has at once. Looking once an hour keeps it cheap."""
        counts = self.table(f"count({query})", grid.hours).values
        return int(np.nanmax(counts, initial=0))

    def close(self) -> None:
        self._client.close()

    def _pieces(self, query: str, grid: Grid, series: int) -> Iterator[tuple[int, Grid, Any]]:
        size = min(max(_MOST_POINTS // max(series, 1), 1), _MOST_STEPS)
        first = 0
        while first < grid.steps:
            piece = Grid(grid.start + first * grid.step, grid.step, min(size, grid.steps - first))
            times = {"start": (piece.start + piece.step).timestamp(), "end": piece.end.timestamp()}
            form = {"query": query, "step": f"{piece.step / SECOND:g}", "timeout": _TIMEOUT, **times, **self._options}
            try:
                yield first, piece, self._body(self._client.request("POST", "/api/v1/query_range", form=form))
                first += piece.steps
            except _TooLarge:
                if piece.steps == 1:
                    raise
                size = piece.steps // 2

    def _body(self, reply: Reply) -> dict[str, Any]:
        body = reply.body if isinstance(reply.body, dict) else {}
        if reply.ok and body.get("status") == "success":
            return body
        if reply.status < 400:
            raise SourceError(f"{self.url} does not answer as Prometheus does (HTTP {reply.status}). {_FIXES[404]}")
        cause = str(body.get("error") if isinstance(body.get("error"), str) else reply.excerpt)[:300].rstrip(".")
        message = f"{self.url} refused a query with HTTP {reply.status}: {cause or 'no reason given'}."
        if reply.status in (400, 422, 503) and any(words in cause for words in _TOO_LARGE):
            raise _TooLarge(message)
        raise SourceError(f"{message} {_FIXES.get(reply.status, '')}".rstrip())


def _points(result: list[Any], grid: Grid) -> Floats:
    """A backfill spends most of its own time here, so the points stay out of Python loops."""
    block = np.full((len(result), grid.steps), np.nan, np.float32)
    first, step = (grid.start + grid.step).timestamp(), grid.step.total_seconds()
    for row, found in zip(block, result, strict=True):
        points = found["values"]
        values = np.fromiter(map(float, map(itemgetter(1), points)), np.float64, len(points))
        values[~(abs(values) < 1e30)] = np.inf
        if len(points) == grid.steps:
            row[:] = values
        else:
            times = np.fromiter(map(itemgetter(0), points), np.float64, len(points))
            row[np.rint((times - first) / step).astype(np.intp)] = values
    return block


def _is_partial(body: Mapping[str, Any]) -> bool:
    """Newer servers also put remarks on a query's style among the warnings. `isPartial` is VictoriaMetrics's."""
    warnings = [warning for warning in body.get("warnings") or () if not str(warning).startswith("PromQL ")]
    return bool(warnings or body.get("isPartial"))
