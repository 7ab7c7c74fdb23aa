"""Settles what a file left open, from the options or with a message that names the one to give."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from advisor.domain.limits import MAX_NAME_LENGTH
from advisor.domain.reading import FileHints
from advisor.sources.files.labels import stand_in
from advisor.sources.files.measures import Counting, Measure, Unit, hinted_unit
from advisor.sources.files.readings import Block, Millis, Mistake, Readings, Series, Sheet, excerpt, show_time
from advisor.sources.files.steps import infer_step

log = logging.getLogger(__name__)

_MOST_BYTES = 1e30  # sums of such values still fit in 32-bit floats
_EVERYONE = "all"  # the tenant of a file that tells none apart
_WHOLE = 0.9  # a last interval with less than this share of the one before it may have been cut short
_DAY = 86_400_000


def make_sheets(path: Path, columns: Iterable[Readings], hints: FileHints) -> list[Sheet]:
    sheets = []
    steps: dict[int, int | None] = {}  # the columns of a table share their rows
    for readings in columns:
        _refuse_strays(readings)
        for block in readings.blocks:
            _refuse_impossible(block, readings)
        for sheet in _split(path, readings, hints):
            if sheet.step is None:
                rows = id(sheet.blocks[0].moments)
                sheet.step = steps[rows] = steps.get(rows) or infer_step(sheet)
            sheets.append(sheet)
    return [_as_rates(sheet) for sheet in sheets]


def _refuse_strays(readings: Readings) -> None:
    times = np.sort(readings.times)
    gaps = np.diff(times, prepend=times[0])
    after = int(gaps.argmax())
    fewest = min(after, len(times) - after)
    if gaps[after] > (300 if fewest <= max(1, len(times) // 100) else 1000) * _DAY:
        stray = times[after - 1 if after == fewest else after]
        is_stray = readings.times == stray
        lines = (block.line(row) for block in readings.blocks for row in np.flatnonzero(is_stray[block.moments]))
        what = f"{show_time(stray)} is {gaps[after] // _DAY:,} days from the other times; correct or remove it"
        raise Mistake(what, next(lines, None))


def _refuse_impossible(block: Block, readings: Readings) -> None:
    if (impossible := (block.values < 0) | (block.values > _MOST_BYTES)).any():
        row = int(impossible.argmax())
        series = readings.series[block.series[row]]
        what = f"{excerpt(series.tenant or stand_in(series) or _EVERYONE)} has {block.values[row]:g}"
        when = show_time(readings.times[block.moments[row]])
        raise Mistake(
            f"{what} at {when}, but usage is never negative or infinite; correct or remove it", block.line(row)
        )


def _split(path: Path, readings: Readings, hints: FileHints) -> Iterator[Sheet]:
    """One sheet for each kind of series. Most files hold one kind."""
    kinds: dict[tuple[Measure | None, Unit | None, int | None], list[int]] = {}
    named = _named(readings.series)
    for code, series in enumerate(named):
        if series.tenant is not None:
            kinds.setdefault((series.measure, series.unit, series.step), []).append(code)
    if any(series.tenant is None for series in named):
        log.warning("%s: series that name no tenant are left out, since they may be totals of the others.", path)
    for (said, said_unit, step), codes in kinds.items():
        measure = readings.measure or said or (Measure(hints.direction) if hints.direction else None)
        unit = Unit(1.0) if measure and measure.throttle else _unit(path, readings, said_unit, hints)
        if measure is None or unit is None:
            raise Mistake(_what_is_open(measure, unit))
        times, blocks = readings.times, readings.blocks
        if len(codes) < len(named):
            times, blocks = _only(readings, codes)
        yield Sheet(path, measure, unit.scale, unit.counting, [named[code] for code in codes], times, blocks, step)


def _named(given: Sequence[Series]) -> Sequence[Series]:
    names = {series.tenant for series in given if series.tenant}
    if not names:
        rest = None if any(map(stand_in, given)) else _EVERYONE
        return _named([replace(series, tenant=stand_in(series) or rest, inferred=True) for series in given])
    if len(longest := max(names, key=len)) > MAX_NAME_LENGTH:
        raise Mistake(f"the name {excerpt(longest)} is longer than {MAX_NAME_LENGTH:,} characters")
    # An accent may be one character or two. Where both spellings occur, they are one tenant.
    twins = {name: usual for name in names if (usual := unicodedata.normalize("NFC", name)) != name and usual in names}
    return [replace(series, tenant=twins[series.tenant]) if series.tenant in twins else series for series in given]


def _unit(path: Path, readings: Readings, said: Unit | None, hints: FileHints) -> Unit | None:
    hinted, stated = hinted_unit(hints), readings.unit or said
    if stated and hinted and stated != hinted:
        plain = " Under a bare ingress or egress that is B/s; title the column like `ingress (MB/s)` for another."
        log.warning("%s has a unit of its own, so --unit does not apply to it.%s", path, plain * bool(readings.measure))
    unit = stated or hinted or readings.usual_unit
    return Unit(1.0, unit.counting) if unit and readings.in_bytes else unit


def _what_is_open(measure: Measure | None, unit: Unit | None) -> str:
    options = {} if measure else {"direction": "--direction ingress or egress"}
    if not unit:
        options["unit"] = "--unit, such as B/s, Mbit/s, B/step for totals in each step, or counter"
    return f"the file does not say its {' or '.join(options)}; give {', and '.join(options.values())}"


def _only(readings: Readings, codes: Sequence[int]) -> tuple[Millis, list[Block]]:
    renumbered = np.full(len(readings.series), -1, np.int32)
    renumbered[codes] = np.arange(len(codes))
    blocks = [block.where(renumbered[block.series] >= 0) for block in readings.blocks]
    used = np.zeros(len(readings.times), bool)
    for block in blocks:
        used[block.moments] = True
    moments = (used.cumsum() - 1).astype(np.min_scalar_type(len(used)))
    kept = [Block(renumbered[b.series], moments[b.moments], b.values) for b in blocks if len(b.values)]
    return readings.times[used], kept


def _as_rates(sheet: Sheet) -> Sheet:
    if sheet.counting is Counting.RATE:
        return sheet
    if sheet.step is None:
        raise Mistake("totals at a single time give no rate; export a longer stretch")
    if sheet.counting is Counting.TOTAL:
        return replace(_without_partial_end(sheet), scale=sheet.scale * 1000 / sheet.step)
    return _differenced(sheet, sheet.step)


def _without_partial_end(sheet: Sheet) -> Sheet:
    """An export that ends within an interval has only part of its total, and nothing but the size shows that."""
    if len(times := np.unique(sheet.times)) < 2:
        return sheet
    totals = sum(np.bincount(b.moments, np.nan_to_num(b.values), len(sheet.times)) for b in sheet.blocks)
    before, last = (np.sum(totals, where=sheet.times == time) for time in times[-2:])
    if last >= _WHOLE * before:
        return sheet
    log.warning("%s: the last interval, at %s, is left out, since it may be partial.", sheet.path, show_time(times[-1]))
    is_last = sheet.times == times[-1]
    blocks = [replace(block, values=np.where(is_last[block.moments], np.nan, block.values)) for block in sheet.blocks]
    return replace(sheet, times=np.minimum(sheet.times, times[-2]), blocks=blocks)


def _differenced(sheet: Sheet, step: int) -> Sheet:
    series = np.concatenate([block.series for block in sheet.blocks])
    times = np.concatenate([sheet.times[block.moments] for block in sheet.blocks])
    order = np.lexsort((times, series))
    series, times, counts = series[order], times[order], np.concatenate([b.values for b in sheet.blocks])[order]
    passed, sent = np.diff(times), np.diff(counts)
    pairs = np.flatnonzero((series[1:] == series[:-1]) & (passed > 0))
    if not len(pairs):
        raise Mistake("a counter needs two readings to give a rate; export a longer stretch")
    known = (sent[pairs] >= 0) & (passed[pairs] < 1.5 * step)  # not across a restart or a gap
    starts, moments = np.unique(times[pairs], return_inverse=True)
    rates = np.where(known, sent[pairs] * 1000 / passed[pairs], np.nan)
    return replace(sheet, times=starts, blocks=[Block(series[pairs], moments, rates)], counting=Counting.RATE)
