"""Shares what the services leave free among jobs, for each half hour of the week from Monday's midnight."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from models.jobs import DAY_MINUTES, Job
from models.series import Flags, Indices, Numbers

SLOT_MINUTES = 30
DAY_SLOTS = DAY_MINUTES // SLOT_MINUTES
WEEK_SLOTS = 7 * DAY_SLOTS

_SLOT_SECONDS = 60 * SLOT_MINUTES
_LONGEST_WINDOW = DAY_SLOTS - 4
_MOST_WINDOWS = 3
_WORTH_A_WINDOW = 1.1  # times the rate outside it
_WORTH_A_SPLIT = 1.05  # times the bytes that get through without it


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
            firsts, length = DAY_SLOTS * np.array(self.job.days) + self.opens, self.leeway + length
        else:
            firsts = np.unique(self.job.clock // SLOT_MINUTES)
        return (firsts[:, None] + np.arange(length + 1)) % WEEK_SLOTS


@dataclass(frozen=True, eq=False)
class Share:
    base: float  # fits at any hour
    rates: Numbers  # for each slot; never below `base`
    room: Numbers  # for each slot: what it could have if it moved there


def fair_share(free: Numbers, wanted: Numbers, weight: Numbers) -> Numbers:
    """Weighted max-min fairness in each slot. `wanted` is (claims, slots); what one leaves, the others share."""
    fill = wanted / weight[:, None]
    order = np.argsort(fill, axis=0)
    ranked = np.take_along_axis(wanted, order, axis=0)
    taken_by_smaller = np.cumsum(ranked, axis=0) - ranked
    weight_of_rest = np.cumsum(weight[order][::-1], axis=0)[::-1]
    level = ((free - taken_by_smaller) / weight_of_rest).max(axis=0)
    share: Numbers = np.minimum(wanted, weight[:, None] * np.maximum(level, 0))
    return share


def share_out(free: Numbers, claims: list[Claim]) -> list[Share]:
    """A cap stretches a run, which may then meet other runs, so shares and lengths are found in turns."""
    skew = np.array([claim.skew for claim in claims])
    wanted = np.minimum(skew * [claim.wanted for claim in claims], free.max())[:, None]
    volume = skew * [claim.job.volume for claim in claims]
    largest = skew * [np.quantile(claim.job.volumes, 0.95) for claim in claims]
    allowed = np.array([60 * claim.due if claim.due else np.inf for claim in claims])
    has_windows = np.array([claim.windows and claim.job.is_scheduled for claim in claims])[:, None]
    # Rates in proportion to the root of volume give the least total running time.
    weight = np.sqrt(volume) * [claim.priority for claim in claims]

    pace = alone = wanted[:, 0]
    for _ in range(6):
        lengths = np.minimum(np.ceil(1.1 * largest / pace / _SLOT_SECONDS), WEEK_SLOTS).astype(int)
        active = _activity(claims, lengths)
        at_worst = fair_share(np.full(WEEK_SLOTS, free.min()), wanted * active, weight)
        base = at_worst.min(axis=1, where=active, initial=np.inf)
        rates = fair_share(free, np.where(has_windows, wanted, base[:, None]) * active, weight)
        pace = rates.mean(axis=1, where=active)
        # A job that would be late gets more, unless it would be late even with the cluster to itself.
        weight = weight * np.where(volume / alone < allowed, np.clip(1.2 * largest / pace / allowed, 1, 2), 1)

    rooms = free - rates.sum(axis=0) + rates
    shares = []
    for row, claim in enumerate(claims):
        week = np.full(WEEK_SLOTS, base[row])
        if has_windows[row, 0]:
            slots = claim.slots(lengths[row])[:, :_LONGEST_WINDOW]
            running = _chance_of_running(claim, volume[row] / pace[row], slots.shape[1])
            steps = _staircase(rates[row, slots].min(axis=0), running)
            week[slots] = np.where(steps >= _WORTH_A_WINDOW * base[row], steps, base[row])
        shares.append(Share(float(base[row] / claim.skew), week / claim.skew, rooms[row] / claim.skew))
    return shares


def latest_start(room: Numbers, volume: float, due: int) -> int | None:
    """The last time of day, in minutes, from which `volume` gets through by `due` on any day, with a slot to spare."""
    backwards = (due // SLOT_MINUTES - 2 - np.arange(DAY_SLOTS - 2)) % DAY_SLOTS
    enough = np.cumsum(room.reshape(7, DAY_SLOTS).min(axis=0)[backwards]) * _SLOT_SECONDS >= volume
    return int(backwards[enough.argmax()]) * SLOT_MINUTES if enough.any() else None


def _activity(claims: list[Claim], lengths: Indices) -> Flags:
    active = np.zeros((len(claims), WEEK_SLOTS), bool)
    for row, claim in enumerate(claims):
        active[row, claim.slots(lengths[row])] = True
    return active


def _chance_of_running(claim: Claim, seconds: float, slots: int) -> Numbers:
    since_start = np.arange(slots) + 0.5 + claim.opens - (claim.job.start + claim.job.drifts[:, None]) / SLOT_MINUTES
    chance: Numbers = ((since_start > -0.5) & (since_start < seconds / _SLOT_SECONDS + 0.5)).mean(axis=0) + 0.02
    return chance


def _staircase(ceiling: Numbers, worth: Numbers) -> Numbers:
    """A few level steps under `ceiling`, each added only if it lets enough more through."""

    def under(cuts: list[int]) -> Numbers:
        edges = [0, *sorted(cuts), len(ceiling)]
        return np.concatenate([np.full(end - start, ceiling[start:end].min()) for start, end in pairwise(edges)])

    cuts: list[int] = []
    for _ in range(_MOST_WINDOWS - 1):
        options = [[*cuts, cut] for cut in range(1, len(ceiling)) if cut not in cuts]
        best = max(options, key=lambda option: float(under(option) @ worth), default=cuts)
        if under(best) @ worth < _WORTH_A_SPLIT * (under(cuts) @ worth):
            break
        cuts = best
    return under(cuts)
