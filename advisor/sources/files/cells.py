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
_FRACTIONS = {"m": 1e-3, "μ": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}  # Grafana writes 0.5 B/s as 500 mB/s
_FRACTION = re.compile(r"([mμnpf])([bB](?:/s)?)")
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


class CellReader:
    """Reads one file's cells. What some of them prove, such as the decimal mark, holds for those that follow."""

    def __init__(self, points_may_group: bool = False) -> None:
        self._points_may_group = points_may_group
        self._mark: str | None = None
        self._units: dict[str, tuple[float, Stated]] = {}

    def parse(self, texts: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
        """Each cell's value, in bytes if it has a unit, and what it stated."""
        cleaned = (unicodedata.normalize("NFKC", text).strip() for text in texts)
        cells = {index: _split(index, text) for index, text in enumerate(cleaned) if text.lower() not in UNKNOWN}
        digits = str.maketrans(dict.fromkeys(".,' ", "") | {self._decimal_mark(cells): "."})
        self._learn_units({cell["unit"] or "": index for index, cell in reversed(cells.items())})
        values, stated = np.full(len(texts), nan), np.zeros(len(texts), np.int8)
        for index, cell in cells.items():
            scale, kind = self._units[cell["unit"] or ""]
            values[index] = number = float(cell["digits"].translate(digits) + (cell["exponent"] or "")) * scale
            stated[index] = kind if number else Stated.NOTHING
        return values, stated

    def _decimal_mark(self, cells: dict[int, re.Match[str]]) -> str:
        misfits = {
            mark: next((index for index, cell in cells.items() if not spelling.fullmatch(cell["digits"])), None)
            for mark, spelling in _SPELLINGS.items()
            if self._mark in (None, mark)
        }
        fitting = [mark for mark, misfit in misfits.items() if misfit is None]
        if not fitting:
            index = max(misfit or 0 for misfit in misfits.values())
            raise BadCell(index, "has another decimal mark than the numbers before it; use a point throughout")
        if len(fitting) == 1:
            self._mark = fitting[0]
            return self._mark
        for index, cell in cells.items():
            if "," in cell["digits"] or ("." in cell["digits"] and self._points_may_group and not cell["unit"]):
                why = "could have a decimal mark or a thousands separator"
                raise BadCell(index, f"{why}; save it with no thousands separator, and not with three decimals")
        return "."

    def _learn_units(self, first_cells: dict[str, int]) -> None:
        for unit in sorted(first_cells, key=lambda unit: (bool(_FRACTION.fullmatch(unit)), first_cells[unit])):
            if not (fraction := _FRACTION.fullmatch(unit)):
                self._units[unit] = _unit(first_cells[unit], unit)
                continue
            if not any(kind in (Stated.SIZE, Stated.RATE) for _, kind in self._units.values()):  # so a person typed it
                raise BadCell(first_cells[unit], "has a unit that is easily misread; write MB/s or Mbit/s")
            scale, kind = _unit(first_cells[unit], fraction[2])
            self._units[unit] = scale * _FRACTIONS[fraction[1]], kind


def _split(index: int, text: str) -> re.Match[str]:
    match = _CELL.fullmatch(text) if len(text) < 100 else None
    if not match or not any(spelling.fullmatch(match["digits"]) for spelling in _SPELLINGS.values()):
        raise BadCell(index, "is not a number; correct it, or leave the cell empty if it is unknown")
    return match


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
