"""Saved JSON replies of Prometheus, Confluent Cloud's Metrics API and Datadog."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from advisor.domain.limits import MAX_REPLY_BYTES
from advisor.domain.reading import FileHints
from advisor.sources.files.labels import describe, tag_labels
from advisor.sources.files.measures import Counting, Unit, bytes_in
from advisor.sources.files.readings import Block, Mistake, Numbering, Readings, Series, excerpt
from advisor.sources.files.times import read_times

log = logging.getLogger(__name__)

Points = list[Any]  # pairs of a time and a value

_SPACE = re.compile(r"[\s,]*")
_UNKNOWN_FORM = "this JSON is not a reply of Prometheus, Confluent Cloud's Metrics API or Datadog"
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}


def read_replies(path: Path, file: TextIO, hints: FileHints) -> list[Readings]:
    if path.stat().st_size > MAX_REPLY_BYTES or len(text := file.read(MAX_REPLY_BYTES + 1)) > MAX_REPLY_BYTES:
        raise Mistake(f"a JSON file may hold at most {MAX_REPLY_BYTES // 10**6} MB; split it")
    found: dict[Series, Points] = {}
    times, shortfall = Numbering[str](), None
    try:
        for document in _documents(text):
            shortfall = _shortfall(document)
            for series, points in _series_in(document, hints):
                found.setdefault(series, []).extend(points)
        found = {series: points for series, points in found.items() if points}
        blocks = [_block(code, points, times) for code, points in enumerate(found.values())]
    except json.JSONDecodeError as error:
        raise Mistake(f"this is not JSON, or it is cut short: {error.msg}", error.lineno) from None
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
        raise Mistake(_UNKNOWN_FORM) from None
    if not blocks:
        raise Mistake("the reply holds no data; check the query and its range of time")
    if shortfall:
        log.warning("%s: %s.", path, shortfall)
    return [Readings(list(found), read_times(list(times), [blocks], hints), blocks)]


def _documents(text: str) -> Iterator[Any]:
    """People save one reply after another in the same file."""
    decoder, end = json.JSONDecoder(), 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        document, end = decoder.raw_decode(text, start)
        yield document


def _shortfall(reply: Any) -> str | None:
    match reply:
        case {"meta": {"pagination": {"next_page_token": token}}} if token:
            return "the reply goes on in another page; give that too, if you have not"
        case {"warnings": [warning, *_]}:
            return f"the reply may be partial, as it warns {excerpt(warning)}"
    return None


def _series_in(node: Any, hints: FileHints) -> Iterator[tuple[Series, Points]]:
    match node:
        case list():
            for item in node:
                yield from _series_in(item, hints)
        case {"status": "error"} | {"errors": [_, *_]}:
            raise Mistake(f"the reply is an error: {excerpt(node.get('error') or node.get('errors'))}")
        case {"value": [_, _]} | {"resultType": "vector" | "scalar"}:
            raise Mistake("this is an instant query, which holds no history; save the reply of query_range")
        case {"data": inner} | {"result": inner} | {"series": inner}:
            yield from _series_in(inner, hints)
        case {"pointlist": points}:
            yield _datadog_series(node, hints), points
        case {"values": points}:
            yield describe(_labels(node.get("metric", {}))), points
        case {"points": points}:
            yield _confluent_series(node), [(point["timestamp"], point["value"]) for point in points]
        case {"timestamp": time, "value": value}:
            yield _confluent_series(node), [(time, value)]
        case _:
            raise Mistake(_UNKNOWN_FORM)


def _labels(node: dict[str, Any]) -> dict[str, str]:
    return {key: str(value).strip() for key, value in node.items() if isinstance(value, str | int)}


def _confluent_series(node: dict[str, Any]) -> Series:
    series = describe(_labels({key: value for key, value in node.items() if key not in ("timestamp", "value")}))
    is_confluent = any(key.startswith(("metric.", "resource.")) for key in node) or not (series.tenant or series.part)
    return replace(series, unit=Unit(1.0, Counting.TOTAL)) if is_confluent else series


def _datadog_series(node: dict[str, Any], hints: FileHints) -> Series:
    tags = ",".join(node.get("tag_set") or ()) or node.get("scope", "*")
    series = describe(tag_labels(tags) | {"query": node.get("metric", "")})
    size, per = [*(node.get("unit") or ()), None, None][:2]
    scale = size and bytes_in(re.sub(r"^(.)(?:ilo|ega|iga|era|(?:.b(i)))", r"\1\2", size["name"]))
    if size and not scale and hints.unit is None:
        raise Mistake(f"the unit is {excerpt(size['name'])}; if these are rates of bytes even so, say so with --unit")
    unit = Unit(scale / _SECONDS[per["name"]]) if scale and per and per["name"] in _SECONDS else None
    return replace(series, unit=unit, step=max(round(1000 * float(node.get("interval") or 0)), 0) or None)


def _block(series: int, points: Points, times: Numbering[str]) -> Block:
    moments, values = zip(*points, strict=True)
    try:
        numbers = np.fromiter((np.nan if value is None else float(value) for value in values), np.float64)
    except ValueError as error:
        raise Mistake(f"the value {excerpt(str(error).partition(': ')[2][1:-1])} is not a number") from None
    numbers[np.isinf(numbers)] = np.nan  # a query that divided by zero
    return Block(np.full(len(points), series, np.min_scalar_type(series)), times.codes(map(str, moments)), numbers)
