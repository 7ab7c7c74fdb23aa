"""Unpacks gzip, and gives up early on a small file that would become a huge one."""

import gzip
import io
from typing import Any, BinaryIO

from advisor.domain.limits import GZIP_ALWAYS_UNPACKS, MAX_GZIP_RATIO
from advisor.sources.files.readings import Mistake

_PIECE_BYTES = 2**20


class Unpacker(io.RawIOBase):
    def __init__(self, packed: BinaryIO) -> None:
        self._packed = packed
        self._gzip = gzip.GzipFile(fileobj=packed)
        self._unpacked = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._gzip.readinto(memoryview(buffer)[:_PIECE_BYTES])
        self._unpacked += count
        is_large = self._unpacked > GZIP_ALWAYS_UNPACKS and self._packed.seekable()  # a pipe cannot tell its place
        if is_large and self._unpacked > MAX_GZIP_RATIO * self._packed.tell():
            raise Mistake(f"it unpacks to over {MAX_GZIP_RATIO} times its size; if it should, unpack it first")
        return count
