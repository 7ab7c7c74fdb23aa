"""Quotas, their precedence, and the conversion from cluster-wide rates to what a broker enforces.

A quota is cluster-wide unless it is called raw. Raw quotas are the cluster's own values, per broker on
Apache Kafka; the journal, drift and undo use those.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from math import inf

from advisor.domain.tenant import DEFAULT_PAIR, Default, Entity, Name
from advisor.domain.units import MB, format_rate

LEAST_RATE = 1 * MB
LEAST_REQUEST_TIME = 10.0  # percent of one thread


class Resource(StrEnum):
    INGRESS = "ingress"
    EGRESS = "egress"
    REQUEST = "request_percentage"  # 100 is one thread; always per broker

    def show(self, amount: float | None) -> str:
        if self is Resource.REQUEST and amount is not None:
            return f"{amount:.0f}%"
        return format_rate(amount)


RESOURCES = tuple(Resource)
DIRECTIONS = (Resource.INGRESS, Resource.EGRESS)


@dataclass(frozen=True, slots=True)
class Quota:
    """An amount of each resource. None is unlimited or, in a raw quota, not set at this level."""

    ingress: float | None = None
    egress: float | None = None
    request_percentage: float | None = None
    # On Confluent Cloud, the id of the quota object that this tenant shares with others. Undo returns it there.
    shared_in: str | None = field(default=None, compare=False)
    # Only on the way to a cluster: the keys that this write does not change, which someone else may be editing.
    untouched: tuple[Resource, ...] = field(default=(), compare=False)

    @classmethod
    def build(cls, amount: Callable[[Resource], float | None]) -> "Quota":
        return cls(amount(Resource.INGRESS), amount(Resource.EGRESS), amount(Resource.REQUEST))

    def __getitem__(self, resource: Resource) -> float | None:
        amount: float | None = getattr(self, resource)
        return amount

    def limit(self, resource: Resource) -> float:
        """The amount as a number that compares: infinity when unlimited."""
        amount = self[resource]
        return inf if amount is None else amount

    def over(self, inherited: "Quota") -> "Quota":
        """This quota, with `inherited` showing through where it sets nothing."""
        return Quota(
            inherited.ingress if self.ingress is None else self.ingress,
            inherited.egress if self.egress is None else self.egress,
            inherited.request_percentage if self.request_percentage is None else self.request_percentage,
        )

    def keeping(self, resources: Collection[Resource], other: "Quota") -> "Quota":
        """This quota, with these resources as `other` has them."""
        return Quota(
            (other if Resource.INGRESS in resources else self).ingress,
            (other if Resource.EGRESS in resources else self).egress,
            (other if Resource.REQUEST in resources else self).request_percentage,
        )

    def differing(self, other: "Quota") -> tuple[Resource, ...]:
        return tuple(resource for resource in RESOURCES if self[resource] != other[resource])

    def is_below(self, other: "Quota") -> bool:
        """Whether a move from `other` to this quota cuts any resource."""
        return any(self.limit(resource) < other.limit(resource) for resource in RESOURCES)

    def __str__(self) -> str:
        labels = zip(RESOURCES, ("in", "out", "request time"), strict=True)
        parts = [f"{resource.show(self[resource])} {label}" for resource, label in labels if self[resource]]
        return ", ".join(parts) or "no quota"


NO_QUOTA = Quota()


@lru_cache(maxsize=65_536)
def precedence(tenant: str) -> tuple[str, ...]:
    """The entries that can give this tenant its quota, strongest first: for a pair, Kafka's eight levels."""
    entity = Entity.of(tenant)
    users: list[Name] = [None] if entity.user is None else [entity.user, Default.ANY, None]
    clients: list[Name] = [None] if entity.client is None else [entity.client, Default.ANY, None]
    levels = (Entity(user, client) for user in users for client in clients if (user, client) != (None, None))
    return tuple(dict.fromkeys(level.tenant for level in levels))


def entry_for(raw: Mapping[str, Quota], tenant: str, resource: Resource) -> str:
    """The strongest entry that sets this resource for the tenant. If none does, the tenant's own."""
    return next((level for level in precedence(tenant) if raw.get(level, NO_QUOTA)[resource] is not None), tenant)


def inherited(raw: Mapping[str, Quota], tenant: str) -> Quota:
    """The raw quota that would bind this tenant if it had no entry of its own. Each key is resolved apart."""
    found = NO_QUOTA
    for level in precedence(tenant)[1:]:
        if level in raw:
            found = raw[level] if found is NO_QUOTA else found.over(raw[level])
    if DEFAULT_PAIR in raw and Entity.of(tenant).client is None:
        # It comes before the default user, and limits each client id apart, so the user as a whole inherits nothing.
        return found.keeping(raw[DEFAULT_PAIR].differing(NO_QUOTA), NO_QUOTA)
    return found


def effective(raw: Mapping[str, Quota], tenant: str) -> Quota:
    """The raw quota for this tenant as a whole. `Binding` knows whether it holds all of the tenant's clients."""
    return raw.get(tenant, NO_QUOTA).over(inherited(raw, tenant))


@dataclass(frozen=True, slots=True)
class Spread:
    """The part of a tenant's cluster-wide rate that each broker must allow. The default converts nothing."""

    ingress: float = 1.0
    egress: float = 1.0
    least: float = 0.0  # no raw byte rate goes below this
    spare: int = 1  # brokers that it leaves room to lose

    @classmethod
    def across(cls, brokers: int, shares: Quota, least: float = 0.0, spare: int = 1) -> "Spread":
        """From the tenant's share on its busiest broker. None means all of it."""
        ingress, egress = (allowance(brokers, shares[direction] or 1.0, spare) for direction in DIRECTIONS)
        return cls(ingress, egress, least, spare)

    def __getitem__(self, resource: Resource) -> float:
        return 1.0 if resource is Resource.REQUEST else float(getattr(self, resource))

    def to_raw(self, quota: Quota) -> Quota:
        ingress, egress = self._on_broker(quota.ingress, self.ingress), self._on_broker(quota.egress, self.egress)
        return Quota(ingress, egress, quota.request_percentage)

    def from_raw(self, raw: Quota) -> Quota:
        return Quota.build(lambda resource: None if raw[resource] is None else raw.limit(resource) / self[resource])

    def _on_broker(self, rate: float | None, factor: float) -> float | None:
        return None if rate is None else float(round(max(rate * factor, LEAST_RATE * factor, self.least)))


def allowance(brokers: int, share: float, spare: int) -> float:
    """The part of its rate that each broker allows a tenant with this share, with room to lose `spare` brokers.

    On three brokers with one spare, an even tenant gets 1/3 * 3/2 = half its rate on each; one on a single broker
    gets all.
    """
    return round(min(1.0, max(share * brokers, 1) / (brokers - spare)), 4) if brokers > spare else 1.0
