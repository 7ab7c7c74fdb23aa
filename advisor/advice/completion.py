"""What a source cannot know from the stretch that it was asked for, filled in from what we do."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from advisor.advice.saturation import flagged
from advisor.domain.history import Flags, History, Signal, unattributed
from advisor.domain.limits import MAX_TENANTS
from advisor.domain.quota import DIRECTIONS, LEAST_RATE, Quota, Resource, effective
from advisor.domain.tenant import Entity

_PLATEAU = 0.9  # of the quota
_STRAY_RATE = LEAST_RATE / 2  # any quota has room for this; the brokers' own topics always carry a little


def mark_plateaus(history: History, raw: Mapping[str, Quota], earlier: Mapping[str, Quota]) -> History:
    """Where nothing measures throttling, usage near the quota on the busiest broker counts as throttled.

    `earlier` has the raw quotas that some tenants had before a write during this history; those count too.
    """
    usages = dict(history.usage)
    limits = [(effective(raw, tenant), earlier.get(tenant)) for tenant in history.tenants]
    for direction in DIRECTIONS:
        usage = usages.get(direction)
        if usage is not None and usage.throttled is None:
            busiest = usage.peak * (1 if usage.share is None else np.nan_to_num(usage.share, nan=1))
            now = np.array([quota.limit(direction) for quota, _ in limits])[:, None]
            before = np.array([(old or quota).limit(direction) for quota, old in limits])[:, None]
            # Far above the quota, that quota cannot have been in force.
            near = [(busiest >= _PLATEAU * limit) & (busiest <= 2.5 * limit) for limit in (now, before)]
            usages[direction] = replace(usage, throttled=near[0] | near[1])
    return replace(history, usage=usages)


def with_silent_tenants(history: History, known: Sequence[str]) -> History:
    """Adds known tenants that the source left out, as zero while it was watching. An idle one's metrics vanish."""
    silent = [tenant for tenant in known if tenant not in history.rows]
    if not silent or not history.tenants:
        return history
    rows, partial = len(history.tenants), flagged(history, Signal.PARTIAL)
    usages = {}
    for metric, usage in history.usage.items():
        is_zero = np.zeros((len(silent), history.steps), np.bool_)
        if isinstance(metric, Resource):
            is_zero[:] = ~np.isnan(usage.mean).all(axis=0) & ~partial
            is_zero[_has_user(silent)] &= ~may_hide_users(history, metric)
        usages[metric] = padded = usage.map(lambda values: np.pad(values, ((0, len(silent)), (0, 0))))
        padded.mean[rows:] = padded.peak[rows:] = np.where(is_zero, 0, np.nan)
        if padded.share is not None:
            padded.share[rows:] = np.nan
    return replace(history, tenants=(*history.tenants, *silent), usage=usages)


def may_hide_users(history: History, resource: Resource) -> Flags:
    """The steps with traffic under a client id alone, or under no name, which could be any user's."""
    nameless = history.signals.get(unattributed(resource), np.zeros(history.steps))
    by_client_id = history.usage[resource].mean[~_has_user(history.tenants)]
    hides: Flags = (by_client_id > 0).any(axis=0) | (nameless >= _STRAY_RATE)
    return hides


def _has_user(tenants: Sequence[str]) -> Flags:
    return np.array([Entity.of(tenant).user is not None for tenant in tenants], np.bool_)


def within_limit(history: History, known: Collection[str]) -> History:
    """Newcomers past the limit on tenants count as unattributed, so that a flood of names stops nothing."""
    new = sorted(set(history.tenants).difference(known))
    surplus = new[max(MAX_TENANTS - len(known), 0) :]
    if not surplus:
        return history
    rest = history.only(surplus)
    signals = {**history.signals, **{unattributed(direction): rest.total(direction) for direction in DIRECTIONS}}
    return replace(history.only(sorted(set(history.tenants).difference(surplus))), signals=signals)
