"""Parquet, whose columns come in many more types than a table needs."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import pyarrow as pa

from advisor.domain.limits import MAX_HISTORY_CELLS
from advisor.domain.reading import FileHints
from advisor.sources.files.cells import CellReader
from advisor.sources.files.header import time_column
from advisor.sources.files.readings import Mistake, Readings, excerpt
from advisor.sources.files.table import Table

_BATCH_CELLS = 2**21
_PANDAS_INDEX = "__index_level_"


def read_parquet(file: BinaryIO, hints: FileHints, advance: Callable[[], None]) -> Iterator[Readings]:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, pre_buffer=False)
    if parquet.metadata.num_rows > MAX_HISTORY_CELLS:  # which a few megabytes of Parquet can hold
        raise Mistake(f"it holds more than {MAX_HISTORY_CELLS:,} rows; split it, or export a longer step")
    schema = parquet.schema_arrow
    table = Table(_titles(schema), hints, CellReader())
    values = {column.index for column in table.header.values}
    for index in (table.header.time, *table.header.labels.values(), *values):
        field = schema.field(index)
        if pa.types.is_nested(field.type):
            raise Mistake(f"the column {excerpt(field.name)} holds {excerpt(field.type)}; give each value its own row")
    for batch in parquet.iter_batches(max(1, _BATCH_CELLS // len(schema))):
        columns = [_plain(column, index in values) for index, column in enumerate(batch.columns)]
        table.add(pa.RecordBatch.from_arrays(columns, schema.names), None)
        advance()
    return table.readings()


def _titles(schema: pa.Schema) -> list[str]:
    """Pandas' row numbers are no tenant, and a column of times needs no particular name."""
    titles = ["" if name.startswith(_PANDAS_INDEX) else name for name in schema.names]
    times = [index for index, kind in enumerate(schema.types) if pa.types.is_timestamp(kind)]
    if len(times) == 1 and time_column(titles) is None:
        titles[times[0]] = "timestamp"
    return titles


def _plain(column: pa.Array, is_value: bool) -> pa.Array:
    if pa.types.is_dictionary(column.type):  # which may list names and times that no row has
        column = column.dictionary_decode()
    kind = column.type
    if is_value and (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return column.cast(pa.float64(), safe=False)
    return column.cast(pa.string()) if pa.types.is_null(kind) else column
