"""Rates over time as SVG paths. A plot stretches to any width, while its labels keep their size."""

from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from advisor.domain.units import format_rate
from advisor.reports.charts import LEAST_SCALE, rate_ticks, time_ticks
from models.series import stretches

WIDTH, HEIGHT = 2000, 1000  # of the box in which paths are drawn

Values = NDArray[np.floating[Any]]


@dataclass(frozen=True, slots=True)
class Mark:
    style: str  # its CSS classes
    path: str
    tip: str = ""


@dataclass
class Plot:
    """Times are in seconds since 1970. Positions of labels are percentages from the top left."""

    title: str
    start: datetime
    end: datetime
    zone: tzinfo
    highest: float
    marks: list[Mark] = field(default_factory=list)
    levels: list[tuple[float, str]] = field(default_factory=list)
    spans: list[tuple[float, float, str]] = field(default_factory=list)  # left, width and tip of each episode

    @property
    def rates(self) -> list[tuple[float, str]]:
        return [(self._down(rate), format_rate(rate) if rate else "0") for rate in rate_ticks(self._top)]

    @property
    def times(self) -> list[tuple[float, str]]:
        ticks = time_ticks(self.start, self.end, self.zone, 8)
        return [(self._across(moment), label) for moment, label in ticks.items() if self._across(moment) < 98]

    def line(self, style: str, times: Values, rates: Values) -> None:
        runs = _known_runs(rates)
        self.marks.append(Mark(f"line {style}", "".join(f"M{self._points(times[r], rates[r])}h0" for r in runs)))

    def area(self, style: str, times: Values, rates: Values, floor: Values | None = None, tip: str = "") -> None:
        """Down to `floor`, or to zero. It breaks wherever a rate is unknown."""
        shapes = []
        for run in _known_runs(rates):
            back = (times[run][[-1, 0]], np.zeros(2)) if floor is None else (times[run][::-1], floor[run][::-1])
            shapes.append(f"M{self._points(times[run], rates[run])} {self._points(*back)}z")
        self.marks.append(Mark(f"area {style}", "".join(shapes), tip))

    def shade(self, style: str, start: datetime, end: datetime) -> None:
        self.area(style, np.array([start.timestamp(), end.timestamp()]), np.full(2, self._top))

    def level(self, rate: float, label: str) -> None:
        self.levels.append((self._down(rate), label))

    def span(self, start: datetime, end: datetime, tip: str) -> None:
        if start < self.end and end > self.start:
            left, right = self._across(max(start, self.start).timestamp()), self._across(min(end, self.end).timestamp())
            self.spans.append((left, round(max(right - left, 0.3), 2), tip))

    @property
    def _top(self) -> float:
        return max(self.highest, LEAST_SCALE)

    def _across(self, seconds: float) -> float:
        return round(100 * (seconds - self.start.timestamp()) / (self.end - self.start).total_seconds(), 2)

    def _down(self, rate: float) -> float:
        return round(100 * (1 - rate / self._top), 2)

    def _points(self, times: Values, rates: Values) -> str:
        across = (times - self.start.timestamp()) / (self.end - self.start).total_seconds() * WIDTH
        down = (1 - np.minimum(rates / self._top, 2)) * HEIGHT
        return " ".join(map(str, np.column_stack([across, down]).round().astype(int).ravel().tolist()))


def _known_runs(rates: Values) -> list[slice]:
    return [slice(first, last) for first, last in zip(*stretches(~np.isnan(rates)), strict=True)]
