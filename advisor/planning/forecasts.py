"""Forecasts a subject's demand in each direction, for the `forecast` command."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from advisor.advice.demand import hourly_demand
from advisor.advice.events import without_events
from advisor.advice.growth import Crossing, next_tier_crossing
from advisor.advice.outlook import Outlook, outlook, zone_of
from advisor.domain.clock import HOUR, floor_time
from advisor.domain.errors import InputError
from advisor.domain.history import Floats
from advisor.domain.quota import DIRECTIONS, Resource
from advisor.domain.units import format_duration
from advisor.planning.plans import earlier_peaks
from advisor.planning.subject import Subject, known_tenants
from advisor.policy.schema import Policy
from models.decomposition import Decomposition, decompose
from models.forecast import Score, backtest
from models.forecast.training import LEAST_HOURS
from models.growth import Growth, growth_of


@dataclass(frozen=True, eq=False)
class Peaks:
    """Every tenant's hourly peaks of demand, in one direction."""

    direction: Resource
    start: datetime
    values: Floats
    tenants: tuple[str, ...]
    names: dict[str, str]
    policy: Policy | None

    def rows(self, wanted: Sequence[str]) -> list[int]:
        """Of the tenants with these ids or display names, or of all. One of which nothing is known is left out."""
        known = np.isfinite(self.values).sum(axis=1) > 0
        if not wanted:
            return np.flatnonzero(known).tolist()
        rows = {self.label(row): row for row in range(len(known))} | {t: row for row, t in enumerate(self.tenants)}
        return [row for row in dict.fromkeys(rows[name] for name in known_tenants(wanted, list(rows))) if known[row]]

    def label(self, row: int) -> str:
        return self.names.get(self.tenants[row], self.tenants[row])

    def ordinary(self, rows: list[int]) -> Floats:
        return without_events(self.values[rows], self.start, [self.tenants[r] for r in rows], self.names, self.policy)


@dataclass(frozen=True, eq=False)
class Pattern:
    """What one tenant's past is made of."""

    parts: Decomposition | None
    growth: Growth | None
    outgrows: tuple[str, Crossing] | None  # a tier, and when


@dataclass(frozen=True, eq=False)
class Prospect:
    """The forecast in one direction."""

    peaks: Peaks
    outlook: Outlook
    rows: list[int]  # the tenants that were asked for
    patterns: dict[int, Pattern]  # by row, for tenants that were asked for by name


def load_peaks(subject: Subject, policy: Policy | None) -> list[Peaks]:
    history = subject.history()
    earlier, demand = earlier_peaks(subject, history), hourly_demand(history, policy)
    loaded = []
    for direction in DIRECTIONS:
        if direction in demand and np.isfinite(demand[direction]).any():
            before = earlier.get(direction, demand[direction][:, :0])
            start = floor_time(history.start, HOUR) - before.shape[1] * HOUR
            values = np.hstack([before, demand[direction]])
            loaded.append(Peaks(direction, start, values, history.tenants, dict(history.names), policy))
    if not loaded:
        raise InputError("The last four weeks of the history hold no ingress or egress to forecast.")
    return loaded


def prospect(peaks: Peaks, wanted: Sequence[str], horizon: int, with_patterns: bool) -> Prospect:
    """All tenants are forecast whichever are wanted, so that a tenant's figures do not depend on the question."""
    rows = peaks.rows(wanted)
    ahead = outlook(peaks.values, peaks.start, peaks.tenants, peaks.names, peaks.policy, horizon)
    patterns = {row: _pattern(peaks, row, ahead.start) for row in rows if wanted and with_patterns}
    return Prospect(peaks, ahead, rows, patterns)


def try_on_the_past(peaks: Peaks, wanted: Sequence[str], horizon: int) -> Score | None:
    """How a forecast of the newest hours would have done. None if no tenant's demand varied."""
    hours = peaks.values.shape[1]
    if hours < horizon + LEAST_HOURS:
        needed, found = (format_duration(length * HOUR) for length in (horizon + LEAST_HOURS, hours))
        raise InputError(
            f"A backtest of this horizon needs {needed} of history, and there is {found}. "
            "Give more history or a shorter --horizon."
        )
    rows, ordinary = peaks.rows(wanted), peaks.ordinary(list(range(len(peaks.tenants))))
    return backtest(ordinary, peaks.start, zone_of(peaks.policy), horizon, rows)


def _pattern(peaks: Peaks, row: int, now: datetime) -> Pattern:
    hours = peaks.ordinary([row])[0]
    growth = growth_of(hours)
    outgrows = next_tier_crossing(growth, peaks.direction, peaks.policy, now) if growth and peaks.policy else None
    return Pattern(decompose(hours, peaks.start, zone_of(peaks.policy)), growth, outgrows)
