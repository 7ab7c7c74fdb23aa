"""A forecast drawn in characters."""

from shutil import get_terminal_size

import numpy as np

from advisor.advice.outlook import P50, P95, P99, zone_of
from advisor.domain.clock import HOUR
from advisor.domain.history import Floats
from advisor.domain.units import format_rate
from advisor.planning.forecasts import Prospect
from advisor.reports.charts import LEAST_SCALE, time_ticks
from models.forecast.quantiles import WEEK

LEGEND = "█ past demand   │ now   ▓ up to p50   ▒ up to p95   ░ up to p99"
HEIGHT = 10
MARGIN = 12  # for the rates
EIGHTHS = " ▁▂▃▄▅▆▇█"


def sparkline(hours: Floats) -> str:
    columns = _columns(hours, -(-len(hours) // 21))
    return "".join(EIGHTHS[1 + round(7 * part)] for part in (columns / (columns.max() or 1)).tolist())


def chart(made: Prospect, row: int) -> list[str]:
    """As much of the past as of the future, up to a week. Each column shows the highest of its hours."""
    ahead = made.outlook.quantiles[row]
    behind = made.peaks.values[row, -min(len(ahead), WEEK) :]
    room = max(get_terminal_size().columns, 40) - MARGIN - 2
    span = next(hours for hours in (1, 2, 3, 4, 6, 8, 12, 24, 48) if (len(behind) + len(ahead)) / hours <= room)
    past = _columns(behind[::-1], span)[::-1]
    bands = {mark: _columns(ahead[:, level], span) for mark, level in (("▓", P50), ("▒", P95), ("░", P99))}
    top = chart_top(past, ahead)

    lines = []
    for line in range(HEIGHT, 0, -1):
        eighths = np.clip(np.nan_to_num(past / top * HEIGHT - line + 1) * 8, 0, 8).round().astype(int)
        future = np.select([band / top * HEIGHT >= line - 0.5 for band in bands.values()], list(bands), " ")
        rate = format_rate(top * line / HEIGHT) if line % 5 == 0 else ""
        lines.append(f"{rate:>{MARGIN - 2}} ┤{''.join(EIGHTHS[part] for part in eighths)}│{''.join(future)}".rstrip())
    return [*lines, *_time_axis(made, len(past), len(bands["▓"]), span)]


def chart_top(past: Floats, ahead: Floats) -> float:
    """A spike in the past is cut off, or it would flatten the forecast."""
    highest = float(ahead.max())
    return max(min(float(np.fmax.reduce(past, initial=0)), 2 * highest or np.inf), highest, LEAST_SCALE)


def _time_axis(made: Prospect, behind: int, ahead: int, span: int) -> list[str]:
    now, width = made.outlook.start, behind + 1 + ahead
    start, end = now - behind * span * HOUR, now + ahead * span * HOUR
    rule, labels = ["─"] * width, ""
    for seconds, label in time_ticks(start, end, zone_of(made.peaks.policy), max(width // 8, 1)).items():
        column = int((seconds - start.timestamp()) / 3600 / span) + (seconds >= now.timestamp())
        if len(labels) <= column <= width - len(label):
            rule[column], labels = "┬", f"{labels:<{column}}{label} "
    return [f"{0:>{MARGIN - 2}} └{''.join(rule)}", (" " * MARGIN + labels).rstrip()]


def _columns(hours: Floats, span: int) -> Floats:
    highest: Floats = np.fmax.reduceat(hours, np.arange(0, len(hours), span))
    return highest
