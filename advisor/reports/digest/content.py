"""A digest in no particular format. Every string is one line of plain, untrusted text."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from advisor.reports.phrases import clipped

MOST_LINES = 5  # actions, or details in a section
LONGEST_LINE = 700


@dataclass(frozen=True, slots=True)
class Section:
    key: str  # stable, for programs
    title: str
    lines: tuple[str, ...]  # the first sets this week against the last; the rest are details
    unit: str  # of the two figures
    this_week: float | None  # None: unknown
    last_week: float | None


@dataclass(frozen=True, slots=True)
class Digest:
    """A quiet week is the title and two lines of summary, with no actions and no sections."""

    title: str
    start: datetime
    end: datetime
    summary: tuple[str, ...]
    actions: tuple[str, ...] = ()  # greatest effect first
    sections: tuple[Section, ...] = ()
    owner: str | None = None


def one_line(text: str) -> str:
    return clipped(text, LONGEST_LINE)


def first_few(lines: Iterable[str]) -> tuple[str, ...]:
    every = list(lines)
    rest = [f"And {len(every) - MOST_LINES:,} more."] if len(every) > MOST_LINES else []
    return (*map(one_line, every[:MOST_LINES]), *rest)
