"""Who starves whom: episodes, offenders with their victims, and clusters that are simply too small."""

from dataclasses import dataclass, field

import numpy as np

from advisor.advice.profiles import Profile, Survey
from advisor.advice.saturation import harmed
from advisor.advice.wording import date, every, length, noun, some_of, times, total_length, weekdays
from advisor.domain.history import broker_traffic
from advisor.domain.plan import Episode, Finding, FindingKind
from advisor.domain.tenant import is_shared
from advisor.domain.units import count
from advisor.domain.window import format_time_of_day
from advisor.policy.tenants import Priority
from models.contention import Crowd
from models.jobs import DAY_MINUTES, around, is_punctual, period, usual_time
from models.series import Flags, Indices, Numbers, steps_of, zeroed
from models.thresholds import LEAST_EXCESS

_LEAST_SHORTAGE_MINUTES = 60


@dataclass(frozen=True, eq=False)
class Harm:
    """What one crowd did to each tenant."""

    behind: Numbers  # the furthest that it fell behind, in minutes
    minutes: Numbers  # for which it was hurt


@dataclass
class Attribution:
    episodes: list[Episode] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    starved_minutes: dict[int, float] = field(default_factory=dict)  # by row


def attribute(found: Survey) -> Attribution:
    result, history = Attribution(), found.history
    complaints = harmed(history, found.policy)
    starved = np.zeros(len(history.tenants))
    for resource, profile in found.profiles.items():
        harms = {crowd: _harm(found, profile, crowd, complaints) for crowd in profile.demand.crowds}
        for crowd, harm in harms.items():
            offenders = tuple(history.tenants[row] for row in crowd.offenders if row in profile.offences)
            start, end, minutes = history.time(crowd.start), history.time(crowd.end), harm.minutes
            result.episodes.append(
                Episode(resource, start, end, offenders, int(np.count_nonzero(minutes)), float(minutes.sum()))
            )
            starved += minutes
        result.findings += [_noisy_tenant(found, profile, row, harms) for row in profile.offences]
        result.findings += filter(None, [_undersized(found, profile, harms)])
    result.episodes.sort(key=lambda episode: episode.start)
    result.starved_minutes = {int(row): float(starved[row]) for row in np.flatnonzero(starved)}
    return result


def _harm(found: Survey, profile: Profile, crowd: Crowd, complaints: dict[int, Flags]) -> Harm:
    demand, steps = profile.demand, crowd.end - crowd.start
    during = slice(crowd.start, crowd.end if crowd.is_aftermath else crowd.settled)
    wanted = zeroed(demand.rates[:, during])
    level = wanted[:, :steps].mean(axis=1)
    owed = np.cumsum(wanted - zeroed(demand.usage.mean[:, during]), axis=1)
    behind = owed * found.step_minutes / np.maximum(level, 1e-9)[:, None]
    is_service = level > 0
    is_service[[*crowd.offenders, *profile.jobs]] = False
    furthest = np.minimum(behind[:, :steps].max(axis=1), steps * found.step_minutes)

    dipped = is_service & (furthest >= max(1, 0.03 * steps * found.step_minutes * bool(len(crowd.offenders))))
    if demand.usage.throttled is not None:
        dipped &= ~demand.usage.throttled[:, during].any(axis=1)  # its own quota held it back
    dipped &= not crowd.is_aftermath or bool(len(crowd.offenders))
    hurt_steps = np.where(dipped, (behind > 1).sum(axis=1), 0)
    for row, complaint in complaints.items():
        if row not in crowd.offenders:
            hurt_steps[row] = max(hurt_steps[row], complaint[during].sum())
    if demand.pressure.signs and not hurt_steps.any():
        hurt_steps = np.where(is_service, steps, 0)  # latency, which nothing measures for each tenant
    return Harm(np.where(dipped, furthest, 0), hurt_steps * found.step_minutes)


def _victims(found: Survey, profile: Profile, harms: list[Harm]) -> tuple[list[int], Numbers, str]:
    """Those who were hurt often enough for it not to be their own ups and downs, and a sentence on them."""
    hurts = np.sum([harm.minutes > 0 for harm in harms], axis=0)
    behind = np.max([harm.behind for harm in harms], axis=0)
    minutes = np.sum([harm.minutes for harm in harms], axis=0)
    rows = np.flatnonzero((hurts > 0) & (hurts >= hurts.max() / 3))
    rows = rows[np.lexsort((-profile.mean[rows], -minutes[rows]))]
    ranks = {priority: rank for rank, priority in enumerate(Priority)}
    by_concern = sorted(rows.tolist(), key=lambda row: (-ranks[found.rules[row].priority], -profile.mean[row]))
    who, is_one = some_of([found.label(row) for row in by_concern]), len(rows) == 1
    if not len(rows):
        sentence = "No service's bytes dipped, but a full cluster slows every request."
    elif behind[rows].max() >= 1:
        sentence = f"{who} {'falls' if is_one else 'fall'} up to {length(behind[rows].max())} behind."
    else:
        sentence = f"{who} {'is' if is_one else 'are'} slowed, with no dip in bytes."
    return rows.tolist(), behind[rows], sentence


def _noisy_tenant(found: Survey, profile: Profile, row: int, harms: dict[Crowd, Harm]) -> Finding:
    demand, crowds, tenant = profile.demand, profile.offences[row], found.history.tenants[row]
    resource, steps = demand.resource, _steps(crowds)
    parts = [float(crowd.excess[crowd.offenders == row].sum() / crowd.excess.sum()) for crowd in crowds]
    blame = float(np.average(parts, weights=[crowd.excess.sum() for crowd in crowds]))
    victims, behind, harm = _victims(found, profile, [harms[crowd] for crowd in crowds])
    others = {other for crowd in crowds for other in crowd.offenders.tolist() if other in profile.offences} - {row}
    company = (
        f", together with {some_of([found.label(other) for other in sorted(others)])},"
        if blame < 0.8 and others
        else ""
    )
    when = _when(found, demand.pressure.total, crowds)
    summary = f"{found.label(row)}{company} fills {_what(found, profile, steps)} {when}. {harm}"
    if is_shared(tenant) or found.rules[row].shared:
        summary += " Many applications share this principal: give each its own, so that a cap holds only the noisy one."

    sent = float(zeroed(demand.usage.mean[row, steps]).mean())
    usual = float(demand.usual[row])
    otherwise = f"stays under {resource.show(usual)}" if usual > sent / 1000 else "is idle"
    evidence = [
        f"While the cluster was full it took {resource.show(sent)}, "
        f"{sent / np.nanmean(demand.pressure.total[steps]):.0%} of the total; "
        f"at other times it {otherwise}.",
        *_evidence(found, profile, crowds),
    ]
    return Finding(
        FindingKind.NOISY_TENANT,
        summary,
        tenant,
        resource,
        victims=tuple(found.history.tenants[victim] for victim in victims),
        minutes_behind=tuple(behind.round(1).tolist()),
        blame=round(blame, 3),
        confidence=_confidence(profile, crowds, bool(victims)),
        minutes=sum(part * float(harms[crowd].minutes.sum()) for part, crowd in zip(parts, crowds, strict=True)),
        evidence=tuple(evidence),
    )


def _undersized(found: Survey, profile: Profile, harms: dict[Crowd, Harm]) -> Finding | None:
    demand, resource = profile.demand, profile.demand.resource
    crowds = [crowd for crowd in harms if crowd.is_shortage]
    steps = _steps(crowds)
    if len(steps) * found.step_minutes < _LEAST_SHORTAGE_MINUTES or len(steps) < 0.1 * demand.pressure.full.sum():
        return None
    victims, behind, harm = _victims(found, profile, [harms[crowd] for crowd in crowds])
    days = len(np.unique(found.minutes[steps] // DAY_MINUTES))
    unknown = zeroed(found.unattributed(resource)[steps]).sum() / zeroed(demand.pressure.total[steps]).sum()
    if unknown > LEAST_EXCESS:
        cure = f"{unknown:.0%} of that traffic belongs to no known tenant: find whose it is, or add capacity"
    elif demand.pressure.hot[steps].mean() > 0.5:
        cure = "Spread its partitions over the other brokers"
    else:
        wanted = float(np.quantile(zeroed(demand.rates[:, steps]).sum(axis=0), 0.99))
        cure = f"Demand reaches at least {resource.show(wanted)}: add capacity"
    summary = (
        f"The cluster is too small: {_what(found, profile, steps)} was full for "
        f"{length(len(steps) * found.step_minutes / days)} a day on {count(days, 'day')}, with every tenant at its "
        "usual level. "
        f"{harm} {cure}, since no quota cures this."
    )
    return Finding(
        FindingKind.UNDERSIZED,
        summary,
        direction=resource,
        victims=tuple(found.history.tenants[victim] for victim in victims),
        minutes_behind=tuple(behind.round(1).tolist()),
        confidence=_confidence(profile, crowds, bool(victims)),
        minutes=float(sum(harms[crowd].minutes.sum() for crowd in crowds)),
        evidence=tuple(_evidence(found, profile, crowds)),
    )


def _steps(crowds: list[Crowd]) -> Indices:
    starts, ends = np.array([(crowd.start, crowd.end) for crowd in crowds], np.intp).reshape(-1, 2).T
    return steps_of(starts, ends)[0]


def _what(found: Survey, profile: Profile, steps: Indices) -> str:
    resource = profile.demand.resource
    if profile.demand.pressure.hot[steps].mean() <= 0.5:
        return noun(resource)
    prefix = broker_traffic(resource)
    traffic = {name: zeroed(values[steps]).sum() for name, values in found.history.signals.items() if prefix in name}
    if not traffic:
        return f"{resource} on one broker"
    return f"{resource} on broker {max(traffic, key=traffic.__getitem__).removeprefix(prefix)}"


def _when(found: Survey, total: Numbers, crowds: list[Crowd]) -> str:
    """Such as `from 02:05 to 03:20 on 26 of 28 nights`."""
    starts = found.minutes[[crowd.start for crowd in crowds]]
    lengths = np.array([crowd.end - crowd.start for crowd in crowds]) * found.step_minutes
    start, usual_length = usual_time(starts), float(np.quantile(lengths, 0.5, method="higher"))
    drifts = around(starts - start)
    first = date(found.history.time(crowds[0].start), found.policy.timezone)
    if len(crowds) == 1 and usual_length >= DAY_MINUTES:
        return f"for {length(usual_length)} from {first}"
    span = f"from {format_time_of_day(start)} to {format_time_of_day(start + usual_length)}"
    if len(crowds) == 1:
        return f"once, {span} on {first}"
    if interval := period(starts):
        return f"{every(interval)}, for {length(usual_length)} at a time"
    if np.quantile(np.abs(drifts), 0.5, method="higher") > 120:
        return f"at changing times, {times(len(crowds))} for {total_length(lengths.sum())} in all"
    punctual = is_punctual(starts)
    dates = np.unique((starts - drifts)[punctual] // DAY_MINUTES)
    also = "" if punctual.all() else f", and {times(int(np.sum(~punctual)))} at other hours"
    days = np.unique(dates % 7)
    if len(days) <= min(2, len(dates) / 2):
        return f"{span} on {weekdays(days.tolist())}, {times(len(dates))}{also}"
    unit = "night" if not 6 * 60 <= start < 21 * 60 else "day"
    at_that_time = (start - found.minutes) % DAY_MINUTES < found.step_minutes
    watched = int(np.isfinite(total[at_that_time]).sum())
    return f"{span} on {len(dates)} of {count(max(watched, len(dates)), unit)}{also}"


def _evidence(found: Survey, profile: Profile, crowds: list[Crowd]) -> list[str]:
    pressure, resource = profile.demand.pressure, profile.demand.resource
    minutes = len(_steps(crowds)) * found.step_minutes
    last = date(found.history.time(crowds[-1].start), found.policy.timezone)
    evidence = [f"It was full for {total_length(minutes)} in {count(len(crowds), 'episode')}, last on {last}."]
    if pressure.capacity:
        evidence.append(f"Capacity is {resource.show(pressure.capacity.rate)}, {pressure.capacity.basis}.")
    return evidence + [f"While it was full, {sign}." for sign in pressure.signs]


def _confidence(profile: Profile, crowds: list[Crowd], has_victims: bool) -> float:
    """A score, not a probability: each independent piece of evidence halves the doubt."""
    pressure = profile.demand.pressure
    is_stated = pressure.capacity is not None and pressure.capacity.low == pressure.capacity.high
    return round(1 - 0.5 ** (1 + sum([is_stated, has_victims, bool(pressure.signs), len(crowds) >= 3])), 2)
