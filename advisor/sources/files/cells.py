"""Numbers as dashboards and spreadsheets write them: `1.20 Mb/s`, `2 Mil`, `1.234,5`."""

import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum
from math import nan

import numpy as np
from numpy.typing import NDArray

from advisor.domain.units import parse_unit
from advisor.sources.files.measures import bytes_in

UNKNOWN = ("", "null", "nan", "n/a", "#n/a", "na", "none", "undefined", "-")

_CELL = re.compile(r"(?P<digits>[+-]?[\d.,][\d.,' ]*?)(?P<exponent>[eE][+-]?\d+)?\s*(?P<unit>[^\d.,' ].*)?")
_SPELLINGS = {
    ".": re.compile(r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:[,' ]\d{3})+)(?:\.\d*)?|\.\d+)"),
    ",": re.compile(r"[+-]?(?:\d+|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?"),
}
_MULTIPLES = {"": 1.0, "K": 1e3, "k": 1e3, "Mil": 1e6, "Bil": 1e9, "Tri": 1e12}
_MILLISECONDS = {"ns": 1e-6, "μs": 1e-3, "ms": 1.0, "s": 1e3, "min": 6e4}


class Stated(IntEnum):
    """What a cell says of its own unit."""

    NOTHING = 0  # unknown or zero, which any unit fits
    NUMBER = 1
    SIZE = 2
    RATE = 3
    DURATION = 4


class BadCell(ValueError):
    def __init__(self, index: int, why: str) -> None:
        super().__init__(why)
        self.index = index


def parse_cells(texts: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
    """Each cell's value, in bytes if it has a unit, and what it stated. Together they settle the decimal mark."""
    cleaned = (unicodedata.normalize("NFKC", text).strip() for text in texts)
    cells = {index: _split(index, text) for index, text in enumerate(cleaned) if text.lower() not in UNKNOWN}
    mark = _decimal_mark({index: cell["digits"] for index, cell in cells.items()})
    digits = str.maketrans(dict.fromkeys(".,' ", "") | {mark: "."})
    values, stated = np.full(len(texts), nan), np.zeros(len(texts), np.int8)
    for index, cell in cells.items():
        scale, kind = _unit(index, cell["unit"] or "")
        values[index] = number = float(cell["digits"].translate(digits) + (cell["exponent"] or "")) * scale
        stated[index] = kind if number else Stated.NOTHING
    return values, stated


def _split(index: int, text: str) -> re.Match[str]:
    match = _CELL.fullmatch(text) if len(text) < 100 else None
    if not match or not any(spelling.fullmatch(match["digits"]) for spelling in _SPELLINGS.values()):
        raise BadCell(index, "is not a number; correct it, or leave the cell empty if it is unknown")
    return match


def _decimal_mark(numbers: dict[int, str]) -> str:
    misfits = {
        mark: next((index for index, digits in numbers.items() if not spelling.fullmatch(digits)), None)
        for mark, spelling in _SPELLINGS.items()
    }
    point, comma = misfits["."], misfits[","]
    if point is not None and comma is not None:
        raise BadCell(max(point, comma), "has another decimal mark than the numbers before it; use a point throughout")
    if point is None and comma is None:
        for index, digits in numbers.items():
            if "," in digits:
                raise BadCell(index, "could have a decimal or a thousands comma; save it with no thousands separator")
    return "." if point is None else ","


def _unit(index: int, unit: str) -> tuple[float, Stated]:
    if unit in _MULTIPLES:
        return _MULTIPLES[unit], Stated.NUMBER
    if unit in _MILLISECONDS:
        return _MILLISECONDS[unit], Stated.DURATION
    if size := bytes_in(unit):
        return size, Stated.SIZE
    try:
        return parse_unit(unit), Stated.RATE
    except ValueError as error:
        raise BadCell(index, f"is not a rate of bytes: {error}") from None
