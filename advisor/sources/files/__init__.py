"""History from files."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from advisor.domain.clock import EPOCH
from advisor.domain.errors import InputError
from advisor.domain.history import History, Metric, Usage
from advisor.domain.quota import DIRECTIONS
from advisor.domain.reading import FileHints


def read_files(paths: Sequence[Path], hints: FileHints) -> History:
    options = csv.ConvertOptions(column_types={"principal": pa.string()})
    tables = [
        parquet.ParquetFile(path).read() if path.suffix == ".parquet" else csv.read_csv(path, convert_options=options)
        for path in paths
    ]
    table = pa.concat_tables(tables, promote_options="permissive")
    if "value" in table.column_names:
        if hints.direction is None:
            raise InputError("Say which direction the file holds with --direction.")
        table = table.rename_columns({"value": hints.direction.value})
    times = table["timestamp"]
    if pa.types.is_timestamp(times.type):
        times = times.cast(pa.timestamp("s", times.type.tz), safe=False)
    seconds = times.cast(pa.int64()).to_numpy()
    step = int(np.diff(np.unique(seconds)).min())
    columns = (seconds - seconds.min()) // step
    names = table["principal"].cast(pa.string()).combine_chunks().dictionary_encode()
    shape = (len(names.dictionary), int(columns.max()) + 1)

    def grid(column: str) -> np.typing.NDArray[np.float32]:
        values = np.full(shape, np.nan, np.float32)
        values[names.indices.to_numpy(), columns] = table[column].cast(pa.float64()).to_numpy()
        return values

    usage: dict[Metric, Usage] = {
        d: Usage.of(grid(d), grid(f"{d}_throttle_ms") > 0 if f"{d}_throttle_ms" in table.column_names else None)
        for d in DIRECTIONS
        if d in table.column_names
    }
    start = EPOCH + timedelta(seconds=int(seconds.min()))
    return History(start, timedelta(seconds=step), shape[1], tuple(names.dictionary.to_pylist()), usage)
