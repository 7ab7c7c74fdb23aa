"""The result of a backtest, and how the terminal shows it."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from math import inf

from advisor.domain.clock import MINUTE
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.domain.units import count, format_duration
from advisor.reports.terminal import print_table, say

_MOST_ROWS = 10


@dataclass(frozen=True, slots=True)
class Run:
    """One run of a job."""

    principal: str
    start: datetime
    end: datetime | None  # None: it was still going at the end


@dataclass(frozen=True, slots=True)
class Outcome:
    """How the stretch went under one way of setting quotas."""

    overloaded_minutes: float | None  # None: no capacity is known
    throttled_minutes: dict[str, float]  # for each tenant that was throttled, other than the jobs
    runs: tuple[Run, ...]
    writes: int = 0
    loans: int = 0


@dataclass(frozen=True, slots=True)
class Backtest:
    start: datetime
    end: datetime
    tenants: int
    capacity: Quota
    no_quotas: Outcome
    present_quotas: Outcome
    auto: Outcome
    waiting: int  # proposals that auto mode left for a person
    notes: tuple[str, ...] = ()


def print_backtest(result: Backtest, zone: tzinfo) -> None:
    outcomes = (result.no_quotas, result.present_quotas, result.auto)
    columns = [">No quotas", ">Present quotas", ">Auto mode"]
    length, end = format_duration(result.end - result.start), f"{result.end.astimezone(zone):%Y-%m-%d %H:%M %Z}"
    capacity = "no known capacity" if result.capacity == NO_QUOTA else f"a capacity of {result.capacity}"
    say(f"The {length} up to {end}, for {count(result.tenants, 'tenant')} and {capacity}.", "bold")
    say()
    figures: dict[str, list[float | None]] = {
        "Minutes overloaded": [one.overloaded_minutes for one in outcomes],
        "Minutes that services were throttled": [sum(one.throttled_minutes.values()) for one in outcomes],
        "Services throttled for over 5 minutes": [sum(m > 5 for m in o.throttled_minutes.values()) for o in outcomes],
        "Quota writes": [one.writes for one in outcomes],
        "Loans": [one.loans for one in outcomes],
    }
    print_table(["", *columns], ([name, *map(_number, values)] for name, values in figures.items()))

    throttled = result.auto.throttled_minutes
    if worst := sorted(throttled, key=lambda tenant: -throttled[tenant])[:_MOST_ROWS]:
        say()
        rows = ([tenant, *(_number(o.throttled_minutes.get(tenant, 0)) for o in outcomes)] for tenant in worst)
        print_table(["Minutes throttled", *columns], rows)
    runs = zip(*(outcome.runs for outcome in outcomes), strict=True)
    slowed = {same[0].principal for same in runs if len({run.end for run in same}) > 1}
    if jobs := sorted({run.principal for run in result.auto.runs}, key=lambda job: (job not in slowed, job))[
        :_MOST_ROWS
    ]:
        say()
        print_table(["Longest run ends", *columns], ([job, *_ends(job, outcomes, zone)] for job in jobs))
    say()
    if result.waiting:
        say(f"Auto mode left {count(result.waiting, 'proposal')} for a person, and nobody decided.")
    for note in result.notes:
        say(note)


def _number(value: float | None) -> str:
    return "not known" if value is None else f"{value:,.0f}"


def _ends(job: str, outcomes: tuple[Outcome, ...], zone: tzinfo) -> list[str]:
    """Of the same run under each, which is the one that takes longest in auto mode."""
    each = [[run for run in outcome.runs if run.principal == job] for outcome in outcomes]
    seconds = [(run.end - run.start).total_seconds() if run.end else inf for run in each[-1]]
    runs = [runs[seconds.index(max(seconds))] for runs in each]
    return [_end(run, zone) for run in runs]


def _end(run: Run, zone: tzinfo) -> str:
    if run.end is None:
        return "still running"
    return f"{run.end.astimezone(zone):%a %H:%M}, after {count((run.end - run.start) // MINUTE, 'minute')}"
