"""What is in force on the cluster, in cluster-wide terms, from what the store last saw."""

from collections.abc import Sequence
from dataclasses import replace

from advisor.domain.plan import Standing
from advisor.domain.platform import NEVER_REACHED, Health
from advisor.domain.proposal import IN_FORCE, ON_CLUSTER, Origin, Proposal, by_tenant, layered, original_of
from advisor.domain.quota import NO_QUOTA, Quota, Spread, effective, precedence
from advisor.domain.tenant import DEFAULT_TENANT
from advisor.domain.window import Window
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import HEALTH


class InForce:
    """One reading of the store, from which any number of tenants can be looked up."""

    def __init__(self, store: Store, policy: Policy) -> None:
        self.health = store.facts.get(HEALTH) or Health()
        self.raw = store.quotas.seen()
        self.layers = by_tenant(p for p in store.proposals.open(ON_CLUSTER) if p.has_started)
        self._shares = store.quotas.shares()
        self._per_broker = policy.cluster.platform.per_broker

    def spread(self, tenant: str, spare: int = 1) -> Spread:
        """How this tenant's rates convert to raw ones."""
        if not self._per_broker:
            return Spread()
        shares = self._shares.get(tenant, NO_QUOTA)
        return Spread.across(self.health.brokers, shares, self.health.largest_message, spare)

    def lasting(self, tenant: str) -> list[Proposal]:
        return [p for p in self.layers.get(tenant, ()) if p.state in IN_FORCE and not p.is_temporary]

    def windows(self, tenant: str) -> tuple[Window, ...]:
        return tuple(window for layer in self.lasting(tenant)[-1:] for window in layer.target.windows)

    def base(self, tenant: str) -> Quota:
        """The tenant's effective quota with every window closed and nothing temporary."""
        quota = self._cluster_wide({entry: self._raw_base(entry) for entry in precedence(tenant)}, tenant)
        for layer in self.lasting(tenant):  # as approved, whatever the spread has done since
            quota = layer.target.quota.over(quota).keeping(layer.target.keep, quota)
        return quota

    def live(self, tenant: str) -> Quota:
        """The tenant's effective quota at this moment."""
        return self._cluster_wide(self.raw, tenant, self.layers.get(tenant, ()))

    def under(self, tenant: str, origin: Origin) -> tuple[Quota, tuple[Window, ...]]:
        """What a new proposal takes the place of. A stopgap or an override lies over whatever binds the tenant now."""
        if origin in (Origin.PLAN, Origin.REQUEST):
            return self.base(tenant), self.windows(tenant)
        return self.live(tenant), ()

    def _raw_base(self, entry: str) -> Quota:
        return layered(original_of(self.layers.get(entry, ()), self.raw.get(entry, NO_QUOTA)), self.lasting(entry))

    def _cluster_wide(self, raw: dict[str, Quota], tenant: str, layers: Sequence[Proposal] = ()) -> Quota:
        """Each resource is converted as it was by the topmost of these layers that sets it."""
        bound = effective(raw, tenant)
        quota = self.spread(tenant).from_raw(bound)
        for layer in layers:
            quota = layer.spread.from_raw(bound).keeping(layer.target.keep, quota)
        return Quota.build(lambda r: quota[r] if bound.limit(r) < NEVER_REACHED.limit(r) else None)


def read_standing(store: Store, policy: Policy) -> Standing:
    in_force = InForce(store, policy)
    ours = {tenant: layers[-1] for tenant in in_force.layers if (layers := in_force.lasting(tenant))}
    tenants = {*store.history.tenants(), *in_force.raw, DEFAULT_TENANT}
    quotas = {tenant: in_force.base(tenant) for tenant in sorted(tenants)}
    last_plan = store.plans.latest(tenants=())
    return Standing(
        quotas=quotas,
        explicit=frozenset(in_force.raw),
        targets={tenant: replace(proposal.target, quota=quotas[tenant]) for tenant, proposal in ours.items()},
        changed={tenant: proposal.applied_at or proposal.created for tenant, proposal in ours.items()},
        capacity=in_force.health.capacity,
        brokers=in_force.health.brokers,
        estimates=last_plan.capacity if last_plan else {},
    )
