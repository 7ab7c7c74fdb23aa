"""Tenants: a close look at those that matter, and a row of the table for each."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from advisor.domain.clock import WEEK
from advisor.domain.history import Floats, History
from advisor.domain.plan import Advice, Plan, Role
from advisor.domain.platform import VERY_LARGE_RATE
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.target import Target
from advisor.domain.tenant import printable
from advisor.domain.units import format_rate
from advisor.reports.charts import Course, courses
from advisor.reports.page.plots import Plot
from advisor.reports.page.story import KINDS, Story
from advisor.reports.phrases import format_hours, label

_MOST_CLOSE_UPS = 24
_LARGEST_SHOWN = 6  # besides those that findings name
_MOST_REPLAYED = 200
_TREND_LEVELS = "0123456789"


@dataclass(frozen=True, slots=True)
class CloseUp:
    advice: Advice
    name: str
    now: Target | None  # None: unknown
    changes: bool
    badges: list[tuple[str, str]]  # text and tone
    plots: list[Plot]
    reasons: dict[str, list[str]]  # by stage


def _size(advice: Advice) -> float:
    return (advice.peak.ingress or 0) + (advice.peak.egress or 0)


def ranked(plan: Plan) -> list[str]:
    """Those that the first findings name, then the rest by size."""
    by_size = sorted(plan.advice, key=lambda tenant: -_size(plan.advice[tenant]))
    return list(dict.fromkeys([*_named(plan), *by_size]))


def _named(plan: Plan) -> list[str]:
    named = dict.fromkeys(f.principal for f in plan.findings if f.principal and f.principal in plan.advice)
    return list(named)[: _MOST_CLOSE_UPS - _LARGEST_SHOWN]


def worth_replaying(plan: Plan, order: list[str]) -> list[str]:
    """The tenants whose own quotas shape the cluster's total: those shown, offenders, large jobs, then the largest."""
    offenders = [tenant for episode in plan.episodes for tenant in episode.offenders]
    jobs = [tenant for tenant in order if plan.advice[tenant].role is Role.JOB][: _MOST_REPLAYED // 2]
    return list(dict.fromkeys([*order[:_MOST_CLOSE_UPS], *offenders, *jobs, *order]))[:_MOST_REPLAYED]


def close_ups(history: History, story: Story, order: list[str]) -> list[CloseUp]:
    plan, zone = story.plan, story.policy.timezone
    recent, badges = history.between(history.end - 2 * WEEK, history.end), _badges(plan)
    shown = []
    for tenant in order[: len(_named(plan)) + _LARGEST_SHOWN]:
        advice, reasons = plan.advice[tenant], defaultdict(list)
        for reason in advice.reasons:
            reasons[reason.stage].append(reason.text)
        now, changes = story.in_force(advice) if story.knows_quotas else None, story.would_change(advice)
        before = now.quota if now and changes else NO_QUOTA
        plots = [_plot(course, before, zone) for course in courses(recent, advice.target, zone, advice.bands, WEEK)]
        shown.append(CloseUp(advice, label(plan, tenant), now, changes, badges[tenant], plots, reasons))
    return shown


def _plot(course: Course, before: Quota, zone: tzinfo) -> Plot:
    plot = Plot(course.direction.capitalize(), course.start, course.end, zone, course.highest)
    if len(course.ahead):
        plot.shade("future", course.now, course.end)
        plot.area("forecast", course.ahead, course.p99, floor=course.p50)
        plot.line("forecast", course.ahead, course.p50)
    plot.area("usage", course.times, course.peaks)
    plot.line("usage", course.times, course.peaks)
    if (now := before[course.direction]) is not None:
        plot.line("current", np.array([course.start.timestamp(), course.end.timestamp()]), np.full(2, now))
    if len(course.quota):
        plot.line("quota", course.quota_times, course.quota)
        if course.quota.min() > course.highest:
            plot.title += f" (advised quota {format_rate(float(course.quota.min()))}, far above)"
    return plot


def _badges(plan: Plan) -> dict[str | None, list[tuple[str, str]]]:
    badges: dict[str | None, list[tuple[str, str]]] = defaultdict(list)
    for tenant, kind in dict.fromkeys((finding.principal, finding.kind) for finding in plan.findings):
        badges[tenant].append(KINDS[kind])
    for victim in {victim for finding in plan.findings for victim in finding.victims}:
        badges[victim].append(("Starved", "plain"))
    return badges


def table(story: Story, order: list[str], directions: list[Resource], trends: dict[str, Floats]) -> list[list[object]]:
    """Rows for table.js, which names their fields. A figure comes as its text and the number to sort by."""
    plan, badges = story.plan, _badges(story.plan)
    rows: list[list[object]] = []
    for tenant in order:
        advice = plan.advice[tenant]
        minutes = advice.throttled_minutes
        peaks = [[format_rate(p), round(p)] if (p := advice.peak[d]) is not None else ["", -1] for d in directions]
        rows.append(
            [
                printable(label(plan, tenant)),
                printable(tenant) if advice.name else "",
                advice.role,
                badges.get(tenant, []),
                _trend(trends[tenant]),
                [*peaks, [format_hours(minutes) if minutes else "", round(minutes)]],
                _in_brief(story.in_force(advice), directions[0]),
                _in_brief(advice.target, directions[0]),
                story.would_change(advice),
                printable(advice.summary),
            ]
        )
    return rows


def _in_brief(target: Target, direction: Resource) -> tuple[str, int]:
    rates = f"{target.quota}{', with windows' if target.windows else ''}" if target.sets else "no advice"
    return target.tier or rates, round(min(target.quota.limit(direction), VERY_LARGE_RATE))


def _trend(peaks: Floats) -> str:
    """A digit for each bar, and a space where it is unknown."""
    values = peaks.tolist()
    top = max((value for value in values if value > 0), default=1)
    return "".join(_TREND_LEVELS[round(9 * value / top)] if value >= 0 else " " for value in values)
