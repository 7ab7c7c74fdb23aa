"""What files hold, between their text and the grid. A reading costs a few bytes, however it was written."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from advisor.domain.clock import EPOCH
from advisor.sources.files.measures import Counting, Measure, Unit

Key = TypeVar("Key", bound=Hashable)
Codes = NDArray[np.integer[Any]]
Labels = tuple[tuple[str, str], ...]
Millis = NDArray[np.int64]  # since 1970
Values = NDArray[np.floating[Any]]


class Mistake(Exception):
    """Something wrong in a file, found by code that does not know which file it is reading."""

    def __init__(self, what: str, line: int | None = None) -> None:
        super().__init__(what)
        self.line = line

    def within(self, path: Path) -> str:
        return f"{place(path, self.line)}: {self}."


@dataclass(frozen=True, slots=True)
class Series:
    tenant: str | None  # None: its labels name none
    part: Labels = ()  # the other labels, such as the broker; a tenant's parts are summed
    measure: Measure | None = None
    unit: Unit | None = None
    step: int | None = None  # milliseconds
    inferred: bool = False
    name: str | None = None  # the tenant's display name


@dataclass(frozen=True, slots=True)
class Block:
    """Readings that were parsed together."""

    series: Codes
    moments: Codes
    values: Values
    lines: Sequence[int] | None = None  # a line holds one reading or, in a wide table, one of each series

    def line(self, reading: int | np.integer[Any]) -> int | None:
        return self.lines[int(reading) * len(self.lines) // len(self.values)] if self.lines else None

    def where(self, kept: NDArray[np.bool_]) -> "Block":
        return Block(self.series[kept], self.moments[kept], self.values[kept])


@dataclass
class Readings:
    """A column of a long table, or the whole of any other file. Blocks hold indexes into `series` and `times`."""

    series: Sequence[Series]
    times: Millis
    blocks: list[Block]
    measure: Measure | None = None  # for the series that do not say, like `unit`
    unit: Unit | None = None
    usual_unit: Unit | None = None  # unlike `unit`, it gives way to --unit
    in_bytes: bool = False  # the cells gave sizes, and left open only the time in which they were sent


@dataclass
class Sheet:
    """Readings of one measure, in one unit and at one step, with nothing left open."""

    path: Path
    measure: Measure
    scale: float
    counting: Counting
    series: Sequence[Series]
    times: Millis
    blocks: list[Block] = field(repr=False)
    step: int | None = None  # milliseconds; None for a lone timestamp


class Numbering(dict[Key, int], Generic[Key]):
    """Numbers things in order of their first appearance."""

    def codes(self, keys: Iterable[Key]) -> Codes:
        numbers = [self.setdefault(key, len(self)) for key in keys]
        return np.array(numbers, np.min_scalar_type(len(self)))


def place(path: Path, line: int | None) -> str:
    return f"{path}, line {line}" if line else str(path)


def show_time(millis: float) -> str:
    return f"{EPOCH + timedelta(milliseconds=float(millis)):%Y-%m-%d %H:%M:%S} UTC"


def excerpt(text: object) -> str:
    """Short enough for a message."""
    text = str(text)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
