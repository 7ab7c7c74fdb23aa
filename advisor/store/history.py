"""The daemon's own history: five weeks in five-minute steps, then hourly up to fourteen weeks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from advisor.domain.clock import EPOCH, HOUR, SECOND, WEEK, floor_time
from advisor.domain.errors import DamagedDatabase
from advisor.domain.history import STEP, Gauge, History, Metric, Usage
from advisor.domain.quota import Resource
from advisor.store.facts import HISTORY_END, HISTORY_START
from advisor.store.series import Register
from advisor.store.tiles import TILE_SERIES, TILE_STEPS, Blobs, Canvas, impossible, pack, unpack

if TYPE_CHECKING:
    from advisor.store.database import Store

KEEP_FINE = 5 * WEEK
KEEP_HOURLY = 14 * WEEK

_SIGNALS = "signals"  # stored like one more metric, whose series are the signals
_METRICS: dict[str, Metric] = {metric.value: metric for metric in (*Resource, *Gauge)}
_TRAFFIC = frozenset(resource.value for resource in Resource)
_BLOBS = "members, throttled, share, mean, peak"


class StoredHistory:
    def __init__(self, store: "Store") -> None:
        self._store = store
        self._connection = store.connection
        self._register = Register(store.connection)

    def extent(self) -> tuple[datetime, datetime] | None:
        """From the first step with any usage to the end of the last."""
        start, end = self._store.facts.get(HISTORY_START), self._store.facts.get(HISTORY_END)
        return (start, end) if start and end else None

    def tenants(self) -> list[str]:
        return list(self._register.ids())

    def active_tenants(self) -> list[str]:
        """Those that have sent anything in the last five weeks of the history."""
        extent = self.extent()
        return self._register.active_since(extent[1] - KEEP_FINE) if extent else []

    def names(self) -> dict[str, str]:
        return self._register.names()

    def write(self, history: History) -> None:
        """Merges it in. What it knows replaces what was stored; what it does not know replaces nothing."""
        history = history.resampled(max(STEP, history.step // STEP * STEP))
        with self._store.transaction():
            ids = self._register.enrol(history.tenants, False, history.end)
            names = [history.names.get(tenant) for tenant in history.tenants]
            self._register.describe(ids, names, [tenant in history.inferred for tenant in history.tenants])
            known, active = np.zeros(history.steps, bool), np.zeros(len(ids), bool)
            for metric, usage in history.usage.items():
                self._write_tiles(metric.value, ids, history, usage)
                if len(ids) and history.steps:
                    known |= ~np.isnan(np.fmax.reduce(usage.mean, axis=0))
                    active |= np.fmax.reduce(usage.mean, axis=1) > 0
            self._register.note_activity(ids[active], history.start, history.end)
            if history.signals:
                ids = self._register.enrol(list(history.signals), True, history.end)
                self._write_tiles(_SIGNALS, ids, history, Usage.of(np.stack(list(history.signals.values()))))
                self._register.note_activity(ids, history.start, history.end)
            if len(steps := np.flatnonzero(known)):
                self._extend(history.time(steps[0]), history.time(steps[-1] + 1))

    def read(
        self, start: datetime, end: datetime, step: timedelta = STEP, tenants: Sequence[str] | None = None
    ) -> History:
        """The steps from `start` to `end`, for these tenants or, in order of name, for all that have any."""
        start = floor_time(start, step)
        with self._store.transaction(writes=False):
            ids, signal_ids = self._register.ids(), self._register.ids(is_signal=True)
            if tenants is None:
                tenants = self._present(ids, start, end)
            frame = History(start, step, max(0, -((start - end) // step)), tuple(tenants), {})
            rows = np.full(self._register.last_id() + 1, -1, np.intp)  # by id: its row in the result, if it has one
            rows[[ids.get(tenant, 0) for tenant in tenants]] = np.arange(len(tenants))  # no series has the id 0
            rows[list(signal_ids.values())] = np.arange(len(signal_ids))
            canvases: dict[str, Canvas] = {}
            coarsest = timedelta(0)
            for metric, tile_rows, tile in self._pieces(frame, rows):
                if metric not in canvases:
                    canvases[metric] = Canvas(len(signal_ids if metric == _SIGNALS else tenants), frame.steps)
                piece = tile.resampled(step).between(start, frame.end)
                canvases[metric].paint(tile_rows, frame.index(piece.start), piece.usage[Resource.INGRESS])
                coarsest = max(coarsest, piece.coarsest)
            signals = canvases.pop(_SIGNALS).usage.mean if _SIGNALS in canvases else ()
            return History(
                start,
                step,
                frame.steps,
                frame.tenants,
                {_METRICS[metric]: canvas.usage for metric, canvas in canvases.items()},
                {name: row for name, row in zip(signal_ids, signals, strict=False) if not np.isnan(row).all()},
                self.names(),
                self._register.inferred(),
                coarsest,
            )

    def thin(self) -> None:
        """Age is counted from the newest data, not from the clock, so that a wrong clock deletes nothing."""
        if not (extent := self.extent()):
            return
        oldest, newest = extent
        seconds, span = STEP // SECOND, TILE_STEPS * STEP
        query = "SELECT DISTINCT slot FROM tiles WHERE step = ? AND slot < ? ORDER BY slot"
        for (slot,) in self._connection.execute(query, (seconds, (newest - KEEP_FINE - EPOCH) // span)).fetchall():
            start = EPOCH + slot * span
            with self._store.transaction():
                if start >= newest - KEEP_HOURLY - span:
                    self.write(self.read(start, start + span, HOUR))
                self._connection.execute("DELETE FROM tiles WHERE step = ? AND slot = ?", (seconds, slot))
        cutoff = floor_time(newest - KEEP_HOURLY, HOUR)
        with self._store.transaction():
            self._connection.execute(
                f"DELETE FROM tiles WHERE (slot + 1) * step * {TILE_STEPS} <= ?", (cutoff.timestamp(),)
            )
            self._register.forget_silent(newest, cutoff)
            self._store.facts.set(HISTORY_START, max(oldest, cutoff))

    def verify(self) -> None:
        """Raises DamagedDatabase unless every tile can be read."""
        last_id = self._register.last_id()
        if max([0, *self._register.ids().values(), *self._register.ids(is_signal=True).values()]) > last_id:
            raise DamagedDatabase("the count of series is wrong")
        for block, metric, *blobs in self._connection.execute(f"SELECT block, metric, {_BLOBS} FROM tiles"):
            _read_tile(block, metric, tuple(blobs), last_id)

    def _extend(self, start: datetime, end: datetime) -> None:
        oldest, newest = self.extent() or (end, start)
        if start < oldest:
            self._store.facts.set(HISTORY_START, start)
        if end > newest:
            self._store.facts.set(HISTORY_END, end)

    def _write_tiles(self, metric: str, ids: NDArray[np.intp], grid: History, usage: Usage) -> None:
        first = (grid.start - EPOCH) // grid.step
        for block in np.unique(ids // TILE_SERIES).tolist():
            rows = np.flatnonzero(ids // TILE_SERIES == block)
            for slot in range(first // TILE_STEPS, -(-(first + grid.steps) // TILE_STEPS)):
                offset = slot * TILE_STEPS - first
                piece = usage.cut(rows, slice(max(offset, 0), offset + TILE_STEPS))
                key = (grid.step // SECOND, slot, block, metric)
                self._merge_tile(key, ids[rows] % TILE_SERIES, max(-offset, 0), piece)

    def _merge_tile(self, key: tuple[int, int, int, str], places: NDArray[np.intp], first: int, piece: Usage) -> None:
        is_traffic = key[-1] in _TRAFFIC
        if is_traffic and (wrong := impossible(piece)).any():  # it is stored as unknown, or it would pass for damage
            piece = replace(piece, mean=np.where(wrong, np.nan, piece.mean), peak=np.where(wrong, np.nan, piece.peak))
        has_data = ~np.isnan(piece.mean).all(axis=1)
        if not has_data.any():
            return
        if not has_data.all():
            places, piece = places[has_data], piece.cut(np.flatnonzero(has_data), slice(None))
        query = f"SELECT {_BLOBS} FROM tiles WHERE (step, slot, block, metric) = (?, ?, ?, ?)"
        stored = self._connection.execute(query, key).fetchone()
        if stored or piece.mean.shape[1] < TILE_STEPS:
            layers = [(*unpack(stored, is_traffic), 0)] if stored else []
            layers.append((places, piece, first))
            places = np.unique(np.concatenate([members for members, _, _ in layers]))
            canvas = Canvas(len(places), TILE_STEPS)
            for members, usage, step in layers:
                canvas.paint(np.searchsorted(places, members), step, usage)
            piece = canvas.usage
        self._connection.execute("REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (*key, *pack(places, piece)))

    def _slots(self, start: datetime, end: datetime) -> Iterator[tuple[int, int, int]]:
        """Each stored step, longest first so that finer data is laid on top, with the slots that touch this time."""
        seconds = 2**62
        while seconds := self._connection.execute("SELECT max(step) FROM tiles WHERE step < ?", (seconds,)).fetchone()[
            0
        ]:
            span = TILE_STEPS * seconds * SECOND
            yield seconds, (start - EPOCH) // span, (end - SECOND - EPOCH) // span

    def _present(self, ids: dict[str, int], start: datetime, end: datetime) -> list[str]:
        query = "SELECT DISTINCT block, members FROM tiles WHERE step = ? AND slot BETWEEN ? AND ?"
        present: set[int] = set()
        for slots in self._slots(start, end):
            for block, members in self._connection.execute(query, slots):
                present.update(block * TILE_SERIES + place for place in members)
        return sorted(tenant for tenant, number in ids.items() if number in present)

    def _pieces(self, frame: History, rows: NDArray[np.intp]) -> Iterator[tuple[str, NDArray[np.intp], History]]:
        """Each tile that touches the frame: its metric, the rows that it fills, and itself as a history."""
        blocks = str(np.unique(np.flatnonzero(rows >= 0) // TILE_SERIES).tolist())
        query = (
            f"SELECT slot, block, metric, {_BLOBS} FROM tiles"
            " WHERE step = ? AND slot BETWEEN ? AND ? AND +block IN (SELECT value FROM json_each(?))"
        )
        for seconds, *slots in self._slots(frame.start, frame.end):
            step = seconds * SECOND
            for slot, block, metric, *blobs in self._connection.execute(query, (seconds, *slots, blocks)):
                ids, usage = _read_tile(block, metric, tuple(blobs), last_id=len(rows) - 1)
                tile_rows = rows[ids]
                if (wanted := tile_rows >= 0).any():
                    usage = usage if wanted.all() else usage.cut(wanted, slice(None))
                    start = EPOCH + slot * TILE_STEPS * step
                    yield metric, tile_rows[wanted], History(start, step, TILE_STEPS, (), {Resource.INGRESS: usage})


def _read_tile(block: int, metric: str, blobs: Blobs, last_id: int) -> tuple[NDArray[np.intp], Usage]:
    """The ids of its series, and their usage."""
    places, usage = unpack(blobs, metric in _TRAFFIC)
    ids = block * TILE_SERIES + places
    if (metric != _SIGNALS and metric not in _METRICS) or ((ids < 1) | (ids > last_id)).any():
        raise DamagedDatabase("a tile of history names an unknown series or metric")
    return ids, usage
