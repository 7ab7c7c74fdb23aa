"""Reads the history once, and keeps only what the page shows, so that 10,000 tenants cost little more than 200."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from advisor.domain.clock import DAY
from advisor.domain.history import Floats, History, Metric, Usage
from advisor.domain.plan import Plan, Standing
from advisor.domain.quota import DIRECTIONS
from advisor.planning.subject import FileSubject, Subject
from advisor.planning.whatif import WhatIf, what_if
from advisor.policy.schema import Policy
from advisor.store.tiles import Canvas

_REST = ""  # the tenant that stands for all the smaller ones
_AT_ONCE = 4 * DAY
_POINTS_UNDER_A_WEEK = 24


@dataclass(frozen=True, eq=False)
class Traffic:
    history: History  # of the tenants that were kept, and then of the rest as one
    merged: int  # how many tenants that rest is
    trends: dict[str, Floats]  # every tenant's highest rate, in either direction, day by day


@dataclass(frozen=True)
class _Condensed(FileSubject):
    in_force: Standing = field(default_factory=Standing)

    def standing(self, policy: Policy) -> Standing:
        return self.in_force


def read_traffic(subject: Subject, kept: Sequence[str]) -> Traffic:
    frame = subject.history(tenants=[])
    known = subject.store.history.tenants() if subject.store else subject.history().tenants
    tenants = list(dict.fromkeys([*kept, *known]))
    canvases: dict[Metric, Canvas] = {}
    days = round((frame.end - frame.start) / DAY)
    points = min(days if days >= 7 else _POINTS_UNDER_A_WEEK, frame.steps)
    trends = np.full((len(tenants), points), np.nan, np.float32)
    for piece in _pieces(subject, frame, tenants):
        first, rows = frame.index(piece.start), np.array([piece.rows[tenant] for tenant in tenants])
        point = (first + np.arange(piece.steps)) * points // frame.steps
        edges = np.flatnonzero(np.diff(point, prepend=-1))
        for metric, usage in piece.usage.items():
            if metric not in canvases:
                canvases[metric] = Canvas(len(kept) + 1, frame.steps)
            canvases[metric].paint(slice(len(kept)), first, usage.cut(rows[: len(kept)], slice(None)))
            canvases[metric].paint(slice(len(kept), None), first, _together(usage, rows[len(kept) :]))
            if metric in DIRECTIONS:
                peaks = np.fmax.reduceat(usage.peak, edges, axis=1)[rows]
                trends[:, point[edges]] = np.fmax(trends[:, point[edges]], peaks)
    history = replace(frame, tenants=(*kept, _REST), usage={metric: one.usage for metric, one in canvases.items()})
    merged = len(tenants) - len(kept)
    return Traffic(history if merged else history.only(kept), merged, dict(zip(tenants, trends, strict=True)))


def replay_plan(traffic: Traffic, plan: Plan, policy: Policy, standing: Standing) -> WhatIf:
    targets = [plan.advice[tenant].target for tenant in traffic.history.tenants if tenant in plan.advice]
    return what_if(_Condensed(traffic.history, in_force=standing), policy, targets)


def _pieces(subject: Subject, frame: History, tenants: Sequence[str]) -> Iterator[History]:
    if subject.store is None:
        yield subject.history()
        return
    for first in range(0, frame.steps, _AT_ONCE // frame.step):
        start = frame.time(first)
        yield subject.store.history.read(start, min(start + _AT_ONCE, frame.end), frame.step, tenants)


def _together(usage: Usage, rows: np.ndarray) -> Usage:
    """These tenants as one. It is unknown only where all of them are."""
    counted = np.zeros((len(usage.mean), 1), bool)
    counted[rows] = True
    known = counted & ~np.isnan(usage.mean)
    return Usage.of(np.where(known.any(axis=0), usage.mean.sum(axis=0, where=known), np.nan)[None])
