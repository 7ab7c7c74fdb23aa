"""Demand: what would have been served with no quota and no contention."""

from advisor.domain.clock import HOUR
from advisor.domain.history import Floats, History
from advisor.domain.quota import RESOURCES, Resource
from advisor.policy.schema import Policy


def hourly_demand(history: History, policy: Policy | None) -> dict[Resource, Floats]:
    """Each hour's peak demand, on the grid of `history.resampled(HOUR)`."""
    usage = history.resampled(HOUR).usage
    return {resource: usage[resource].peak for resource in RESOURCES if resource in usage}
