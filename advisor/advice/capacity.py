"""What the cluster can carry, and when it was full."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from advisor.advice.saturation import Strain, at_capacity, flagged, set_by_caps, signs_of_strain, traffic_of
from advisor.domain.clock import HOUR
from advisor.domain.history import History, Signal
from advisor.domain.plan import Capacity, Sighting, Standing
from advisor.domain.quota import DIRECTIONS, RESOURCES, Resource
from advisor.policy.schema import Policy
from models.capacity import Onset, from_ceiling, from_load, onset
from models.series import Flags, Numbers, row_means
from models.thresholds import HIGH_LOAD

_DISPROVES = 1.05  # times the top of an estimate's range
_LEAST_STRAIN = timedelta(minutes=15)


@dataclass(frozen=True, eq=False)
class Pressure:
    """How hard one resource of the cluster was pressed."""

    total: Numbers
    level: Numbers  # the total, or what it would be if every broker were as busy as a hot one
    skew: Numbers  # for each tenant: its share on its busiest broker over an even share, if that matters
    capacity: Capacity | None
    full: Flags
    signs: tuple[Strain, ...]  # of strain while it was full

    @property
    def hot(self) -> Flags:
        return self.level > self.total


def justified_request_time(history: History) -> Numbers:
    """The most request time that each tenant's part of the bytes accounts for. A hog takes more, on average."""
    time = row_means(history.usage[Resource.REQUEST].mean)
    traffic = [row_means(history.usage[r].mean) for r in DIRECTIONS if r in history.usage]
    sent = np.sum(traffic, axis=0) if traffic else np.ones(len(time))
    justified: Numbers = time.sum() * np.maximum(3 * sent / max(sent.sum(), 1), 0.1)
    return np.where(time > 3 * justified, justified, np.inf)


def pressures(history: History, policy: Policy | None, standing: Standing) -> dict[Resource, Pressure]:
    resources = [resource for resource in RESOURCES if resource in history.usage]
    counted = ~flagged(history, Signal.RECOVERING)
    traffic = {resource: traffic_of(history, resource, standing.brokers) for resource in resources}
    totals = {resource: np.where(counted, traffic[resource].total, np.nan) for resource in resources}
    levels = {resource: np.where(counted, traffic[resource].level, np.nan) for resource in resources}
    stated = {resource: _stated(resource, policy, standing) for resource in resources}
    signs = signs_of_strain(history, policy)
    strained = np.any([np.zeros(history.steps, bool), *signs.values()], axis=0) & counted
    causes = _causes(history, levels, stated, strained)
    limits = {r: _ceiling(history, r, totals[r], stated[r]) or stated[r] for r in resources}
    by_load = _from_load(history, levels, limits, causes)

    found = {}
    for resource, level in levels.items():
        limit = limits[resource]
        earlier = _still_true(history, totals[resource], strained, stated[resource], standing, resource)
        if earlier and earlier.sighting and earlier.sighting.is_ceiling and limit is stated[resource]:
            limit = earlier
        full = at_capacity(history.usage[resource], level, limit.rate) if limit else np.zeros(history.steps, bool)
        if cause := causes.get(resource):
            full |= strained & (level >= cause.strained)
        # The fit tells better where load gets high than the few steps that were strained in part.
        is_fitted = resource in by_load and not any(
            steps.any() for s, steps in signs.items() if s.signal is not Signal.LOAD
        )
        capacity = _capacity(limit, by_load.get(resource), None if is_fitted else cause)
        if earlier and not cause and (capacity is None or capacity.rate > _DISPROVES * earlier.high):
            capacity = earlier
        if capacity and capacity is not earlier and capacity is not stated[resource]:
            size = given.rate if (given := stated[resource]) else None
            capacity = replace(capacity, sighting=Sighting(capacity is limit, history.end, size, standing.brokers))
        seen = tuple(sign for sign, steps in signs.items() if (steps & full).any())
        found[resource] = Pressure(totals[resource], level, traffic[resource].skew, capacity, full, seen)
    return found


def _stated(resource: Resource, policy: Policy | None, standing: Standing) -> Capacity | None:
    if policy and (rate := getattr(policy.cluster.capacity, resource, None)):
        return Capacity(rate, rate, rate, "from the policy")
    if rate := standing.capacity[resource]:
        return Capacity(rate, rate, rate, "from the cluster's size")
    return None


def _still_true(
    history: History, total: Numbers, strained: Flags, stated: Capacity | None, standing: Standing, resource: Resource
) -> Capacity | None:
    """The last plan's estimate, unless the cluster has been resized or has since carried more with ease.

    Caps that work leave no episodes, so history alone would forget the very capacity that they were sized for.
    """
    earlier = standing.estimates.get(resource)
    if earlier is None or (seen := earlier.sighting) is None:
        return None
    if seen.stated != (stated and stated.rate) or (standing.brokers or 0) > (seen.brokers or np.inf):
        return None
    since = slice(history.index(seen.at), None)
    with_ease = (total[since] > _DISPROVES * earlier.high) & ~strained[since]
    return None if int(with_ease.sum()) * history.step >= _LEAST_STRAIN else earlier


def _ceiling(history: History, resource: Resource, total: Numbers, stated: Capacity | None) -> Capacity | None:
    usage, known = history.usage[resource], stated.rate if stated else None
    estimate = from_ceiling(total, usage.mean, HOUR / history.step, set_by_caps(usage, total), known)
    return Capacity(*estimate, "estimated from a ceiling that the total keeps meeting") if estimate else None


def _from_load(
    history: History,
    levels: dict[Resource, Numbers],
    limits: dict[Resource, Capacity | None],
    causes: Collection[Resource],
) -> dict[Resource, Capacity]:
    """For the resources that bring the load about. It would make any other look much smaller than it is."""
    if (load := history.signals.get(Signal.LOAD)) is None:
        return {}
    estimates = {resource: found for resource, level in levels.items() if (found := from_load(level, load))}
    parts = {r: estimate.rate / limit.rate for r, estimate in estimates.items() if (limit := limits[r])}
    least_part = max(0.6, 0.9 * min(max(parts.values(), default=0), 1))
    return {
        resource: Capacity(*estimate, f"estimated as the rate at which load reaches {HIGH_LOAD:.0%}")
        for resource, estimate in estimates.items()
        if resource in causes
        or (parts[resource] >= least_part if resource in parts else _move_together(levels[resource], load))
    }


def _capacity(limit: Capacity | None, by_load: Capacity | None, cause: Onset | None) -> Capacity | None:
    """The known limit, unless clients suffer sooner."""
    known = min(filter(None, (limit, by_load)), key=lambda capacity: capacity.rate, default=None)
    if cause is None or (known and known.rate <= 1.1 * cause.strained):
        return known
    rate = (2 * cause.calm + cause.strained) / 3  # nothing was seen between the two, so it leans to the safe side
    return Capacity(rate, cause.calm, cause.strained, "estimated as the rate at which clients begin to suffer")


def _move_together(level: Numbers, load: Numbers) -> bool:
    known = np.isfinite(level + load)
    return bool(level[known].std() * load[known].std() > 0 and np.corrcoef(level[known], load[known])[0, 1] >= 0.7)


def _causes(
    history: History, levels: dict[Resource, Numbers], stated: dict[Resource, Capacity | None], strained: Flags
) -> dict[Resource, Onset]:
    """The resources whose high totals account for the strain. Each strained step is put down to only one."""

    def suspicion(resource: Resource) -> float:
        """Settles which to name when several rise together."""
        if resource is Resource.REQUEST:
            return np.inf if np.isfinite(justified_request_time(history)).any() else -1
        capacity = stated[resource]
        return onsets[resource].strained / capacity.rate if capacity else 0

    causes: dict[Resource, Onset] = {}
    left, open_steps = dict(levels), np.ones(history.steps, bool)
    enough = max(_LEAST_STRAIN / history.step, 0.1 * strained.sum())
    while left and strained.any():
        onsets = {resource: onset(np.where(open_steps, level, np.nan), strained) for resource, level in left.items()}
        best = max(found.explains for found in onsets.values())
        if best < enough:
            break
        cause = max((resource for resource in left if onsets[resource].explains >= 0.8 * best), key=suspicion)
        causes[cause] = onsets[cause]
        open_steps &= ~(left.pop(cause) >= causes[cause].strained)
    return causes
