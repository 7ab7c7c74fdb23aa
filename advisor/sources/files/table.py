"""Turns a table, long or wide, into readings, one batch of rows at a time.

Names and times repeat, so Python sees only the distinct ones. `pa.array` and `pa.scalar` would import pandas.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from advisor.domain.limits import MAX_HISTORY_CELLS, MAX_TENANTS
from advisor.domain.reading import FileHints
from advisor.sources.files.cells import BadCell, CellReader, Stated
from advisor.sources.files.header import LEGENDS, TAGS, ValueColumn, read_header
from advisor.sources.files.labels import METRIC, PRINCIPALS, describe, legend_labels, tag_labels, unguarded
from advisor.sources.files.measures import BYTES_PER_SECOND, Counting, hinted_unit
from advisor.sources.files.readings import Block, Codes, Mistake, Numbering, Readings, Series, Values, excerpt
from advisor.sources.files.times import read_times

log = logging.getLogger(__name__)

Lines = Sequence[int] | None


class Table:
    def __init__(self, titles: Sequence[str], hints: FileHints, cells: CellReader) -> None:
        self.header = header = read_header(titles)
        self._cells = cells
        self._hints = replace(hints, timezone=UTC) if header.in_utc else hints
        self._times = Numbering[str]()
        self._keys = Numbering[tuple[str, ...]]()
        self._columns: list[list[Block]] = [[] for _ in header.values] if header.labels else [[]]
        self._stated = [Stated.NOTHING for _ in self._columns]
        self._count = 0
        unit = hinted_unit(hints)
        may_be_counters = (
            not header.is_plain or "metric" in header.labels or (unit and unit.counting is Counting.COUNTER)
        )
        self._precision = np.float64 if may_be_counters else np.float32

    def add(self, batch: pa.RecordBatch, lines: Lines) -> None:
        """Rows, with the line of each. Any column may hold text."""
        values, stated = self._numbers(batch, lines)
        times, moments = _distinct(batch.column(self.header.time))
        labels = [_distinct(batch.column(index)) for index in self.header.labels.values()]
        if not all(times) or (labels and not all(labels[0][0])):
            kept = _filled_rows([(times, moments), *labels[:1]], values, lines)
            values, stated, moments = values[:, kept], stated[:, kept], moments[kept]
            labels = [(texts, codes[kept]) for texts, codes in labels]
            lines = lines and np.array(lines)[kept].tolist()
            used, moments = np.unique(moments, return_inverse=True)
            times = [times[code] for code in used]
        if not len(moments):
            return
        moments = self._times.codes(times).take(moments)
        if labels:
            series = self._series(labels)
        else:
            width = len(values)
            series = np.tile(np.arange(width, dtype=np.min_scalar_type(width)), len(moments))
            moments, values, stated = moments.repeat(width), values.T.reshape(1, -1), stated.T.reshape(1, -1)
        for column, blocks in enumerate(self._columns):
            blocks.append(Block(series, moments, values[column].astype(self._precision), lines))
            self._settle_unit(column, stated[column], blocks[-1])
        self._count += len(moments)
        if self._count > MAX_HISTORY_CELLS:
            raise Mistake(f"it holds more than {MAX_HISTORY_CELLS:,} readings; split it, or export a longer step")

    def readings(self) -> Iterator[Readings]:
        header = self.header
        if not self._count:
            raise Mistake("it has a header but no rows")
        times = read_times(list(self._times), self._columns, self._hints)
        if header.labels:
            series = [_describe_row(dict(zip(header.labels, key, strict=True))) for key in self._keys]
            columns = header.values
        else:
            series = [describe(legend_labels(column.title)) for column in header.values]
            columns = [ValueColumn(0, "")]
            if len(series) == 1:
                log.warning('A file holds one series only. If it is from Grafana, choose "Series joined by time".')
        for column, blocks, stated in zip(columns, self._columns, self._stated, strict=True):
            unit = BYTES_PER_SECOND if stated is Stated.RATE else None if stated is Stated.SIZE else column.unit
            usual = BYTES_PER_SECOND if header.is_plain and stated is not Stated.SIZE else None
            yield Readings(series, times, blocks, column.measure, unit, usual, stated is Stated.SIZE)

    def _numbers(self, batch: pa.RecordBatch, lines: Lines) -> tuple[Values, NDArray[np.int8]]:
        """The values as (columns, rows), and what each cell stated."""
        cells = batch.select([column.index for column in self.header.values])
        if all(kind == pa.float64() for kind in cells.schema.types):
            values = cells.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
            return values, (values > 0).view(np.int8)
        texts, codes = _distinct(pa.concat_arrays([column.cast(pa.string()) for column in cells.columns]))
        codes = codes.reshape(cells.num_columns, -1)
        try:
            values, stated = self._cells.parse(texts)
        except BadCell as error:
            row, column = np.argwhere(error.index == codes.T)[0]
            what = f"{excerpt(texts[error.index])} under {excerpt(self.header.values[column].title)} {error}"
            if not self.header.labels and self.header.values[column].title.lower() in PRINCIPALS:
                what = "with a row for each tenant, the values need a column named ingress, egress or value"
            elif not self.header.labels and not any(map(str.isdigit, texts[error.index])):
                what += ". Every column but the time is read as a tenant"
            raise Mistake(what, lines[row] if lines else None) from None
        return values[codes], stated[codes]

    def _series(self, labels: Sequence[tuple[list[str], Codes]]) -> Codes:
        (names, codes), *others = labels
        if not others and all(names):
            keys: list[tuple[str, ...]] = list(zip(names))
        else:
            for texts, more in labels[1:] or labels:
                _, rows, codes = np.unique(codes.astype(np.int64) * len(texts) + more, True, True)
            keys = list(zip(*([texts[code] for code in own[rows].tolist()] for texts, own in labels), strict=True))
        series = self._keys.codes(keys).take(codes)
        if len(self._keys) > MAX_TENANTS and self.header.is_plain and not others:
            raise Mistake(f"it holds more than {MAX_TENANTS:,} tenants; leave out the short-lived ones")
        return series

    def _settle_unit(self, column: int, stated: NDArray[np.int8], block: Block) -> None:
        measure = self.header.values[column].measure
        if (measure and measure.throttle) or not stated.any():
            return
        first = self._stated[column] = self._stated[column] or Stated(stated[np.argmax(stated != 0)])
        if first is Stated.DURATION:
            raise Mistake("these are lengths of time, not rates of bytes", block.line(int(np.argmax(stated != 0))))
        if (odd := (stated != int(first)) & (stated != 0)).any():
            raise Mistake("either all the values need a unit of one kind, or none", block.line(int(odd.argmax())))


def _distinct(column: pa.Array) -> tuple[list[str], Codes]:
    """A column's distinct values as text, and the index of each row's. A null is empty."""
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode("encode")
    values = column.dictionary
    if pa.types.is_timestamp(values.type) and values.type.tz:
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    texts = [(text or "").strip() for text in values.cast(pa.string()).to_pylist()]
    return texts, np.from_dlpack(column.indices).astype(np.int32, copy=False)


def _filled_rows(needed: Sequence[tuple[list[str], Codes]], values: Values, lines: Lines) -> NDArray[np.bool_]:
    """Empty rows are passed over, but a value needs a time and a tenant."""
    kept = np.ones(values.shape[1], bool)
    for what, (texts, codes) in zip(("time", "tenant"), needed, strict=False):
        filled = np.array([bool(text) for text in texts])[codes]
        if len(rows := np.flatnonzero(~filled & ~np.isnan(values).all(axis=0))):
            raise Mistake(f"a row has values but no {what}; complete or remove it", lines[rows[0]] if lines else None)
        kept &= filled
    return kept


def _describe_row(cells: dict[str, str]) -> Series:
    naming = next(iter(cells))
    name = unguarded(cells.pop(naming))
    if "metric" in cells:
        cells[METRIC] = cells.pop("metric")
    if naming == TAGS:
        return describe(tag_labels(name) | cells)
    if naming in LEGENDS:
        return describe(legend_labels(name) | cells)
    return describe({naming: name} | cells) if cells or naming != "principal" else Series(name)
