"""Who fills a full cluster beyond their usual level."""

from dataclasses import dataclass

import numpy as np

from models.series import Flags, Indices, Numbers, Ranked, blocks, stretches, zeroed
from models.thresholds import ALONGSIDE, BASELINE_MARGIN, LEAST_EXCESS

HABIT = 3  # episodes
_GLARING = 0.3  # of the total: needed where there is another explanation


@dataclass(frozen=True, eq=False)
class Crowd:
    """One stretch in which the cluster was full."""

    start: int
    end: int
    settled: int  # the step by which victims have caught up
    offenders: Indices  # none: everyone was at their usual level
    excess: Numbers  # what each offender sent beyond its usual level, summed over the steps
    is_aftermath: bool  # of an earlier crowd, whose victims were still catching up

    @property
    def is_shortage(self) -> bool:
        return not (len(self.offenders) or self.is_aftermath)


def usual_levels(served: Numbers, throttled: Flags | None, full: Flags, counted: Flags, batch: Flags) -> Numbers:
    """The most that each tenant sends in the ordinary way. For a job that is what it sends between runs."""
    usual = np.zeros(len(served))
    calm = ~full[counted] if full[counted].sum() < 0.8 * counted.sum() else np.ones(counted.sum(), bool)
    for rows in blocks(len(served)):
        seen = served[rows].compress(counted, axis=1)
        # Once a tenant has appeared, silence is most likely a job between runs.
        seen = np.where(np.logical_or.accumulate(np.isfinite(seen), axis=1), zeroed(seen), seen)
        free = calm if throttled is None else calm & ~throttled[rows].compress(counted, axis=1)
        ranked, ranked_free = Ranked(seen), Ranked(np.where(free, seen, np.nan))
        steady = np.where(ranked_free.known > 0, ranked_free.quantile(0.9), ranked.quantile(0.9))

        on = seen > 0.1 * ranked.quantile(0.95)[:, None]
        duty, free_duty = (flags.sum(axis=1) / np.maximum(ranked.known, 1) for flags in (on, on & free))
        resting, running = ranked.quantile(0.9 * (1 - duty)), ranked.quantile(1 - duty / 2)
        switches = batch[rows] | ((free_duty <= 0.25) & (running >= 8 * resting))
        usual[rows] = BASELINE_MARGIN * np.where(switches, np.minimum(resting, steady), steady)
    return usual


def find_crowds(
    served: Numbers,
    total: Numbers,
    full: Flags,
    usual: Numbers,
    scales: Numbers,
    hot: Flags,
    skew: Numbers,
    steps_per_hour: float,
) -> list[Crowd]:
    """In the steps that are `hot`, one broker is full, and a tenant's bytes count `skew` times.

    `scales` is how many times its usual level each tenant was expected to send in each step.
    """

    def scan(least: Numbers) -> list[Crowd]:
        crowds: list[Crowd] = []
        reach = max(round(steps_per_hour / 2), 1)
        settled = 0
        debt: Numbers = np.zeros(len(served))
        for start, end in zip(*stretches(full, gap=round(steps_per_hour / 6)), strict=True):
            sent = zeroed(served[:, start:end])
            is_aftermath = bool(start < settled)
            before = np.minimum(Ranked(served[:, max(start - reach, 0) : start]).quantile(0.5), usual)
            # A victim's burst only repays what it is owed, however large it is.
            ahead = np.cumsum(sent - before[:, None], axis=1) - (debt * is_aftermath)[:, None]
            excess = np.clip(np.minimum(excess_over(sent, usual[:, None] * scales[:, start:end]), ahead), 0, None)
            excess *= skew[:, None] if hot[start:end].any() else 1
            offenders, volumes = blame(excess, total[start:end], np.maximum(least, _GLARING * is_aftermath))

            debt = zeroed(-ahead[:, -1])
            if len(offenders):
                owed = zeroed(-np.delete(ahead, offenders, axis=0).min(axis=1)).sum()
                catching_up = (end - start) / 2 + 3 * owed / max(np.delete(before, offenders).sum(), 1)
                settled = max(settled, end + int(np.clip(catching_up, reach, 10 * steps_per_hour)))
            until = int(min(max(settled, end), len(full)))
            crowds.append(Crowd(int(start), int(end), until, offenders, volumes, is_aftermath))
        return crowds

    crowds = scan(np.full(len(served), LEAST_EXCESS))
    ordinary = sum(crowd.end - crowd.start for crowd in crowds if crowd.is_shortage)
    if ordinary < full.sum() / 2 or ordinary < 3 * steps_per_hour:
        return crowds
    # In a cluster that is mostly full with nobody to blame, someone is bound to be having a busy day.
    times = np.bincount(np.concatenate([crowd.offenders for crowd in crowds]), minlength=len(served))
    keeps_running = (times >= HABIT) & (np.fmax.reduce(served[:, full], axis=1, initial=0) > 4 * usual)
    return scan(np.where(keeps_running, LEAST_EXCESS, _GLARING))


def excess_over(sent: Numbers, baseline: Numbers) -> Numbers:
    """What each tenant sends beyond its baseline in each step. When all rise together, none stands out."""
    steady = np.flatnonzero(baseline[:, 0] > 0)[:500]
    rise = BASELINE_MARGIN * np.quantile(sent[steady] / baseline[steady], 0.4, axis=0) if len(steady) >= 4 else 1
    return zeroed(sent - baseline * np.maximum(rise, 1))


def blame(excess: Numbers, total: Numbers, least: Numbers | float = 0) -> tuple[Indices, Numbers]:
    """Offenders and their excess. A tenant is blamed where surges together make up enough of the total, and `least`."""
    excess = np.where(excess >= np.maximum(ALONGSIDE * excess.max(axis=0, initial=0), 0.005 * total), excess, 0)
    excess = np.where(excess.sum(axis=0) >= np.maximum(least, LEAST_EXCESS).reshape(-1, 1) * total, excess, 0)
    volumes = excess.sum(axis=1)
    if excess.any(axis=0).mean() < 0.25:
        return np.zeros(0, np.intp), np.zeros(0)
    offenders = np.flatnonzero(volumes > 0.15 * volumes.max())
    return offenders, volumes[offenders]
