"""Shares each topic's bytes among the tenants that may have sent or fetched them. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from advisor.domain.history import Floats, History, Metric, Signal, Usage, broker_traffic, unattributed
from advisor.domain.quota import LEAST_RATE, Resource
from advisor.sources.topics.evidence import Traffic
from advisor.sources.topics.ownership import Claim, Ownership
from advisor.sources.topics.progress import Reading, messages_read

Part = tuple[str | None, float | NDArray[np.float64]]  # a tenant, or nobody, and its fraction of each step
Rates = dict[Resource, dict[str | None, Floats]]  # by tenant, or nobody, as (brokers, steps)

# A quota leaves at least this much room, so fewer bytes that could be anyone's throttle nobody.
STRAY_RATE = LEAST_RATE / 2


@dataclass(frozen=True, slots=True)
class Attribution:
    history: History
    guessed: frozenset[str]  # the tenants that may have more, or less, than they were given
    by_progress: frozenset[str]  # those that are certain wherever the readings cover the steps


def attribute(traffic: Traffic, ownership: Ownership, readings: Sequence[Reading]) -> Attribution:
    """Every byte goes to a tenant or to the `unattributed` signal.

    Who is guessed at follows from who could use a topic, not from who did: a job is as uncertain while it is idle.
    """
    shape = (len(traffic.brokers), traffic.frame.steps)
    rates: Rates = {}
    guessed: set[str] = set()
    by_progress: set[str] = set()
    has_strays = False
    for direction, topics in traffic.topics.items():
        rates[direction] = defaultdict(lambda: np.zeros(shape, np.float32))
        stray = np.zeros(traffic.frame.steps)
        for topic, values in topics.items():
            claim, served = ownership.claim(direction, topic), np.fmax(values, 0)
            for tenant, fraction in _parts(claim, topic, readings, traffic.frame):
                rates[direction][tenant] += served * fraction
                if claim.is_open and not (claim.groups and tenant):
                    stray += served.sum(axis=0) * fraction
            if not claim.is_certain:
                (by_progress if claim.is_measurable else guessed).update(claim.possible)
        has_strays |= bool((stray >= STRAY_RATE).any())
    history = _history(traffic, rates)
    return Attribution(history, frozenset(guessed).union(history.tenants if has_strays else ()), frozenset(by_progress))


def _history(traffic: Traffic, rates: Rates) -> History:
    frame, shape = traffic.frame, (len(traffic.brokers), traffic.frame.steps)
    tenants = tuple(sorted({tenant for parts in rates.values() for tenant in parts if tenant}))
    # A broker has no counter for a topic until its first byte, so a direction with no series is zero if the other has.
    watched = np.zeros(frame.steps, np.bool_)
    for topics in traffic.topics.values():
        for values in topics.values():
            watched |= ~np.isnan(values).all(axis=0)
    silence = np.where(watched, 0, np.nan).astype(np.float32)
    partial = frame.signals.get(Signal.PARTIAL, silence) > 0

    usage: dict[Metric, Usage] = {}
    signals = dict(frame.signals)
    for direction, parts in rates.items():
        usage[direction] = _usage(parts, tenants, silence, partial)
        signals[unattributed(direction)] = silence + parts[None].sum(axis=0)
        for broker, total in zip(traffic.brokers, sum(parts.values(), np.zeros(shape, np.float32)), strict=True):
            signals[broker_traffic(direction, broker)] = np.where(partial & (total == 0), np.nan, silence + total)
    return replace(frame, tenants=tenants, usage=usage, signals=signals)


def _parts(claim: Claim, topic: str, readings: Sequence[Reading], frame: History) -> Iterator[Part]:
    if claim.is_certain:
        yield next(iter(claim.possible)), 1.0
    elif claim.groups:
        progress = messages_read(readings, topic, list(claim.groups), frame)
        progress[:, ~progress.any(axis=0)] = 1  # where none was seen to move, take it that each reads everything
        yield from zip(claim.groups.values(), progress / progress.sum(axis=0), strict=True)
    else:
        yield from ((tenant, 1 / max(len(claim.likely), 1)) for tenant in claim.likely or (None,))


def _usage(
    parts: Mapping[str | None, Floats], tenants: Sequence[str], silence: Floats, partial: NDArray[np.bool_]
) -> Usage:
    mean = np.tile(silence, (len(tenants), 1))
    busiest = np.zeros_like(mean)
    for row, tenant in enumerate(tenants):
        if tenant in parts:
            mean[row] += parts[tenant].sum(axis=0)
            busiest[row] = parts[tenant].max(axis=0)
    mean[(mean == 0) & partial] = np.nan  # it may have been on the broker that is missing
    share = np.divide(busiest, mean, out=np.full_like(mean, np.nan), where=(mean > 0) & ~partial)
    return Usage(mean, mean, None, share.astype(np.float16))
