"""The whole cluster: usage against capacity, the hours of the week, and its worst hours replayed under the plan."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

import numpy as np

from advisor.advice.profiles import wall_minutes
from advisor.advice.wording import date, some_of
from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK
from advisor.domain.history import History
from advisor.domain.plan import Episode, Plan
from advisor.domain.quota import DIRECTIONS, Resource
from advisor.domain.units import format_duration, format_rate
from advisor.domain.window import DAYS
from advisor.planning.whatif import WhatIf
from advisor.reports.page.plots import Plot, Values
from advisor.reports.page.story import Figure
from advisor.reports.phrases import format_hours, label

NEARLY_FULL = 0.95  # of capacity
SHADES = 8

_MOST_POINTS = 700
_SERVICE_COLOURS = ("service-1", "service-2", "service-3", "service-4", "service-5")
_OFFENDER_COLOURS = ("offender-1", "offender-2", "offender-3")
_FURTHEST_CAPACITY = 5  # times the peak: a capacity further off would flatten the traffic


@dataclass(frozen=True, slots=True)
class HeatMap:
    direction: Resource
    days: dict[str, list[tuple[str, str]]]  # the style and the tip of each hour
    lowest: str
    highest: str
    is_ever_full: bool


@dataclass(frozen=True, slots=True)
class Rerun:
    plot: Plot
    figures: list[Figure]  # over the whole history


def totals(history: History) -> dict[Resource, Values]:
    """For each direction that was measured."""
    return {d: total for d in DIRECTIONS if not np.isnan(total := history.total(d)).all()}


def layers(plan: Plan) -> dict[str, str]:
    """The tenants that the stacked charts name, from the bottom up, with their colours. Offenders go on top."""
    named = (finding.principal for finding in plan.findings if finding.principal and finding.victims)
    caught = (tenant for episode in plan.episodes for tenant in episode.offenders)
    offenders = dict(zip(dict.fromkeys([*named, *caught]), _OFFENDER_COLOURS, strict=False))
    sizes = {t: (a.mean.ingress or 0) + (a.mean.egress or 0) for t, a in plan.advice.items() if t not in offenders}
    largest = sorted((tenant for tenant in sizes if sizes[tenant]), key=lambda tenant: -sizes[tenant])
    return dict(zip(largest, _SERVICE_COLOURS, strict=False)) | offenders


def stacks(history: History, plan: Plan, colours: dict[str, str], zone: tzinfo) -> dict[str, list[Plot]]:
    """By the name of the stretch of time, a plot for each direction."""
    whole = history.end - history.start
    views = [history.between(history.end - 2 * WEEK, history.end), history] if whole > 15 * DAY else [history]
    return {
        format_duration(view.end - view.start): [
            _stack(view, direction, total, plan, colours, zone) for direction, total in totals(view).items()
        ]
        for view in views
    }


def _stack(
    history: History, direction: Resource, total: Values, plan: Plan, colours: dict[str, str], zone: tzinfo
) -> Plot:
    """Each point is the busiest step of its stretch, so that the layers add up and no peak is averaged away."""
    stride = -(-history.steps // _MOST_POINTS)
    padded = np.pad(np.nan_to_num(total, nan=-1), (0, -len(total) % stride), constant_values=-2)
    steps = padded.reshape(-1, stride).argmax(axis=1) + np.arange(0, len(padded), stride)
    times, top = _middles(history)[steps], total[steps]
    times[[0, -1]] = history.start.timestamp(), history.end.timestamp()
    plot = _against_capacity(direction, history.start, history.end, float(np.nanmax(top)), plan, zone)
    for tenant in reversed(colours) if direction in history.usage else ():  # each layer is painted over the last
        plot.area(colours[tenant], times, top, tip=label(plan, tenant))
        top = np.maximum(top - np.nan_to_num(history.usage[direction].mean[history.rows[tenant], steps]), 0)
    plot.area("rest", times, top, tip="Everyone else")
    for episode in plan.episodes:
        if episode.direction is direction:
            plot.span(episode.start, episode.end, _describe(episode, plan, zone))
    return plot


def _against_capacity(
    direction: Resource, start: datetime, end: datetime, peak: float, plan: Plan, zone: tzinfo
) -> Plot:
    capacity, title = plan.capacity.get(direction), direction.capitalize()
    if capacity is None:
        return Plot(f"{title} (capacity unknown)", start, end, zone, 1.08 * peak)
    stated = f"{'Capacity' if capacity.low == capacity.high else 'Capacity about'} {format_rate(capacity.rate)}"
    if capacity.rate > _FURTHEST_CAPACITY * peak:
        return Plot(f"{title} ({stated[0].lower()}{stated[1:]}, far above)", start, end, zone, 1.08 * peak)
    plot = Plot(title, start, end, zone, max(1.08 * peak, 1.12 * capacity.rate))
    plot.level(capacity.rate, stated)
    return plot


def _describe(episode: Episode, plan: Plan, zone: tzinfo) -> str:
    when = f"{date(episode.start, zone)} at {episode.start.astimezone(zone):%H:%M}"
    cause = some_of([label(plan, tenant) for tenant in episode.offenders]) or "ordinary traffic"
    return f"{when}: full for {format_duration(episode.end - episode.start)}, from {cause}"


def _middles(history: History) -> Values:
    return history.epochs + history.step.total_seconds() / 2


def heat_maps(history: History, plan: Plan, zone: tzinfo) -> list[HeatMap]:
    """Each hour's peak, as the median over the weeks. Steps of over an hour cannot tell the hours apart."""
    if max(history.step, history.coarsest) > HOUR:
        return []
    hours = wall_minutes(history, zone) // 60
    hours -= hours.min() // 168 * 168
    maps = []
    for direction, total in totals(history).items():
        peaks = np.full((hours.max() // 168 + 1, 168), np.nan)
        np.fmax.at(peaks.reshape(-1), hours, total)
        known = np.count_nonzero(~np.isnan(peaks), axis=0)
        typical = np.sort(peaks, axis=0)[np.maximum(known - 1, 0) // 2, np.arange(168)]  # NaN sorts last
        capacity = plan.capacity.get(direction)
        maps.append(_heat_map(direction, typical, NEARLY_FULL * capacity.rate if capacity else np.inf))
    return maps


def _heat_map(direction: Resource, typical: Values, full: float) -> HeatMap:
    ordinary = typical[typical < full] if (typical < full).any() else typical
    low, high = float(np.nanmin(ordinary)), float(np.nanmax(ordinary))

    def cell(day: str, hour: int, rate: float) -> tuple[str, str]:
        when = f"{day.capitalize()} {hour:02d}:00"
        if np.isnan(rate):
            return "unknown", f"{when}: no data"
        shade = round((SHADES - 1) * (rate - low) / (high - low or 1))
        return "full" if rate >= full else f"shade-{shade}", f"{when}: {format_rate(rate)}"

    days = {
        day.capitalize(): [cell(day, hour, rate) for hour, rate in enumerate(rates)]
        for day, rates in zip(DAYS, typical.reshape(7, 24).tolist(), strict=True)
    }
    return HeatMap(direction, days, format_rate(low), format_rate(high), bool((typical >= full).any()))


def reruns(history: History, replayed: WhatIf, plan: Plan, zone: tzinfo) -> list[Rerun]:
    """Around the worst episode of each direction that has one, or else the first direction's busiest moment."""
    history = history.resampled(replayed.step) if history.step != replayed.step else history
    measured = {d: total for d, total in totals(history).items() if d in replayed.after}
    troubled = [d for d in measured if any(episode.direction is d for episode in plan.episodes)]
    return [
        _rerun(history, d, measured[d], np.where(np.isnan(measured[d]), np.nan, replayed.after[d]), plan, zone)
        for d in troubled or list(measured)[:1]
    ]


def _rerun(history: History, direction: Resource, before: Values, after: Values, plan: Plan, zone: tzinfo) -> Rerun:
    episodes = (episode for episode in plan.episodes if episode.direction is direction and episode.end > history.start)
    worst = max(episodes, key=lambda episode: (episode.starved_minutes, episode.end - episode.start), default=None)
    moment = worst.start if worst else history.time(int(np.nanargmax(before)))
    shown = max(4 * (worst.end - worst.start) if worst else DAY, 8 * HOUR, 12 * history.step)
    first = history.index(min(moment - shown / 4, history.end - shown))
    steps = slice(first, min(first + shown // history.step, history.steps))
    peak = float(np.fmax.reduce(np.fmax(before[steps], after[steps]), initial=0))
    plot = _against_capacity(direction, history.time(steps.start), history.time(steps.stop), peak, plan, zone)
    plot.title += f", around its {'worst episode' if worst else 'busiest moment'} on {date(moment, zone)}"
    for draw in (plot.area, plot.line):
        draw("before", _middles(history)[steps], before[steps])
        draw("after", _middles(history)[steps], after[steps])
    was, becomes = (format_rate(float(np.nanmax(total))) for total in (before, after))
    figures = [Figure(f"Highest {direction}", becomes, was=was)]
    if capacity := plan.capacity.get(direction):
        was, becomes = (_time_above(total, NEARLY_FULL * capacity.rate, history.step) for total in (before, after))
        figures.append(Figure(f"Time above {NEARLY_FULL:.0%} of {direction} capacity", becomes, was=was))
    return Rerun(plot, figures)


def _time_above(total: Values, rate: float, step: timedelta) -> str:
    return format_hours(int((total >= rate).sum()) * (step / MINUTE))
