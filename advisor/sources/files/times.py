"""Timestamps in any usual spelling. The zone and the order of day and month are settled for the whole column."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from advisor.domain.clock import EPOCH
from advisor.domain.reading import FileHints
from advisor.sources.files.readings import Block, Millis, Mistake, Numbering, excerpt

_EARLIEST, _LATEST = 631_152_000, 7_258_118_400  # 1990 and 2200
_SPREADSHEET_EPOCH = datetime.fromisoformat("1899-12-30")
_NUMBER = re.compile(r"\d{1,19}(?:[.,]\d*)?(?:[eE]\+?\d\d?)?")
_WRITTEN = re.compile(
    r"(?P<a>\d{1,4})[-/.](?P<b>\d\d?)[-/.](?P<c>\d{1,4})"
    r"(?:[T,\s]+(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?:(?P<half>[AP])M)?)?"
    r"\s*(?P<utc>Z|UTC|GMT)?\s*(?P<offset>[+-]\d\d(?::?\d\d)?)?(?: UTC)?",
    re.IGNORECASE,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_MONTH = re.compile(
    rf"(?:(\d\d?)[- ])?({'|'.join(_MONTHS)})[a-z]*\.?(?(1)| (\d\d?)),?[- ](\d{{4}}|\d\d)\b", re.IGNORECASE | re.ASCII
)
_YEAR_MILLIS = 365 * 86_400_000


def looks_like_time(text: str) -> bool:
    return _WRITTEN.fullmatch(_in_digits(text.strip())) is not None


def read_times(texts: Sequence[str], columns: Sequence[list[Block]], hints: FileHints) -> Millis:
    """The instant of each text. The columns' blocks, which refer to the same texts, are changed in place.

    An hour that the clocks repeat gets further instants at the end, and its second readings are pointed at them.
    """
    column = _Column([text.strip() for text in texts], columns[0], hints)
    moments = [column.moment(code) for code in range(len(texts))]
    times = [_millis(moment) for moment in moments]
    later_times = {}
    for code, moment in enumerate(moments):
        later = moment.replace(fold=1)
        if later.utcoffset() != moment.utcoffset():
            if _millis(later) < times[code]:
                raise column.mistake(code, f"was skipped by the clocks in {hints.timezone}; check --timezone")
            later_times[code] = _millis(later)
    repeats = Numbering[int]()
    for blocks in columns if later_times else ():
        for block, reading in _second_pass(blocks, times, list(later_times)):
            block.moments[reading] = len(times) + repeats.setdefault(int(block.moments[reading]), len(repeats))
    return np.array(times + [later_times[code] for code in repeats], np.int64)


class _Column:
    def __init__(self, texts: Sequence[str], blocks: Sequence[Block], hints: FileHints) -> None:
        self._texts, self._blocks = texts, blocks
        self._zone: tzinfo | None = hints.timezone
        self._hinted_order = hints.date_order
        self._order: str | None = None

    def moment(self, code: int) -> datetime:
        try:
            moment = self._parse(code)
        except (ValueError, OverflowError):
            raise self.mistake(code, "is not a time; write times such as 2027-01-31T09:00:00Z") from None
        if not 1990 <= moment.year < 2200:
            raise self.mistake(code, f"is in the year {moment.year}; correct or remove it")
        if moment.tzinfo is None and self._zone is None:
            raise self.mistake(code, "names no time zone; give one with --timezone, such as UTC or Europe/Berlin")
        return moment if moment.tzinfo else moment.replace(tzinfo=self._zone)

    def mistake(self, code: int, what: str) -> Mistake:
        found = (block.line(reading) for block in self._blocks for reading in np.flatnonzero(block.moments == code))
        return Mistake(f"{excerpt(self._texts[code])} {what}", next(found, None))

    def _parse(self, code: int) -> datetime:
        text = self._texts[code]
        if _NUMBER.fullmatch(text):
            if re.fullmatch(r"\d[.,]\d{1,6}E\+\d+", text):
                raise self.mistake(code, "was rounded by a spreadsheet; use the file as it was exported")
            return _from_number(float(text.replace(",", ".")))
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        match = _WRITTEN.fullmatch(_in_digits(text))
        if not match:
            raise ValueError(text)
        a, b, c = (int(match[name]) for name in "abc")
        if len(match["a"]) == 4:
            year, month, day = a, b, c
        else:
            year = c + 2000 * (len(match["c"]) == 2)
            day, month = (a, b) if self._date_order(code) == "dmy" else (b, a)
        hour = int(match["hour"] or 0)
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"].upper() == "P")
        zone = match["offset"] or ("Z" if match["utc"] else "")
        return datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{hour:02}{match['rest'] or ':00'}{zone}")

    def _date_order(self, code: int) -> str:
        if self._order is None:
            dates = [match for match in map(_WRITTEN.fullmatch, self._texts) if match and len(match["a"]) < 4]
            proof = ("dmy" if int(d["a"]) > 12 else "mdy" for d in dates if max(int(d["a"]), int(d["b"])) > 12)
            is_moot = all(int(d["a"]) == int(d["b"]) for d in dates)
            self._order = next(proof, "dmy" if is_moot else self._hinted_order)
        if self._order is None:
            raise self.mistake(code, "could have the day or the month first; say which with --date-order dmy or mdy")
        return self._order


def _in_digits(text: str) -> str:
    """`13 Mar 2025`, `13-Mar-25` and `March 13, 2025` are `2025-3-13`."""
    if not (date := _NAMED_MONTH.match(text)):
        return text
    year = date[4] if len(date[4]) == 4 else f"20{date[4]}"
    return f"{year}-{_MONTHS.index(date[2].lower()) + 1}-{date[1] or date[3]}{text[date.end() :]}"


def _from_number(number: float) -> datetime:
    if 32_874 <= number < 109_575:  # days, as a spreadsheet counts them
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 1e3, 1e6, 1e9):
        if _EARLIEST <= number / per_second < _LATEST:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError(number)


def _millis(moment: datetime) -> int:
    return round((moment - EPOCH).total_seconds() * 1000)


def _second_pass(blocks: list[Block], times: Sequence[int], repeats: list[int]) -> Iterator[tuple[Block, int]]:
    """The readings whose series has had their time already, or has gone back. Their blocks are made safe to change."""
    repeated = np.zeros(len(times), bool)
    repeated[repeats] = True
    found = []
    for index, block in enumerate(blocks):
        if len(readings := np.flatnonzero(repeated[block.moments])):
            blocks[index] = block = replace(block, moments=block.moments.astype(np.uint32))
            found += [(block, reading) for reading in readings.tolist()]
    newest_first = np.sign(np.diff(times)).sum() < 0
    some_night = times[min(repeats)]
    latest: dict[tuple[int, int], float] = {}
    for block, reading in reversed(found) if newest_first else found:
        code = int(block.moments[reading])
        night = (int(block.series[reading]), round((times[code] - some_night) / _YEAR_MILLIS))
        if times[code] <= (before := latest.get(night, 0)):
            yield block, reading
        latest[night] = np.inf if times[code] < before else times[code]
