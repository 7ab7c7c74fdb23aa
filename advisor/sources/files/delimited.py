"""CSV and its kin. The text is parsed a few megabytes at a time, so it is never all in memory."""

import csv as header_csv
import io
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
from pyarrow import csv

from advisor.domain.limits import MAX_FILE_BYTES
from advisor.domain.reading import FileHints
from advisor.sources.files.cells import UNKNOWN, CellReader
from advisor.sources.files.header import Header, time_column
from advisor.sources.files.readings import Mistake, Readings, excerpt
from advisor.sources.files.table import Table
from advisor.sources.files.times import looks_like_time

CHUNK_BYTES = 2**23

_PARSERS = 2
_LINES_ABOVE_HEADER = 30
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|$)")
_BLANK_LINES = re.compile(rb"(?<![^\r\n])[ \t,;]+(?![^\r\n])")
_GROUPING_POINT = re.compile(rb'[;\t|\n][" ]*[1-9]\d{0,2}\.\d{3}[" ]*(?![^;\t|\r\n])')
_DECIMAL_POINT = re.compile(rb'[;\t|][" ]*(?:(?:0|\d{4,8})\.\d+|\d+\.(?:\d\d?|\d{4,}))[" ]*(?![^;\t|\r\n])')
_SPACE_BEFORE_QUOTE = re.compile(rb'((?:^|[\r\n,;])"(?:[^"]|"")*+")|(?<=[,;]) +("(?:[^"]|"")*+")')


def read_delimited(file: io.BufferedReader, hints: FileHints, advance: Callable[[], None]) -> Iterator[Readings]:
    chunks = _chunks(file)
    first = next(chunks, b"").removeprefix(BOM_UTF8)
    titles, delimiter, line, header = _find_header(first)
    points_may_group = delimiter != "," and not _DECIMAL_POINT.search(first)  # 629.000, from a German spreadsheet
    try:
        table = Table(titles, hints, CellReader(points_may_group))
    except Mistake as mistake:
        raise Mistake(str(mistake), line) from None
    parser = _Parser(table.header, header[1], len(titles), delimiter, points_may_group)

    def add(parsing: Future[pa.Table]) -> None:
        nonlocal line
        try:
            rows = parsing.result()
        except Mistake as mistake:
            raise Mistake(str(mistake), mistake.line and line + mistake.line) from None
        for batch in rows.to_batches():
            table.add(batch, range(line + 1, line + 1 + len(batch)))
            line += len(batch)
        advance()

    with ThreadPoolExecutor(_PARSERS) as pool:
        waiting = deque([pool.submit(parser.parse, first[header.end() :] or b"\n")])
        for chunk in chunks:
            waiting.append(pool.submit(parser.parse, chunk))
            if len(waiting) > _PARSERS:
                add(waiting.popleft())
        while waiting:
            add(waiting.popleft())
    return table.readings()


def _chunks(file: io.BufferedReader) -> Iterator[bytes]:
    """Whole rows, cut at no line break that is within quotes."""
    rest, size = b"", 0
    while more := file.read(CHUNK_BYTES):
        text, size = rest + more, size + len(more)
        if size > MAX_FILE_BYTES:
            raise Mistake(f"it unpacks to more than {MAX_FILE_BYTES // 10**9} GB; split it")
        end = len(text) if len(more) < CHUNK_BYTES else _last_break(text, len(text) - 1)
        if not end:
            raise Mistake(f"a line is longer than {CHUNK_BYTES // 10**6} MB, so this is no table")
        if end < len(text) and b'"' in text and text.count(b'"', 0, end) % 2:
            end = _last_break(text, text.rfind(b'"', 0, end)) or end
        yield text[:end]
        rest = text[end:]
    if rest:
        yield rest


def _last_break(text: bytes, before: int) -> int:
    return text.rfind(b"\n", 0, before + 1) + 1 or text.rfind(b"\r", 0, before) + 1


def _find_header(text: bytes) -> tuple[list[str], str, int, re.Match[bytes]]:
    """Its titles, delimiter, line and text. Titles, Excel's `sep=` and an exporter's notes may stand above it."""
    if not text.strip():
        raise Mistake("the file is empty")
    for line, match in zip(range(1, _LINES_ABOVE_HEADER), _LINE.finditer(text), strict=False):
        headers = []
        for delimiter in ",;\t|":
            with suppress(header_csv.Error):
                titles = next(header_csv.reader([match[1].decode()], delimiter=delimiter, skipinitialspace=True))
                if len(titles) > 1 and time_column(titles) is not None and not any(map(looks_like_time, titles)):
                    headers.append((titles, delimiter))
        if headers:
            titles, delimiter = max(headers, key=lambda header: len(header[0]))
            return titles, delimiter, line, match
    start = excerpt(text[:200].decode(errors="replace").strip().splitlines()[0])
    raise Mistake(f"found no header with a timestamp or time column, as in timestamp,principal,ingress, but {start}")


class _Parser:
    """Parses rows with their values as numbers or, if they are not all plain numbers, as text."""

    def __init__(self, header: Header, header_text: bytes, width: int, delimiter: str, points_may_group: bool) -> None:
        self._header_text, self._points_may_group = header_text, points_may_group
        self._names = [str(index) for index in range(width)]
        self._delimiter = delimiter
        coded = dict.fromkeys(map(str, (header.time, *header.labels.values())), pa.dictionary(pa.int32(), pa.string()))
        self._text = dict.fromkeys(self._names, pa.string()) | coded
        self._numbers = self._text | {str(column.index): pa.float64() for column in header.values}

    def parse(self, text: bytes) -> pa.Table:
        if b' "' in text:
            text = _SPACE_BEFORE_QUOTE.sub(rb"\1\2", text)
        if not (self._points_may_group and b"." in text and _GROUPING_POINT.search(text)):
            with suppress(pa.ArrowInvalid):
                return self._read(text, self._numbers)
        text.decode()  # raises the clearer error, if that is the trouble
        text = text.replace(BOM_UTF8, b"").replace(self._header_text, b"")  # exports joined with cat
        try:
            return self._read(
                _BLANK_LINES.sub(b'""' + self._delimiter.encode() * (len(self._names) - 1), text), self._text
            )
        except pa.ArrowInvalid as error:
            row = re.search(r"Row #(\d+): Expected (\d+) columns, got (\d+): (.*)", str(error))
            if not row:
                raise
            what = f"the header has {row[2]} columns, but {excerpt(row[4])} has {row[3]}; correct or remove the line"
            raise Mistake(what, int(row[1])) from None

    def _read(self, text: bytes, types: dict[str, pa.DataType]) -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=self._names),
            csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=False),  # so that rows count lines
            csv.ConvertOptions(column_types=types, null_values=UNKNOWN),
        )
