"""Opens history files, and hands each to the reader of its format, whatever its name ends in."""

import gzip
import io
import json
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from advisor.domain.errors import InputError
from advisor.domain.history import History
from advisor.domain.limits import MAX_FILE_BYTES
from advisor.domain.progress import Progress, unwatched
from advisor.domain.reading import FileHints
from advisor.sources.files.delimited import read_delimited
from advisor.sources.files.grid import join, lay_out
from advisor.sources.files.measures import hinted_unit
from advisor.sources.files.parquet import read_parquet
from advisor.sources.files.readings import Mistake, Sheet
from advisor.sources.files.replies import read_replies
from advisor.sources.files.sheets import make_sheets
from advisor.sources.files.unpacking import Unpacker

_HEAD_BYTES = 2**20


def read_files(paths: Sequence[Path], hints: FileHints, progress: Progress = unwatched) -> History:
    """One history from all of them. They may differ in direction, time, tenants and step."""
    return join(read_by_step(paths, hints, progress))


def read_by_step(paths: Sequence[Path], hints: FileHints, progress: Progress = unwatched) -> list[History]:
    """A history for each step among them, finest first."""
    hinted_unit(hints)  # a mistake in the option is reported even if no file needs it
    return lay_out([sheet for path in paths for sheet in _read_file(path, hints, progress)])


def _read_file(path: Path, hints: FileHints, progress: Progress) -> list[Sheet]:
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise Mistake(f"a history file may hold at most {MAX_FILE_BYTES // 10**9} GB; split it")
        with io.BufferedReader(io.FileIO(path), _HEAD_BYTES) as file:
            return _read(path, file, hints, lambda: progress(f"Reading {path.name}", size and file.tell() / size))
    except Mistake as mistake:
        raise InputError(mistake.within(path)) from None
    except UnicodeError:
        raise InputError(f"{path} is not text in UTF-8 or UTF-16; save it as CSV in UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged or cut short: {str(error).rstrip('.')}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _read(path: Path, file: "io.BufferedReader[Any]", hints: FileHints, advance: Callable[[], None]) -> list[Sheet]:
    if file.peek().startswith(b"PAR1"):
        return make_sheets(path, read_parquet(file, hints, advance), hints)
    if file.peek().startswith(b"\x1f\x8b"):
        file = io.BufferedReader(Unpacker(file), _HEAD_BYTES)
    head = file.peek()
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Mistake("this is a workbook or a zip archive; save the table in it as CSV in UTF-8")
    encoding = json.detect_encoding(head)
    if head.decode(encoding, "ignore").lstrip().startswith(("{", "[")):
        return make_sheets(path, read_replies(path, io.TextIOWrapper(file, encoding), hints), hints)
    if not encoding.startswith("utf-8"):
        file = io.BufferedReader(pa.transcoding_input_stream(pa.PythonFile(file, "r"), encoding, "utf-8"), _HEAD_BYTES)
    return make_sheets(path, read_delimited(file, hints, advance), hints)
