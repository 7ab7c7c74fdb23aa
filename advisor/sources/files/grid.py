"""Lays readings out as a history: parts are summed, repeats are dropped, and files of different steps are joined."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from advisor.domain.clock import EPOCH
from advisor.domain.errors import InputError
from advisor.domain.history import STEP, Floats, History, Metric, Usage
from advisor.domain.limits import MAX_HISTORY_CELLS, MAX_TENANTS
from advisor.domain.quota import DIRECTIONS
from advisor.domain.units import format_duration
from advisor.sources.files.measures import Counting, Measure
from advisor.sources.files.readings import Block, Labels, Millis, Numbering, Sheet, excerpt, place, show_time
from advisor.sources.files.steps import SECOND, offsets
from advisor.store.tiles import Canvas

log = logging.getLogger(__name__)

Cells = NDArray[np.int64]  # indexes into a flattened grid

_MILLISECOND = timedelta(milliseconds=1)
_ROUNDING = 0.01  # exports of the same readings differ this much when one keeps three digits


def lay_out(sheets: Sequence[Sheet]) -> list[History]:
    """A history for each step, finest first. Empties the sheets, to keep memory down."""
    tenants = _tenants(sheets)
    if len(tenants) > MAX_TENANTS:
        raise InputError(f"{_files(sheets)}: {len(tenants):,} tenants are more than the limit of {MAX_TENANTS:,}.")
    lone = min((sheet.step for sheet in sheets if sheet.step), default=STEP // _MILLISECOND)
    by_step = groupby(sorted(sheets, key=lambda sheet: sheet.step or lone), lambda sheet: sheet.step or lone)
    histories = [_Grid(list(alike), step).history() for step, alike in by_step]
    if not any(history.usage for history in histories):
        raise InputError(f"{_files(sheets)}: there are no values of ingress or egress.")
    every = [series for sheet in sheets for series in sheet.series]
    names = {series.tenant or "": series.name for series in every if series.name}
    inferred = frozenset(series.tenant or "" for series in every if series.inferred)
    return [replace(history, names=names, inferred=inferred) for history in histories if history.usage]


@dataclass(frozen=True, slots=True)
class _Placed:
    sheet: Sheet
    block: Block
    cells: Cells
    values: Floats
    kept: NDArray[np.bool_] | slice  # which of the block's readings these are


class _Grid:
    """For sheets of one step. Readings that are off any one grid are moved to the grid that starts at the epoch."""

    def __init__(self, sheets: Sequence[Sheet], step: int) -> None:
        self._sheets, self._step, self._tenants = sheets, step, _tenants(sheets)
        first = min(int(sheet.times.min()) for sheet in sheets)
        self._regular = not any(((sheet.times - first) % step).any() for sheet in sheets)
        self._origin = first // SECOND * SECOND if self._regular else 0
        self._offsets = {} if self._regular else {id(sheet): offsets(sheet, step) for sheet in sheets}
        if self._regular:
            self._steps = (max(int(sheet.times.max()) for sheet in sheets) - first) // step + 1
            return
        columns = (self._columns(sheet, block) for sheet in sheets for block in sheet.blocks)
        edges = [int(edge) for found in columns for edge in (found.min(), found.max())]
        self._origin, self._steps = min(edges) * step, max(edges) - min(edges) + 1

    def history(self) -> History:
        usage: dict[Metric, Usage] = {}
        for direction in DIRECTIONS:
            throttled = self._throttled(Measure(direction, throttle=True))
            if found := self._usage(Measure(direction)):
                usage[direction] = replace(found, throttled=throttled)
            elif throttled is not None and throttled.any():
                log.warning(
                    "%s: throttling is left out, for want of %s in the same step.", _files(self._sheets), direction
                )
        start = EPOCH + self._origin * _MILLISECOND
        return History(start, self._step * _MILLISECOND, self._steps, self._tenants, usage)

    def _throttled(self, measure: Measure) -> NDArray[np.bool_] | None:
        found = self._usage(measure)
        return None if found is None else found.peak > 0

    def _usage(self, measure: Measure) -> Usage | None:
        sheets = [sheet for sheet in self._sheets if sheet.measure == measure]
        if not sheets:
            return None
        parts = Numbering[tuple[str, Labels]]()
        if not any(series.part for sheet in sheets for series in sheet.series):
            parts.codes((tenant, ()) for tenant in self._tenants)
        rows = [parts.codes((series.tenant or "", series.part) for series in sheet.series) for sheet in sheets]
        _refuse_size(_files(self._sheets), max(len(parts), len(self._tenants)), self._steps, self._step * _MILLISECOND)
        usage = self._fill(sheets, [row.astype(np.int64) * self._steps for row in rows], len(parts))
        for sheet in sheets:
            sheet.blocks.clear()
        if np.isnan(np.fmax.reduce(usage.mean, None)):
            return None
        is_whole = tuple(tenant for tenant, _ in parts) == self._tenants
        return usage if is_whole else usage.map(lambda values: self._sum_parts(values, list(parts)))

    def _fill(self, sheets: Sequence[Sheet], starts: Sequence[Cells], rows: int) -> Usage:
        mean = np.full((rows, self._steps), np.nan, np.float32)
        flat, readings = mean.reshape(-1), 0
        for placed in self._place(sheets, starts):
            flat[placed.cells] = placed.values
            readings += len(placed.cells)
        if readings == mean.size - sum(np.count_nonzero(np.isnan(row)) for row in mean):
            return Usage.of(mean)
        contested = np.zeros(mean.size, bool)
        for placed in self._place(sheets, starts):
            contested[placed.cells[flat[placed.cells] != placed.values]] = True
        if not contested.any():
            return Usage.of(mean)
        rivals = [_among(placed, contested) for placed in self._place(sheets, starts)]
        return _settle(mean, rivals, self._step)

    def _place(self, sheets: Sequence[Sheet], starts: Sequence[Cells]) -> Iterator[_Placed]:
        for sheet, start in zip(sheets, starts, strict=True):
            columns = (sheet.times - self._origin) // self._step
            for block in sheet.blocks:
                cells = start.take(block.series)
                cells += columns.take(block.moments) if self._regular else self._columns(sheet, block)
                values = (block.values if sheet.scale == 1 else block.values * sheet.scale).astype(
                    np.float32, copy=False
                )
                unknown = np.isnan(values)
                kept = ~unknown if unknown.any() else slice(None)
                yield _Placed(sheet, block, cells[kept], values[kept], kept)

    def _columns(self, sheet: Sheet, block: Block) -> Cells:
        times = sheet.times[block.moments] - self._offsets[id(sheet)][block.series]
        columns: Cells = (times - self._origin + self._step // 2) // self._step
        return columns

    def _sum_parts(self, values: Floats, parts: Sequence[tuple[str, Labels]]) -> Floats:
        """A total, its parts by broker and its parts by topic are views of the same bytes. The fullest is kept."""
        views: dict[tuple[str, ...], list[int]] = {}
        for index, (tenant, labels) in enumerate(parts):
            views.setdefault((tenant, *dict(labels)), []).append(index)
        rows = {tenant: row for row, tenant in enumerate(self._tenants)}
        sums = np.full((len(rows), self._steps), np.nan, np.float32)
        for (tenant, *_), members in views.items():
            view, total = values[members], sums[rows[tenant]]
            np.fmax(total, np.nansum(view, axis=0), out=total, where=~np.isnan(view).all(axis=0))
        return sums


def _among(placed: _Placed, contested: NDArray[np.bool_]) -> _Placed:
    chosen = contested[placed.cells]
    kept = np.zeros(len(placed.block.values), bool)
    kept[placed.kept] = chosen
    return _Placed(placed.sheet, placed.block, placed.cells[chosen], placed.values[chosen], kept)


def _settle(mean: Floats, rivals: Sequence[_Placed], step: int) -> Usage:
    """Different readings within one step are averaged. Different readings of one instant are a mistake."""
    cells = np.concatenate([rival.cells for rival in rivals])
    values = np.concatenate([rival.values for rival in rivals])
    times: Millis = np.concatenate([rival.sheet.times[rival.block.moments[rival.kept]] for rival in rivals])
    sources = np.repeat(np.arange(len(rivals)), [len(rival.cells) for rival in rivals])
    order = np.lexsort((-values, times, cells))
    cells, values, times = cells[order], values[order], times[order]
    if step > SECOND:  # Grafana cuts finer times to whole seconds
        repeats = np.flatnonzero((np.diff(cells) == 0) & (np.diff(times) == 0)) + 1
        for repeat in repeats[values[repeats] < values[repeats - 1] * (1 - _ROUNDING)]:
            _refuse_conflict(rivals, sources, sorted(order[repeat - 1 : repeat + 1]))
        cells, values = np.delete(cells, repeats), np.delete(values, repeats)
    settled, edges, counts = np.unique(cells, return_index=True, return_counts=True)
    mean.flat[settled] = np.add.reduceat(values, edges, dtype=np.float64) / counts
    if counts.max() == 1:
        return Usage.of(mean)
    peak = mean.copy()
    peak.flat[settled] = np.maximum.reduceat(values, edges)
    return Usage(mean, peak)


def _refuse_conflict(rivals: Sequence[_Placed], sources: Cells, pair: Sequence[int]) -> None:
    found = []
    for index in pair:
        rival = rivals[sources[index]]
        reading = np.arange(len(rival.block.values))[rival.kept][index - np.searchsorted(sources, sources[index])]
        found.append((rival.sheet, rival.block, int(reading)))
    (sheet, block, reading), (other, _, _) = found
    if sheet is not other and sheet.counting is other.counting is Counting.TOTAL:
        return  # an export's last interval is partial, and the next export has the whole of it
    tenant = excerpt(sheet.series[block.series[reading]].tenant)
    what = f"{sheet.measure.direction}{' throttling' * sheet.measure.throttle}"
    raise InputError(
        f"{tenant} has two values of {what} at {show_time(sheet.times[block.moments[reading]])}: "
        + " and ".join(f"{b.values[row]:g} ({place(s.path, b.line(row))})" for s, b, row in found)
        + ". Remove one or, if they are of different brokers or directions, say so in a column or label."
    )


def join(histories: Sequence[History]) -> History:
    """On the finest step that is of use. Where they overlap, the finer history, which comes first, is kept."""
    if len(histories) == 1:
        return histories[0]
    step = max(histories[0].step, min(STEP, histories[-1].step))
    span = max(history.end for history in histories) - min(history.start for history in histories)
    tenants = tuple(sorted({tenant for history in histories for tenant in history.tenants}))
    rows = {tenant: row for row, tenant in enumerate(tenants)}
    _refuse_size("The files together", len(tenants), span // step, step)
    histories = [history.resampled(step) for history in histories]
    start = min(history.start for history in histories)
    steps = (max(history.end for history in histories) - start) // step
    usage: dict[Metric, Usage] = {}
    for direction in DIRECTIONS:
        if layers := [history for history in reversed(histories) if direction in history.usage]:
            canvas = Canvas(len(tenants), steps)
            for layer in layers:
                own_rows = np.array([rows[tenant] for tenant in layer.tenants], np.intp)
                canvas.paint(own_rows, (layer.start - start) // step, layer.usage[direction])
            usage[direction] = canvas.usage
    coarsest = max(history.coarsest for history in histories)
    return replace(histories[0], start=start, steps=steps, tenants=tenants, usage=usage, coarsest=coarsest)


def _refuse_size(files: str, rows: int, steps: int, step: timedelta) -> None:
    if rows * steps > MAX_HISTORY_CELLS:
        raise InputError(
            f"{files}: {rows:,} series with {steps:,} steps of {format_duration(step)} "
            f"are more than the limit of {MAX_HISTORY_CELLS:,} values. Export a shorter time or a longer step."
        )


def _tenants(sheets: Sequence[Sheet]) -> tuple[str, ...]:
    return tuple(sorted({series.tenant or "" for sheet in sheets for series in sheet.series}))


def _files(sheets: Sequence[Sheet]) -> str:
    return ", ".join(dict.fromkeys(str(sheet.path) for sheet in sheets))
