"""What a file's numbers are: the direction, the unit, and whether they are rates at all."""

import re
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from advisor.domain.errors import InputError
from advisor.domain.quota import Resource
from advisor.domain.reading import FileHints
from advisor.domain.units import parse_unit


class Counting(Enum):
    RATE = "s"
    TOTAL = "step"  # sent within each step
    COUNTER = "counter"  # sent since the broker started


class Unit(NamedTuple):
    scale: float  # bytes in one of it
    counting: Counting = Counting.RATE


class Measure(NamedTuple):
    direction: Resource
    throttle: bool = False


BYTES_PER_SECOND = Unit(1.0)

_DIRECTION_WORDS = {
    Resource.INGRESS: re.compile(r"ingress|produce(?!r)|bytes.?in(?!f|t)|(?:request|received).bytes"),
    Resource.EGRESS: re.compile(r"egress|fetch(?!er)|bytes.?out|(?:response|sent).bytes"),
}


def hinted_unit(hints: FileHints) -> Unit | None:
    if hints.unit is None:
        return None
    text = hints.unit.strip()
    if text.lower() == Counting.COUNTER.value:
        return Unit(1.0, Counting.COUNTER)
    size, per_step = re.subn(r"/(?:step|interval)$", "/s", text, flags=re.IGNORECASE)
    try:
        return Unit(parse_unit(size), Counting.TOTAL if per_step else Counting.RATE)
    except ValueError as error:
        raise InputError(f"--unit: {error}. Totals for each step are B/step, and a running total is counter.") from None


def bytes_in(size: str) -> float | None:
    """In a size such as `kB` or `Mbit`."""
    with suppress(ValueError):
        return parse_unit(f"{size}/s")
    return None


def measure_named(metric: str) -> Measure | None:
    """What a metric's name says that it measures, if that is one direction."""
    found = [direction for direction, words in _DIRECTION_WORDS.items() if words.search(metric.lower())]
    return Measure(found[0], "throttl" in metric.lower()) if len(found) == 1 else None


def unit_named(metric: str) -> Unit | None:
    """From a Prometheus metric's name. Any arithmetic in the query would have dropped the name."""
    name = metric.lower()
    if "byte" not in name or ":" in name:  # a recording rule may hold anything
        return None
    if name.endswith(("_total", "_count")):
        return Unit(1.0, Counting.COUNTER)
    return BYTES_PER_SECOND if name.endswith(("byte_rate", "minuterate")) else None
