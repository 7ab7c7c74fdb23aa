"""Phrases that findings, reasons and replays share."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from advisor.domain.clock import MINUTE
from advisor.domain.quota import Resource
from advisor.domain.units import count, format_duration, format_size
from advisor.domain.window import DAYS, format_time_of_day
from models.jobs import Job, Rhythm


def noun(resource: Resource) -> str:
    return "request time" if resource is Resource.REQUEST else str(resource)


def length(minutes: float) -> str:
    """To the minute for as long as that matters beside a time of day: `2 hours 25 minutes`, but `14 hours`."""
    hours, rest = divmod(round(minutes), 60)
    if 2 <= hours < 10 and rest:
        return f"{count(hours, 'hour')} {count(rest, 'minute')}"
    return format_duration(round(minutes) * MINUTE if minutes >= 1 else minutes * MINUTE)


def total_length(minutes: float) -> str:
    """Never in days, which would read as one unbroken stretch."""
    return length(minutes) if minutes < 120 else count(round(minutes / 60), "hour")


def date(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    return f"{local.day} {local:%B}"


def some_of(names: Sequence[str]) -> str:
    """`checkout`, `checkout and search`, or `checkout and 11 others`."""
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {count(len(names) - 1, 'other')}"


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number) or count(number, "time")


def every(minutes: float) -> str:
    return f"every {length(minutes).removeprefix('1 ')}"


def weekdays(days: Sequence[int]) -> str:
    return ", ".join(DAYS[day].capitalize() for day in days)


def describe_job(job: Job, step_minutes: float) -> str:
    """Such as `a daily job that starts around 02:05 (±15 minutes) and moves 800 GB in 75 minutes`."""
    work = f"{format_size(job.volume)} in {length(sorted(job.lasted)[len(job.lasted) // 2] * step_minutes)}"
    if job.every:
        return f"a job that runs {every(job.every)} and moves {work}"
    if len(job.starts) == 1:
        return f"a job that ran once, and moved {work}"
    if not job.is_scheduled:
        return f"a job with no clear schedule, which ran {times(len(job.starts))} and moves {work}"
    drift = int(job.drifts.max() - job.drifts.min()) // 2
    when = format_time_of_day(job.start) + (f" (±{length(drift)})" if drift else "")
    days = f" on {weekdays(job.days)}" if job.rhythm is not Rhythm.DAILY else ""
    return f"a {job.rhythm} job that starts around {when}{days} and moves {work}"
