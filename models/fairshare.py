"""Shares what the services leave free among jobs, for each half hour of the week from Monday's midnight."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from models.jobs import DAY_MINUTES, Job
from models.series import Flags, Indices, Numbers

SLOT_MINUTES = 30
DAY_SLOTS = DAY_MINUTES // SLOT_MINUTES
WEEK_SLOTS = 7 * DAY_SLOTS
WORTH_A_WINDOW = 1.1  # times the rate outside it

_SLOT_SECONDS = 60 * SLOT_MINUTES
_MIDNIGHTS = DAY_SLOTS * np.arange(7)
_LONGEST_WINDOW = DAY_SLOTS - 4
_MOST_WINDOWS = 4
_NEARLY = 1.06  # times the shortest running time
_SIMPLER = 1.04  # times that again, to save a window
_AFTER_HOURS = 0.05  # of a job's weight, before it has ever started and after it is due
_TURNS = 6


@dataclass(frozen=True, eq=False)
class Claim:
    job: Job
    wanted: float  # the rate above which it gains nothing
    priority: float = 1.0
    skew: float = 1.0  # how much of the free capacity each of its bytes takes
    windows: bool = True
    due: int | None = None  # minutes after its usual start
    margin: int = SLOT_MINUTES  # minutes by which it may start earlier or later than it ever has

    @property
    def has_windows(self) -> bool:
        return self.windows and len(self.job.starts) > 1

    @property
    def opens(self) -> int:
        """The slot of the day, perhaps below zero, at which a scheduled job may first start."""
        return int(self.job.start + self.job.drifts.min() - self.margin) // SLOT_MINUTES

    @property
    def leeway(self) -> int:
        """Slots from then until it has surely started."""
        return int(self.job.start + self.job.drifts.max() + self.margin) // SLOT_MINUTES - self.opens

    def slots(self, length: int) -> Indices:
        """(starts, offsets): where it may be running, if a run takes `length` slots."""
        if self.job.is_scheduled:
            firsts, length = _MIDNIGHTS[list(self.job.days)] + self.opens, self.leeway + length
        elif self.has_windows:
            firsts = (_MIDNIGHTS[:, None] + np.unique(self.job.clock // SLOT_MINUTES % DAY_SLOTS)).ravel()
        else:
            firsts = np.unique(self.job.clock // SLOT_MINUTES)
        slots: Indices = (firsts[:, None] + np.arange(length + 1)) % WEEK_SLOTS
        return slots

    def in_time(self) -> Numbers:
        """For each slot, the part of it that lies between the job's latest start and its deadline."""
        assert self.due is not None
        first, last = self.job.start + self.job.drifts.max(), self.job.start + self.due
        offsets = np.arange(first // SLOT_MINUTES, max(last, first) // SLOT_MINUTES + 1)
        parts = np.minimum(offsets + 1, last / SLOT_MINUTES) - np.maximum(offsets, first / SLOT_MINUTES)
        week = np.zeros(WEEK_SLOTS)
        np.add.at(week, (_MIDNIGHTS[list(self.job.days), None] + offsets) % WEEK_SLOTS, np.clip(parts, 0, 1)[None])
        return week

    def length(self, rates: Numbers, volume: float) -> int:
        """The slots that it takes to send `volume` at these rates, from its latest start."""
        slots = self.slots(WEEK_SLOTS)[:, self.leeway if self.job.is_scheduled else 0 :]
        return min(int(np.searchsorted(np.cumsum(rates[slots].mean(axis=0)) * _SLOT_SECONDS, volume)) + 1, WEEK_SLOTS)


@dataclass(frozen=True, eq=False)
class Share:
    base: float  # fits at any hour
    rates: Numbers  # for each slot; never below `base`
    room: Numbers  # for each slot: what it could have if it moved there

    def scaled(self, times: float, claim: Claim, free: Numbers) -> "Share":
        """This many times as much, but never more than would fit if the job ran alone."""
        alone = np.minimum(free / claim.skew, claim.wanted)
        base = max(min(times * self.base, float(alone.min())), self.base)
        rates = np.full(WEEK_SLOTS, base)
        for level in np.unique(self.rates[self.rates > self.base]):
            during = self.rates == level
            rates[during] = max(min(times * level, alone[during].min()), level, base)
        return Share(base, rates, self.room)


def fair_share(free: Numbers, wanted: Numbers, weight: Numbers) -> Numbers:
    """Weighted max-min fairness in each slot. `wanted` and `weight` are (claims, slots)."""
    fill = wanted / weight
    order = np.argsort(fill, axis=0)
    ranked = np.take_along_axis(wanted, order, axis=0)
    taken_by_smaller = np.cumsum(ranked, axis=0) - ranked
    weight_of_rest = np.cumsum(np.take_along_axis(weight, order, axis=0)[::-1], axis=0)[::-1]
    level = ((free - taken_by_smaller) / weight_of_rest).max(axis=0)
    share: Numbers = np.minimum(wanted, weight * np.maximum(level, 0))
    return share


def level_up(have: Numbers, wanted: Numbers, weight: Numbers, free: float) -> Numbers:
    """Weighted max-min fairness from what each has already: `free` raises the lowest first, none past what it wants."""
    if (wanted - have).sum() <= free:
        return wanted
    edges = np.append(have, wanted) / np.append(weight, weight)
    order = np.argsort(edges, kind="stable")
    rising = np.cumsum(np.append(weight, -weight)[order])[:-1]
    level = np.interp(free, np.append(0, np.cumsum(rising * np.diff(edges[order]))), edges[order])
    raised: Numbers = np.clip(level * weight, have, wanted)
    return raised


def share_out(free: Numbers, claims: list[Claim]) -> list[Share]:
    """A cap stretches a run, which may then meet other runs, so shares and lengths are found in turns."""
    skew = np.array([claim.skew for claim in claims])
    wanted = np.minimum(skew * [claim.wanted for claim in claims], free.max())[:, None]
    volume = skew * [claim.job.volume for claim in claims]
    largest = skew * [claim.job.large_volume for claim in claims]
    in_time = {row: claim.in_time() for row, claim in enumerate(claims) if claim.due}
    has_windows = np.array([claim.has_windows for claim in claims])[:, None]
    # Rates in proportion to the root of volume give the least total running time.
    weight = np.repeat((np.sqrt(volume) * [claim.priority for claim in claims])[:, None], WEEK_SLOTS, axis=1)
    for row, parts in in_time.items():
        weight[row, parts == 0] *= _AFTER_HOURS

    lengths = np.minimum(np.ceil(largest / wanted[:, 0] / _SLOT_SECONDS), WEEK_SLOTS).astype(int)
    for _ in range(_TURNS):
        active = _activity(claims, lengths)
        all_day = weight.max(axis=1, keepdims=True) * np.ones(WEEK_SLOTS)
        at_worst = fair_share(np.full(WEEK_SLOTS, free.min()), wanted * active, all_day)
        base = at_worst.min(axis=1, where=active, initial=np.inf)
        most = np.where(has_windows, wanted, base[:, None])
        floors = base[:, None] * active
        rates = floors + fair_share(free - floors.sum(axis=0), most * active - floors, weight)
        rooms = free - rates.sum(axis=0) + rates
        shared_for = lengths
        reach = np.where(active, rates, np.clip(rooms, base[:, None], most))
        lengths = np.array([claim.length(reach[row], largest[row]) for row, claim in enumerate(claims)])
        # A job that would be late gets more, unless it would be late even with the cluster to itself.
        for row, parts in in_time.items():
            seconds = parts * _SLOT_SECONDS / len(claims[row].job.days)
            if volume[row] < wanted[row, 0] * seconds.sum():
                weight[row, parts > 0] *= np.clip((largest[row] / (reach[row] @ seconds)) ** 3, 1, 3)

    shares = []
    for row, claim in enumerate(claims):
        week = np.full(WEEK_SLOTS, base[row])
        if claim.has_windows:
            slots, starts = _hours_to_cover(claim, shared_for[row], reach[row])
            week[slots] = _windows(claim, starts, reach[row, slots].min(axis=0), base[row])
        shares.append(Share(float(base[row] / claim.skew), week / claim.skew, rooms[row] / claim.skew))
    return shares


def latest_start(room: Numbers, volume: float, due: int) -> int | None:
    """The last time of day, in minutes, from which `volume` gets through by `due` on any day, with a slot to spare."""
    backwards = (due // SLOT_MINUTES - 2 - np.arange(DAY_SLOTS - 2)) % DAY_SLOTS
    enough = np.cumsum(room.reshape(7, DAY_SLOTS).min(axis=0)[backwards]) * _SLOT_SECONDS >= volume
    return int(backwards[enough.argmax()]) * SLOT_MINUTES if enough.any() else None


def minutes_to_send(rates: Numbers, job: Job, volume: float) -> float:
    """From a scheduled job's usual start, on the slowest of its days. `rates` has one for each slot of the week."""
    minutes = DAY_MINUTES * np.array(job.days)[:, None] + job.start + np.arange(DAY_MINUTES)
    sent = np.cumsum(rates[minutes // SLOT_MINUTES % WEEK_SLOTS] * 60, axis=1)
    return float((sent < volume).sum(axis=1).max() + 1)


def _activity(claims: list[Claim], lengths: Indices) -> Flags:
    active = np.zeros((len(claims), WEEK_SLOTS), bool)
    for row, claim in enumerate(claims):
        active[row, claim.slots(lengths[row])] = True
    return active


def _hours_to_cover(claim: Claim, length: int, rates: Numbers) -> tuple[Indices, Numbers]:
    """The slots that windows may take, as (days, offsets), and the offsets at which runs have started."""
    job = claim.job
    if job.is_scheduled:
        return claim.slots(length)[:, :_LONGEST_WINDOW], (job.start + job.drifts) / SLOT_MINUTES - claim.opens
    opens = rates.reshape(7, DAY_SLOTS).min(axis=0).argmin() + 2  # the day is cut where it is tightest
    slots = (_MIDNIGHTS[:, None] + opens + np.arange(_LONGEST_WINDOW)) % WEEK_SLOTS
    return slots, (job.clock / SLOT_MINUTES - opens) % DAY_SLOTS


def _windows(claim: Claim, starts: Numbers, ceiling: Numbers, base: float) -> Numbers:
    """The fewest level steps under `ceiling` with which the job ends nearly as soon as it could, or in time."""
    edges = np.arange(len(ceiling) + 1)
    volumes = claim.skew * np.quantile(claim.job.volumes, (0.25, 0.75))[:, None] / _SLOT_SECONDS

    def ends(rates: Numbers, volumes: Numbers = volumes) -> Numbers:
        sent = np.append(0, np.cumsum(rates))
        goal = np.interp(starts, edges, sent) + volumes
        finish: Numbers = np.maximum(np.interp(goal, sent, edges), starts) + np.maximum(goal - sent[-1], 0) / base
        return finish

    def took(rates: Numbers) -> float:
        return float(np.mean(ends(rates) - starts))

    def late(rates: Numbers) -> int:
        if claim.due is None:
            return 0
        due = (claim.job.start + claim.due) / SLOT_MINUTES - claim.opens
        return int(np.sum(ends(rates, 1.03 * claim.skew * claim.job.volumes.max(keepdims=True) / _SLOT_SECONDS) > due))

    running = ((edges[1:, None, None] > starts) & (edges[:-1, None, None] < ends(ceiling))).mean(axis=(1, 2))
    rates = np.full(len(ceiling), base)
    for steps in _staircases(ceiling, running + 0.01):
        if took(rates) <= _NEARLY * took(ceiling) and late(rates) <= late(ceiling):
            break
        is_used = claim.job.is_scheduled or np.isin(steps, steps[running > 0])
        rates = np.where(is_used & (steps >= WORTH_A_WINDOW * base), steps, base)
    slowest, most_late = _SIMPLER * max(took(rates), _NEARLY * took(ceiling)), late(rates)
    while options := [fewer for fewer in _merges(rates, base) if took(fewer) <= slowest and late(fewer) <= most_late]:
        rates = min(options, key=took)
    return rates


def _merges(rates: Numbers, base: float) -> Iterator[Numbers]:
    """Each way to save a window by lowering it to the one beside it."""
    edges = [0, *(np.flatnonzero(np.diff(rates)) + 1), len(rates)]
    for first, middle, end in zip(edges, edges[1:], edges[2:], strict=False):
        if (lower := min(rates[first], rates[middle])) > base:
            yield np.concatenate([rates[:first], np.full(end - first, lower), rates[end:]])


def _staircases(ceiling: Numbers, worth: Numbers) -> Iterator[Numbers]:
    """With one level step, then two, and so on: the steps under `ceiling` that let the most through."""
    slots = np.arange(len(ceiling))
    onward = slots >= slots[:, None]
    level = np.minimum.accumulate(np.where(onward, ceiling, np.inf), axis=1)  # of a step, by its first and last slot
    area = np.where(onward, np.where(onward, level, 0) * np.cumsum(onward * worth, axis=1), -np.inf)
    best = np.append(0, np.full(len(slots), -np.inf))  # for the slots before each
    choices = []
    for _ in range(_MOST_WINDOWS):
        options = best[:-1, None] + area
        choices.append(options.argmax(axis=0))
        best = np.append(0, options.max(axis=0))
        steps, end = np.empty(len(slots)), len(slots)
        for firsts in reversed(choices):
            if end:
                steps[firsts[end - 1] : end], end = level[firsts[end - 1], end - 1], firsts[end - 1]
        yield steps
