"""Who uses what, as a table, as JSON or as a history file of the plain form."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, timedelta, tzinfo

import numpy as np

from advisor.domain.history import Flags, Floats, History, unattributed
from advisor.domain.quota import DIRECTIONS, RESOURCES, Resource
from advisor.domain.units import count, format_duration
from advisor.reports.terminal import print_json, print_table, say


@dataclass(frozen=True, slots=True)
class Summary:
    principal: str | None  # None: traffic that belongs to no known tenant
    name: str | None
    direction: Resource
    mean: float
    peak: float
    throttled_seconds: float | None  # None: the source cannot tell
    known: float  # the share of steps


def print_usage(history: History, form: str, zone: tzinfo) -> None:
    if form == "csv":
        sys.stdout.buffer.writelines(text.encode() for text in plain_form(history))
        return
    rows = sorted(_summaries(history), key=lambda row: (RESOURCES.index(row.direction), -row.mean))
    if form == "json":
        step = history.step.total_seconds()
        print_json({"start": history.start, "end": history.end, "step_seconds": step, "usage": rows})
        return
    say(f"Usage of {extent(history, zone)}.")
    say()
    print_table(("Tenant", "Direction", ">Mean", ">Peak", ">Throttled", ">Known"), map(_cells, rows))


def extent(history: History, zone: tzinfo = UTC) -> str:
    start, end = history.start.astimezone(zone), history.end.astimezone(zone)
    return (
        f"{count(len(history.tenants), 'tenant')} from {start:%Y-%m-%d %H:%M} to "
        f"{end:%Y-%m-%d %H:%M} {zone}, in steps of {format_duration(history.step)}"
    )


def csv_cell(name: str) -> str:
    """An apostrophe keeps a spreadsheet from running the name as a formula. Reading a history file takes it off."""
    if re.match(r"'*[=+\-@\s]", name):
        name = f"'{name}"
    return '"{}"'.format(name.replace('"', '""')) if re.search(r'[",;\t\r\n]', name) else name


def _summaries(history: History) -> Iterator[Summary]:
    def summary(
        tenant: str | None, resource: Resource, mean: Floats, peak: Floats, throttled: Flags | None
    ) -> Iterator[Summary]:
        if len(known := mean[~np.isnan(mean)]):
            seconds = None if throttled is None else int(throttled.sum()) * history.step.total_seconds()
            average, highest = float(known.mean(dtype=np.float64)), float(np.fmax.reduce(peak))
            name = history.names.get(tenant or "")
            yield Summary(tenant, name, resource, average, highest, seconds, len(known) / history.steps)

    for resource in RESOURCES:
        if usage := history.usage.get(resource):
            for row, tenant in enumerate(history.tenants):
                throttled = None if usage.throttled is None else usage.throttled[row]
                yield from summary(tenant, resource, usage.mean[row], usage.peak[row], throttled)
        if (rest := history.signals.get(unattributed(resource))) is not None:
            yield from summary(None, resource, rest, rest, None)


def _cells(row: Summary) -> list[str]:
    tenant = f"{row.name} ({row.principal})" if row.name else row.principal or "(unattributed)"
    seconds = row.throttled_seconds
    throttled = format_duration(timedelta(seconds=seconds)) if seconds else "unknown" if seconds is None else "never"
    show = row.direction.show
    return [tenant, row.direction, show(row.mean), show(row.peak), throttled, f"{row.known:.0%}"]


def plain_form(history: History) -> Iterator[str]:
    """Steps of which nothing is known get no row. Only whether a step was throttled is kept, so that is 1 or 0."""
    usage = {direction: history.usage[direction] for direction in DIRECTIONS if direction in history.usage}
    flags = {f"{d}_throttle_ms": found.throttled for d, found in usage.items() if found.throttled is not None}
    yield ",".join(("timestamp", "principal", *usage, *flags)) + "\n"
    times = np.datetime_as_string(history.epochs.astype("datetime64[s]"), timezone="UTC")
    for row, tenant in enumerate(history.tenants if usage else ()):
        steps = np.flatnonzero(~np.isnan([found.mean[row] for found in usage.values()]).all(axis=0))
        columns = [times[steps].tolist(), [csv_cell(tenant)] * len(steps)]
        columns += [list(map(_number, found.mean[row, steps])) for found in usage.values()]
        columns += [np.where(flag[row, steps], "1", "0").tolist() for flag in flags.values()]
        yield "".join(",".join(cells) + "\n" for cells in zip(*columns, strict=True))


def _number(value: np.float32) -> str:
    return np.format_float_positional(value, trim="-").replace("nan", "")
