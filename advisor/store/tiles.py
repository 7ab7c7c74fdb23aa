"""History's form on disk: tiles of up to 256 series by 72 steps, as plain little-endian arrays.

A row for each sample is 25 times slower to read. A row for each series and day must be rewritten whole every
five minutes. A tile is few enough rows for a full plan, and small enough to read for one tenant.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from advisor.domain.errors import DamagedDatabase
from advisor.domain.history import Flags, Floats, Usage

TILE_SERIES = 256
TILE_STEPS = 72

Blobs = tuple[bytes, bytes | None, bytes | None, bytes, bytes | None]  # members, throttled, share, mean, peak
Rows = NDArray[np.intp] | slice


def pack(members: NDArray[np.intp], usage: Usage) -> Blobs:
    """`members` are the series' places within their block."""
    return (
        members.astype(np.uint8).tobytes(),
        None if usage.throttled is None else np.packbits(usage.throttled).tobytes(),
        None if usage.share is None else usage.share.astype("<f2", copy=False).tobytes(),
        usage.mean.astype("<f4", copy=False).tobytes(),
        None if usage.peak is usage.mean else usage.peak.astype("<f4", copy=False).tobytes(),
    )


def unpack(blobs: Blobs, is_traffic: bool) -> tuple[NDArray[np.intp], Usage]:
    """Tiles have no checksum, but overwritten bytes soon give a number that traffic cannot have."""
    try:
        members, usage = _arrays(blobs)
    except (ValueError, TypeError):
        raise DamagedDatabase("a tile of history has the wrong size") from None
    if len(set(blobs[0])) < len(members) or (is_traffic and impossible(usage).any()):
        raise DamagedDatabase("a tile of history holds impossible values")
    return members, usage


def impossible(usage: Usage) -> Flags:
    """Where traffic is negative or infinite."""

    def outside(values: Floats) -> Flags:
        return (values < 0) | np.isinf(values)

    return outside(usage.mean) if usage.peak is usage.mean else outside(usage.mean) | outside(usage.peak)


def _arrays(blobs: Blobs) -> tuple[NDArray[np.intp], Usage]:
    members, throttled, share, mean, peak = blobs
    shape = (len(members), TILE_STEPS)
    means = np.frombuffer(mean, "<f4").reshape(shape)
    return np.frombuffer(members, np.uint8).astype(np.intp), Usage(
        means,
        means if peak is None else np.frombuffer(peak, "<f4").reshape(shape),
        None if throttled is None else np.unpackbits(np.frombuffer(throttled, np.uint8)).view(bool).reshape(shape),
        None if share is None else np.frombuffer(share, "<f2").reshape(shape),
    )


class Canvas:
    """Usage being put together from pieces. It grows a peak, flags or shares only when some piece has them."""

    def __init__(self, series: int, steps: int) -> None:
        self._mean = np.full((series, steps), np.nan, np.float32)
        self._peak = self._mean
        self._throttled: NDArray[np.bool_] | None = None
        self._share: NDArray[np.float16] | None = None

    @property
    def usage(self) -> Usage:
        return Usage(self._mean, self._peak, self._throttled, self._share)

    def paint(self, rows: Rows, first: int, piece: Usage) -> None:
        """Lays `piece` over these rows from step `first`. What it does not know stays as it was."""
        if piece.peak is not piece.mean and self._peak is self._mean:
            self._peak = self._mean.copy()
        if piece.throttled is not None and self._throttled is None:
            self._throttled = np.zeros(self._mean.shape, bool)
        if piece.share is not None and self._share is None:
            self._share = np.full(self._mean.shape, np.nan, np.float16)
        place = (rows, slice(first, first + piece.mean.shape[1]))
        unknown = np.isnan(piece.mean)
        has_holes = unknown.any()
        layers: list[tuple[NDArray[Any] | None, NDArray[Any] | None]] = [
            (self._mean, piece.mean),
            (None if self._peak is self._mean else self._peak, piece.peak),
            (self._throttled, piece.throttled),
            (self._share, piece.share),
        ]
        for under, over in layers:
            if under is not None and over is not None:
                under[place] = np.where(unknown, under[place], over) if has_holes else over
