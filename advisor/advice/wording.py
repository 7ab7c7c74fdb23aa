"""Phrases that findings, reasons and replays share."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from advisor.domain.clock import MINUTE
from advisor.domain.quota import Resource
from advisor.domain.units import count, format_duration, format_rate
from advisor.domain.window import DAYS, format_time_of_day
from models.jobs import Job, Rhythm


def noun(resource: Resource) -> str:
    return "request time" if resource is Resource.REQUEST else str(resource)


def length(minutes: float) -> str:
    return format_duration(round(minutes) * MINUTE if minutes >= 1 else minutes * MINUTE)


def size(amount: float) -> str:
    return format_rate(amount).removesuffix("/s")


def date(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    return f"{local.day} {local:%B}"


def some_of(names: Sequence[str]) -> str:
    """`checkout`, `checkout and search`, or `checkout and 11 others`."""
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {count(len(names) - 1, 'other')}"


def weekdays(days: Sequence[int]) -> str:
    return ", ".join(DAYS[day].capitalize() for day in days)


def describe_job(job: Job, step_minutes: float) -> str:
    """Such as `a daily job that starts around 02:05 (±15 minutes) and moves 800 GB in 75 minutes`."""
    minutes = sorted(job.ends - job.starts)[len(job.starts) // 2] * step_minutes
    moves = f"moves {size(job.volume)} in {length(minutes)}"
    if not job.is_scheduled:
        kind = "a one-off job" if job.rhythm is Rhythm.ONE_OFF else "a job with no daily or weekly schedule"
        return f"{kind}, which ran {count(len(job.starts), 'time')} and {moves}"
    drift = int(job.drifts.max() - job.drifts.min()) // 2
    when = format_time_of_day(job.start) + (f" (±{length(drift)})" if drift else "")
    days = f" on {weekdays(job.days)}" if job.rhythm is Rhythm.WEEKLY else ""
    return f"a {job.rhythm} job that starts around {when}{days} and {moves}"
