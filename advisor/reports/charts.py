"""One tenant's usage, forecast and proposed quota: as numbers for any chart, and as a picture for Slack."""

import io
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from itertools import pairwise
from math import floor, log10
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from advisor.domain.clock import DAY, HOUR, WEEK
from advisor.domain.history import Floats, History
from advisor.domain.plan import Band
from advisor.domain.quota import DIRECTIONS, Resource
from advisor.domain.target import Target
from advisor.domain.units import format_rate
from advisor.reports.phrases import clipped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Seconds = NDArray[np.floating]  # since 1970

LEAST_SCALE = 10.0  # bytes per second, for a chart of nothing

# Times the traffic. Anything further off would flatten it, and is left off the scale.
_FURTHEST_QUOTA = 6
_FURTHEST_BAND = 1.5
_LONGEST_TITLE = 30
_USAGE, _FORECAST, _QUOTA, _INK, _GRID = "#3b6fd4", "#8b6fd9", "#0c8a63", "#4a5365", "#e6e9ef"
_DRAWING = threading.Lock()  # matplotlib's caches are shared between figures

# A name in a script that the bundled font lacks is drawn as boxes. The message beside the picture spells it.
warnings.filterwarnings("ignore", "Glyph .* missing from")


@dataclass(frozen=True, eq=False)
class Course:
    """One tenant in one direction, from the recent past into the forecast."""

    direction: Resource
    times: Seconds  # the middle of each step
    peaks: Floats
    ahead: Seconds  # empty with no forecast
    p50: Floats
    p99: Floats
    quota_times: Seconds  # the corners of the quota's line; empty with no quota proposed
    quota: Floats
    start: datetime
    now: datetime
    end: datetime

    @property
    def highest(self) -> float:
        """The top of its chart."""
        likely = float(np.fmax.reduce(np.concatenate([self.peaks, self.p50]), initial=0))
        traffic = float(np.clip(np.fmax.reduce(self.p99, initial=0), likely, _FURTHEST_BAND * likely))
        near = self.quota[self.quota <= _FURTHEST_QUOTA * traffic] if traffic else self.quota
        return max(1.08 * traffic, 1.08 * float(near.max(initial=0)), LEAST_SCALE)


def courses(
    history: History, target: Target, zone: tzinfo, bands: Mapping[Resource, Band], ahead: timedelta
) -> list[Course]:
    """For each direction in which the target's tenant has traffic, or else for one that was measured."""
    if target.tenant not in history.rows:
        return []
    own = history.only([target.tenant]).resampled(max(HOUR, history.step))
    measured = [d for d in DIRECTIONS if d in own.usage and not np.isnan(own.usage[d].peak).all()]
    active = [d for d in measured if (own.usage[d].peak > 0).any()]
    return [_course(own, d, target, zone, bands.get(d), ahead) for d in active or measured[:1]]


def rate_ticks(highest: float, most: int = 4) -> list[float]:
    """Round rates from zero up to `highest`, with at most `most` gaps between them."""
    rough = highest / (most + 0.99)
    size = 10.0 ** floor(log10(rough))
    step = next(size * factor for factor in (1, 2, 2.5, 5, 10) if size * factor >= rough)
    return [index * step for index in range(int(highest / step) + 1)]


def time_ticks(start: datetime, end: datetime, zone: tzinfo, most: int) -> dict[float, str]:
    """Labels by time, at round hours or midnights of the wall clock."""
    hours = next((h for h in (1, 2, 3, 4, 6, 12, 24, 48, 72, 96, 168) if (end - start) / (h * HOUR) <= most), 336)
    first = datetime.combine(start.astimezone(zone).date(), time(), zone) + (DAY if hours >= 24 else timedelta(0))
    moments = (first + index * hours * HOUR for index in range(int((end - first) / (hours * HOUR)) + 1))
    return {
        moment.timestamp(): f"{moment:%H:%M}" if hours < 24 and moment.hour else f"{moment.day} {moment:%b}"
        for moment in moments
        if start <= moment <= end
    }


def tenant_png(history: History, tenant: str, target: Target, zone: tzinfo, bands: Mapping[Resource, Band]) -> bytes:
    """The last week and the next three days, in type large enough for a phone."""
    from matplotlib.figure import Figure  # slow to import, and the page does without
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    shown = courses(history.between(history.end - WEEK, history.end), target, zone, bands, 3 * DAY)
    title = clipped(history.names.get(tenant, tenant), _LONGEST_TITLE)
    picture = io.BytesIO()
    with _DRAWING:
        margins = ConstrainedLayoutEngine(w_pad=0.14, h_pad=0.1)
        figure = Figure(figsize=(6, 1.5 + 2.1 * max(len(shown), 1)), dpi=160, layout=margins)
        figure.suptitle(title, x=0.02, ha="left", fontsize=16, fontweight="bold", parse_math=False)
        for index, course in enumerate(shown, 1):
            _draw(figure.add_subplot(len(shown), 1, index), course, zone)
        if shown:
            key = {line.get_label(): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
            figure.legend(handles=list(key.values()), loc="outside lower center", ncols=3, frameon=False, fontsize=11)
        else:
            figure.text(0.5, 0.5, "No traffic was measured.", ha="center", color=_INK, fontsize=14)
        figure.savefig(picture, format="png")
    return picture.getvalue()


def _course(
    own: History, direction: Resource, target: Target, zone: tzinfo, band: Band | None, ahead: timedelta
) -> Course:
    band = band or Band(own.end, (), ())
    past = max((own.end - band.start) // HOUR, 0)  # the plan may be older than the history
    hours = slice(past, min(len(band.p50), past + ahead // HOUR))
    end = max(own.end, band.start + hours.stop * HOUR)
    corners = np.array(_quota_corners(target, direction, own.start, end, zone)).reshape(-1, 2)
    return Course(
        direction,
        times=own.epochs + own.step.total_seconds() / 2,
        peaks=own.usage[direction].peak[0],
        ahead=band.start.timestamp() + 3600 * (np.arange(hours.start, hours.stop, dtype=np.float64) + 0.5),
        p50=np.array(band.p50[hours], np.float32),
        p99=np.array(band.p99[hours], np.float32),
        quota_times=corners[:, 0],
        quota=corners[:, 1].astype(np.float32),
        start=own.start,
        now=own.end,
        end=end,
    )


def _quota_corners(
    target: Target, direction: Resource, start: datetime, end: datetime, zone: tzinfo
) -> list[tuple[float, float]]:
    if direction in target.keep or target.quota[direction] is None:
        return []
    changes = {edge for window in target.windows for span in window.span.occurrences(start, end, zone) for edge in span}
    edges = [start, *sorted(edge for edge in changes if start < edge < end), end]
    return [
        (edge.timestamp(), target.at(opens, zone).limit(direction))
        for opens, closes in pairwise(edges)
        for edge in (opens, closes)
    ]


def _draw(axes: "Axes", course: Course, zone: tzinfo) -> None:
    axes.fill_between(course.times, course.peaks, color=_USAGE, alpha=0.18, linewidth=0)
    axes.plot(course.times, course.peaks, color=_USAGE, linewidth=1.5, label="Hourly peak")
    if len(course.ahead):
        axes.fill_between(course.ahead, course.p50, course.p99, color=_FORECAST, alpha=0.25, linewidth=0)
        axes.plot(course.ahead, course.p50, color=_FORECAST, linewidth=1.5, label="Forecast")
        axes.axvline(course.now.timestamp(), color=_INK, linewidth=0.8, linestyle=":")
    heading = course.direction.capitalize()
    if len(course.quota):
        axes.plot(course.quota_times, course.quota, color=_QUOTA, linewidth=2, label="Proposed quota")
        rates = dict.fromkeys(format_rate(float(rate)) for rate in (course.quota.min(), course.quota.max()))
        heading += f": quota {' to '.join(rates)}"
    axes.set_title(heading, loc="left", fontsize=13, color=_INK)
    rates_at, days = rate_ticks(course.highest, 3), time_ticks(course.start, course.end, zone, 5)
    axes.set_yticks(rates_at, [format_rate(rate) if rate else "0" for rate in rates_at])
    axes.set_xticks(list(days), list(days.values()))
    axes.set(xlim=(course.start.timestamp(), course.end.timestamp()), ylim=(0, course.highest), axisbelow=True)
    axes.grid(axis="y", color=_GRID)
    axes.tick_params(length=0, pad=5, labelsize=12, colors=_INK)
    axes.spines[:].set_visible(False)
