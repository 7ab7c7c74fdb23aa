"""Whether the cluster is saturated: by its busiest broker's traffic, or by signs of strain.

The plan asks this of weeks of history, and the live path of the last few intervals.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from advisor.domain.history import Gauge, History, Signal, Usage, broker_traffic
from advisor.domain.quota import DIRECTIONS, Resource
from advisor.policy.schema import Policy
from models.series import Flags, Numbers, blocks, zeroed
from models.thresholds import (
    CURED_DELAY,
    FULL,
    FULL_OF_CAPS,
    HIGH_LOAD,
    HOT,
    SET_BY_CAPS,
    SLOW_DELAY,
)


@dataclass(frozen=True, slots=True)
class Strain:
    """A sign that clients suffer, whatever the bytes say."""

    signal: Signal | Gauge
    above: float = 0.0

    def __str__(self) -> str:
        return {
            Signal.CLUSTER_THROTTLED: "the platform throttled tenants for the cluster's sake",
            Signal.LOAD: f"load was over {self.above:.0%}",
            Signal.QUEUE_MS: f"requests queued for over {self.above:.0f} ms",
            Signal.CANARY_MS: f"the canary took over {self.above:.0f} ms",
            Gauge.HARM: "a tenant's own harm query was over its threshold",
        }[self.signal]


@dataclass(frozen=True, eq=False)
class Traffic:
    """One resource of the whole cluster, in each step."""

    total: Numbers
    busiest: Numbers  # what the total would be if every broker were as busy as the busiest
    skew: Numbers  # for each tenant: its share on its busiest broker over an even share, if that matters

    @property
    def hot(self) -> Flags:
        return self.busiest > HOT * self.total

    @property
    def level(self) -> Numbers:
        """What is held against capacity: the total, unless one broker is hot."""
        return np.where(self.hot, self.busiest, self.total)


def flagged(history: History, signal: Signal) -> Flags:
    return history.signals.get(signal, np.zeros(history.steps)) > 0


def traffic_of(history: History, resource: Resource, brokers: int | None) -> Traffic:
    usage, total = history.usage[resource], history.total(resource)
    measured = [values for name, values in history.signals.items() if name.startswith(broker_traffic(resource))]
    brokers = brokers or len(measured)
    skew = np.ones(len(history.tenants))
    if resource is Resource.REQUEST or brokers < 2 or (usage.share is None and not measured):
        return Traffic(total, total, skew)

    lopsided = np.zeros(history.steps)
    for rows in blocks(len(skew)) if usage.share is not None else ():
        assert usage.share is not None
        sent = zeroed(usage.mean[rows])
        extra = sent * zeroed(usage.share[rows].astype(np.float32) * brokers - 1)
        skew[rows] = 1 + extra.sum(axis=1) / np.maximum(sent.sum(axis=1), 1)
        lopsided = np.maximum(lopsided, extra.max(axis=0))
    busiest = np.fmax(brokers * np.fmax.reduce(measured), total) if measured else total + lopsided
    if usage.share is None and (busiest > HOT * total).any():
        skew[:] = brokers  # an unknown share means all of it
    return Traffic(total, busiest, np.where(skew > HOT, skew, 1))


def at_capacity(usage: Usage, level: Numbers, capacity: float) -> Flags:
    """Caps and loans are meant to come close to capacity, so where they set the total it must come closer."""
    full: Flags = level >= FULL * capacity
    return full & ~(set_by_caps(usage, level) & (level < FULL_OF_CAPS * capacity)) if full.any() else full


def set_by_caps(usage: Usage, level: Numbers) -> Flags:
    """The steps in which throttled tenants make up so much of the traffic that their quotas set it."""
    if usage.throttled is None:
        return np.zeros(len(level), bool)
    rows = np.flatnonzero(usage.throttled.any(axis=1))
    held: Flags = (zeroed(usage.mean[rows]) * usage.throttled[rows]).sum(axis=0) >= SET_BY_CAPS * level
    return held


def signs_of_strain(
    history: History, policy: Policy | None, usual_delays: Mapping[str, float] | None = None, is_capping: bool = False
) -> dict[Strain, Flags]:
    """`usual_delays` is for a history too short to show what is usual.

    It takes a large delay to start blaming anyone. While a flood is being capped, the canary is held to less.
    """
    signs = {Strain(Signal.CLUSTER_THROTTLED): flagged(history, Signal.CLUSTER_THROTTLED)}
    if Signal.LOAD in history.signals:
        signs[Strain(Signal.LOAD, HIGH_LOAD)] = history.signals[Signal.LOAD] > HIGH_LOAD
    for signal in (Signal.QUEUE_MS, Signal.CANARY_MS):
        if signal in history.signals and np.isfinite(delay := history.signals[signal]).any():
            times, least = CURED_DELAY if is_capping and signal is Signal.CANARY_MS else SLOW_DELAY
            usual = usual_delays[signal] if usual_delays and signal in usual_delays else usual_delay(delay)
            slow = max(times * usual, least)
            signs[Strain(signal, slow)] = delay > slow
    if hurt := harmed(history, policy):
        signs[Strain(Gauge.HARM)] = np.any(list(hurt.values()), axis=0)
    return signs


def usual_delay(milliseconds: Numbers) -> float:
    """The lower quartile, which holds even if the cluster is strained most of the time."""
    return float(np.nanquantile(milliseconds, 0.25))


def harmed(history: History, policy: Policy | None) -> dict[int, Flags]:
    """By row: the steps in which a tenant's `harm` query was over its threshold while it was not throttled."""
    if policy is None or Gauge.HARM not in history.usage:
        return {}
    rules = (policy.rule_for(tenant, history.names.get(tenant)) for tenant in history.tenants)
    values = history.usage[Gauge.HARM].mean
    hurt = {row: values[row] > rule.harm.above for row, rule in enumerate(rules) if rule.harm}
    for usage in filter(None, map(history.usage.get, DIRECTIONS)):
        for row in hurt if usage.throttled is not None else ():
            assert usage.throttled is not None
            hurt[row] &= ~usage.throttled[row]
    return hurt
