"""A forecast as a picture: the recent past, the bands ahead and, for a named tenant, its trend and seasons."""

import calendar
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from advisor.advice.outlook import P50, P95, P99, zone_of
from advisor.domain.clock import HOUR
from advisor.domain.errors import InputError
from advisor.domain.units import format_rate
from advisor.planning.forecasts import Prospect
from advisor.reports.charts import LEAST_SCALE, rate_ticks, time_ticks
from advisor.reports.forecast_chart import chart_top
from advisor.reports.phrases import clipped
from models.decomposition import Decomposition
from models.forecast.quantiles import WEEK

LARGEST = 4  # panels, where no tenant is named
MOST_PANELS = 20
PAST, AHEAD, TREND, GRID = "#3b6fd4", "#8b6fd9", "#4a5365", "#e6e9ef"


def draw_forecast(prospects: Sequence[Prospect], path: Path) -> None:
    panels = [(made, row) for made in prospects for row in made.patterns]
    if len(panels) > MOST_PANELS:
        raise InputError(f"One picture holds {MOST_PANELS} charts, and these tenants need {len(panels)}. Name fewer.")
    if not panels:
        everyone = [(made, row) for made in prospects for row in made.rows]
        panels = sorted(everyone, key=lambda panel: -panel[0].outlook.quantiles[panel[1], :, P95].max())[:LARGEST]
    figure = Figure(figsize=(12, 0.5 + 2.8 * len(panels)), dpi=130, layout="constrained")
    grid = figure.add_gridspec(len(panels), 3, width_ratios=(4, 1, 1))
    for index, (made, row) in enumerate(panels):
        parts = made.patterns[row].parts if made.patterns else None
        _draw_course(figure.add_subplot(grid[index, 0 if parts else slice(None)]), made, row, parts)
        if parts:
            _draw_seasons(figure.add_subplot(grid[index, 1]), figure.add_subplot(grid[index, 2]), parts)
    for axes in figure.axes:
        axes.grid(axis="y", color=GRID)
        axes.set_axisbelow(True)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    try:
        figure.savefig(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _draw_course(axes: Axes, made: Prospect, row: int, parts: Decomposition | None) -> None:
    past, ahead, now = made.peaks.values[row, -2 * WEEK :], made.outlook.quantiles[row], made.outlook.start
    before, after = np.split(now.timestamp() + 3600 * (np.arange(-len(past), len(ahead)) + 0.5), [len(past)])
    axes.plot(before, past, color=PAST, linewidth=1.1, label="Hourly peak demand")
    if parts:
        axes.plot(before, parts.trend[-len(past) :], color=TREND, linewidth=1, linestyle="--", label="Trend")
    axes.plot(after, ahead[:, P50], color=AHEAD, linewidth=1.3, label="p50")
    for low, high, alpha, label in ((P50, P95, 0.4, "Up to p95"), (P95, P99, 0.15, "Up to p99")):
        axes.fill_between(after, ahead[:, low], ahead[:, high], color=AHEAD, alpha=alpha, linewidth=0, label=label)
    note = " (too little history)" if made.outlook.thin[row] else ""
    axes.set_title(f"{clipped(made.peaks.label(row), 50)}, {made.peaks.direction}{note}", loc="left", parse_math=False)
    top = 1.05 * chart_top(past, ahead)
    rates = rate_ticks(top)
    days = time_ticks(now - len(past) * HOUR, now + len(ahead) * HOUR, zone_of(made.peaks.policy), 8)
    axes.set_yticks(rates, [format_rate(rate) for rate in rates])
    axes.set_xticks(list(days), list(days.values()))
    axes.set(xlim=(before[0], after[-1]), ylim=(0, top))


def _draw_seasons(day: Axes, week: Axes, parts: Decomposition) -> None:
    swing = max(float(np.abs(parts.daily).max()), float(np.abs(parts.weekly).max()), LEAST_SCALE)
    step = rate_ticks(swing, 1)[-1]
    for axes, title, season in ((day, "Added by the hour", parts.daily), (week, "Added by the day", parts.weekly)):
        axes.bar(np.arange(len(season)), season, color=PAST)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_ylim(-1.1 * swing, 1.1 * swing)
    day.set_yticks([-step, 0, step], [f"-{format_rate(step)}", "0", f"+{format_rate(step)}"])
    week.set_yticks([-step, 0, step], [])
    day.set_xticks(range(0, 24, 6))
    week.set_xticks(range(7), [name[0] for name in calendar.day_abbr])
