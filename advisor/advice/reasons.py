"""Puts a decision into words: its summary, its risk, and each step from history to target."""

from collections.abc import Iterator

import numpy as np

from advisor.advice.caps import Cap
from advisor.advice.expectations import Expectation
from advisor.advice.profiles import Profile, Survey
from advisor.advice.replays import Runs
from advisor.advice.targets import Decision
from advisor.advice.wording import describe_job, length, noun, total_length
from advisor.domain.plan import QUOTA_STAGE, Reason, Replay, Role
from advisor.domain.quota import DIRECTIONS, NO_QUOTA, Resource
from advisor.domain.units import count
from advisor.domain.window import format_time_of_day
from models.fairshare import latest_start, minutes_to_send
from models.jobs import DAY_MINUTES, Job

_SAME = 1.05  # a quota that is read from throttled usage, or converted from a broker's, is a little off


def summarise(found: Survey, row: int, role: Role, decision: Decision) -> str:
    target = decision.target
    if not target.sets:
        return f"No advice, because {next(iter(decision.declined.values()), 'nothing of it was measured')}."
    if decision.caps:
        resource = next(iter(decision.caps))
        job = found.profiles[resource].jobs.get(row)
        what = describe_job(job, found.step_minutes) if job else "heavy on request time, which no byte quota limits"
        return f"It is {what}. Its cap comes from what the other tenants leave free."
    assert decision.tier is not None
    if role is Role.IDLE:
        return f"It has sent and fetched nothing, so {decision.tier.name} is enough."
    quota = found.policy.ladder[decision.tier.name]
    resource = max(target.sets, key=lambda r: decision.needs[r].peak / quota.limit(r))
    peak = decision.needs[resource].peak
    needs = f"Its {noun(resource)} is expected to peak at {resource.show(peak)}"
    if not decision.tier.covers:
        return f"{needs}, and {decision.tier.name} is the largest tier that it may get."
    room = quota.limit(resource) / max(peak, 1e-9)
    return f"{needs}, and {decision.tier.name} gives " + ("ample room." if room > 20 else f"{room:.1f} times that.")


def risk(found: Survey, row: int, decision: Decision, replay: Replay, runs: Runs | None) -> str:
    if runs and runs.resource in decision.caps and replay.throttled_minutes:
        return " ".join(_job_risks(found, row, decision.caps[runs.resource], runs))
    if runs and (due := found.rules[row].finish_by) is not None and (late := runs.late(due)):
        missed = f"{late} of {count(len(runs.minutes), 'run')} would end after {format_time_of_day(due)}"
        cure = "" if replay.throttled_minutes else " No quota slows it: start it earlier."
        return f"{missed}, when it is due.{cure}"
    if decision.tier and not decision.tier.covers:
        return "It has less room than the policy's headroom asks for, so it catches up slowly, or falls behind."
    if Resource.REQUEST in decision.caps:
        return "Its requests slow down until it sends fewer and larger ones."
    if replay.throttled_minutes:
        return f"A burst like its largest would be throttled for {length(replay.throttled_minutes)} in a day."
    in_force, quota, sets = found.in_force(row), decision.target.quota, decision.target.sets
    raises = any(quota.limit(resource) > _SAME * in_force.limit(resource) for resource in sets)
    cuts = any(_SAME * quota.limit(resource) < in_force.limit(resource) for resource in sets)
    if not (raises or cuts):
        return "None: its quota stays as it is."
    for resource in sets:
        capacity = found.profiles[resource].demand.pressure.capacity
        if capacity and capacity.rate <= quota.limit(resource) < np.inf:
            return f"Its quota is more {noun(resource)} than the cluster can carry, so it would not contain a runaway."
    if not cuts:
        return "A higher quota lets it take more of the cluster if it runs away."
    if found.may_borrow[row]:
        return "Low: it would not have been throttled. A surge beyond the quota would be, until it is lent more."
    return "Low: it would not have been throttled. A surge beyond the quota would be."


def _job_risks(found: Survey, row: int, cap: Cap, runs: Runs) -> Iterator[str]:
    job, due, total = runs.job, found.rules[row].finish_by, len(runs.minutes)
    obstacle = "Its max_tier" if cap.is_at_max_tier else "The other tenants' needs"
    if due is not None and (late := runs.late(due)):
        yield (
            f"{obstacle} and the deadline cannot both be had: under this cap {late} of "
            f"{count(total, 'run')} end after {format_time_of_day(due)}."
        )
        yield _remedy(cap, runs, due)
    elif due is not None and (end := _forecast_end(cap, job, due)) is not None:
        yield (
            f"With the demand that is forecast for the coming week, a large run would end at "
            f"{format_time_of_day(end)}, after {format_time_of_day(due)}."
        )
        yield _remedy(cap, runs, due)
    elif runs.overruns > 0.2 * total:
        yield (
            f"{obstacle} and its schedule cannot both be had: under this cap {runs.overruns} of "
            f"{count(total, 'run')} are still going when the next starts."
        )
        yield f"{'Raise its max_tier' if cap.is_at_max_tier else 'Add capacity'}, or give it less to move."
    else:
        yield f"A cap delays a job: its longest run would take {length(runs.minutes.max())}."
    if cap.is_at_floor:
        yield "A lower cap could lose its messages, so at some hours the cluster may still be full."
    if cap.rates.max() > cap.base and job.is_scheduled:
        yield f"Outside its window a run takes about {total_length(job.volume / cap.base / 60)}."


def _forecast_end(cap: Cap, job: Job, due: int) -> int | None:
    """When the job's largest run would end on its worst day, if that is too late. The replay knows only the past."""
    if not job.is_scheduled:
        return None
    minutes = minutes_to_send(np.minimum(cap.reach, job.speed), job, float(job.volumes.max()))
    return round(job.start + minutes) % DAY_MINUTES if minutes > (due - job.start) % DAY_MINUTES else None


def _remedy(cap: Cap, runs: Runs, due: int) -> str:
    job, largest = runs.job, float(runs.job.volumes.max())
    can_rise = cap.reach.max() > cap.base
    start = latest_start(np.minimum(cap.room if can_rise else cap.reach, cap.reach.max()), largest, due)
    seconds = 60 * max((due - job.start) % DAY_MINUTES - int(job.drifts.max(initial=0)), 1)
    missing = largest / seconds - job.volume / (60 * runs.usual)
    options = [] if start is None else [f"start it by {format_time_of_day(start)}"]
    if cap.is_at_max_tier:
        options.append("raise its max_tier")
    elif missing > 0 and cap.reach.max() < job.speed:  # otherwise the job's own speed is the limit
        options.append(f"add {runs.resource.show(missing)} of {runs.resource} capacity")
    return f"To meet the deadline, {', or '.join(options)}." if options else "Move the deadline, or shrink the job."


def reasons(found: Survey, expected: dict[Resource, Expectation], row: int, decision: Decision) -> tuple[Reason, ...]:
    steps: list[Reason] = []
    for resource, profile in found.profiles.items():
        hours = int(profile.known_hours[row].sum())
        if hours and not (profile.highest[row] or profile.peak[row]):
            steps.append(Reason("history", f"Over {length(60 * hours)}, it had no {noun(resource)}."))
        elif hours:
            steps.append(Reason("history", _history(profile, row, hours)))
            steps += [Reason("demand", text) for text in _demand(found, profile, row)]
            steps.append(Reason("forecast", _forecast(resource, expected[resource], row)))
        elif resource in DIRECTIONS:
            steps.append(Reason("history", f"Its {resource} was not measured."))
    steps += [Reason("history", f"The history has no {d}.") for d in DIRECTIONS if d not in found.profiles]
    steps += [Reason(QUOTA_STAGE, text) for text in _in_force(found, row)]
    steps += [Reason("tier", text) for text in (decision.tier.reasons if decision.tier else ())]
    steps += [Reason("cap", text) for cap in decision.caps.values() for text in cap.reasons]
    steps += [Reason("limits", f"Its {noun(r)} is left alone, because {why}.") for r, why in decision.declined.items()]
    if decision.no_cut and decision.no_cut not in decision.declined.values():
        steps.append(Reason("limits", f"No cut is made without a person, because {decision.no_cut}."))
    return tuple(steps)


def _in_force(found: Survey, row: int) -> list[str]:
    quota = found.in_force(row)
    if found.standing.quotas:
        return found.standing.binding.describe(found.history.tenants[row], quota)
    shown = "" if quota == NO_QUOTA else f", but throttling shows about {quota}"
    return [f"The history does not say what quota is in force{shown}."]


def _history(profile: Profile, row: int, hours: int) -> str:
    resource, minutes = profile.demand.resource, profile.throttled_minutes[row]
    throttled = f", and was throttled for {total_length(minutes)}" if minutes else ""
    mean = resource.show(float(profile.mean[row]))
    known = profile.known_hours[row]
    is_whole = known[known.argmax() :].mean() > 0.9
    period = f"Over {length(60 * hours)}" if is_whole else f"In the {total_length(60 * hours)} with data"
    return f"{period}, its {noun(resource)} averaged {mean}{throttled}."


def _demand(found: Survey, profile: Profile, row: int) -> Iterator[str]:
    resource = profile.demand.resource
    peak, highest = resource.show(float(profile.peak[row])), resource.show(float(profile.highest[row]))
    estimated = ", counting what its quota held back" if profile.throttled_minutes[row] else ""
    if row in profile.offences and row in profile.jobs and not estimated:
        estimated = ", as far as a full cluster lets it show"
    when = " at each month's end" if profile.month_end[row] else ""
    yield f"Its ordinary peak of {noun(resource)} is {peak}{when}{estimated}."
    if profile.highest[row] > 1.2 * profile.peak[row]:
        yield f"A one-off of {highest} is left out, since a runaway earns no higher quota."
    if row in profile.jobs:
        yield f"In {resource} it is {describe_job(profile.jobs[row], found.step_minutes)}."


def _forecast(resource: Resource, expected: Expectation, row: int) -> str:
    forecast, peak = (resource.show(float(values[row])) for values in (expected.forecast, expected.peak))
    text = f"Next week's peak of {noun(resource)} is forecast at {forecast} (p90). The plan allows for {peak}"
    if expected.forecast[row] > 1.01 * expected.peak[row]:
        text += ", as history supports no more"
    if expected.outlook.thin[row]:
        text += ", on too little history"
    if expected.scale[row] > 1:
        text += f", times {expected.scale[row]:g} for an event in the policy"
    return f"{text}."
