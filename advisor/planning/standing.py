"""What is in force on the cluster, in cluster-wide terms, from what the store last saw."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from advisor.domain.binding import Binding
from advisor.domain.loan import Loan
from advisor.domain.plan import QUOTA_STAGE, Advice, Reason, Standing
from advisor.domain.platform import NEVER_REACHED, Health
from advisor.domain.proposal import IN_FORCE, ON_CLUSTER, Origin, Proposal, State, by_tenant, layered, original_of
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota, Resource, Spread, effective, inherited, precedence
from advisor.domain.target import Target
from advisor.domain.tenant import DEFAULT_PAIR, DEFAULT_TENANT, Entity
from advisor.domain.window import Window
from advisor.policy.schema import Policy
from advisor.store.database import Store
from advisor.store.facts import HEALTH, QUOTAS_READ

_LASTING = (Origin.PLAN, Origin.REQUEST)


class InForce:
    """One reading of the store, from which any number of tenants can be looked up."""

    def __init__(self, store: Store, policy: Policy, only: str | None = None) -> None:
        """With `only`, it is quick, and answers for that one tenant."""
        self.health = store.facts.get(HEALTH) or Health()
        self.raw = store.quotas.seen()
        if only is None:
            proposals = store.proposals.open(ON_CLUSTER)
        else:
            proposals = [p for entry in precedence(only) for p in store.proposals.find(ON_CLUSTER, entry)]
        self.layers = by_tenant(proposal for proposal in proposals if proposal.has_started)
        self.binding = binding_of(self.raw, self.health, proposals, policy)
        self._shares = store.quotas.shares()
        self._zone = policy.timezone
        self._per_broker = policy.cluster.platform.per_broker

    def spread(self, tenant: str, spare: int = 1) -> Spread:
        """How this tenant's rates convert to raw ones."""
        if not self._per_broker:
            return Spread()
        shares = self._shares.get(tenant, NO_QUOTA)
        return Spread.across(self.health.brokers, shares, self.health.least_quota, spare)

    def lasting(self, tenant: str) -> list[Proposal]:
        return [p for p in self.layers.get(tenant, ()) if p.state in IN_FORCE and not p.is_temporary]

    def windows(self, tenant: str) -> tuple[Window, ...]:
        return tuple(window for layer in self.lasting(tenant)[-1:] for window in layer.target.windows)

    def base(self, tenant: str) -> Quota:
        """What binds the tenant with every window closed and nothing temporary."""
        return self._stored(tenant, Origin.PLAN).keeping(self.binding.unbound(tenant), NO_QUOTA)

    def live(self, tenant: str) -> Quota:
        """What binds the tenant at this moment."""
        return self._stored(tenant, Origin.OVERRIDE).keeping(self.binding.unbound(tenant), NO_QUOTA)

    def original(self, tenant: str) -> Quota:
        """The tenant's own raw entry, under all of our changes."""
        return original_of(self.layers.get(tenant, ()), self.raw.get(tenant, NO_QUOTA))

    def source_of(self, tenant: str, resource: Resource) -> str:
        """The entry that gives the tenant this resource, if it borrows nothing."""
        for entry in precedence(tenant):
            if self.original(entry)[resource] or any(resource in p.target.sets for p in self._without_loans(entry)):
                return entry
        return tenant

    def layers_over(self, tenant: str, resource: Resource) -> list[Proposal]:
        """Our changes to that entry in this resource, other than loans."""
        return [p for p in self._without_loans(self.source_of(tenant, resource)) if resource in p.target.sets]

    def why_no_raise(self, tenant: str, resource: Resource, now: datetime) -> str | None:
        """Why the daemon must not raise this quota for a while, by a loan or otherwise."""
        source = self.source_of(tenant, resource)
        if self.raw_without_loans(tenant, now)[resource] is None:
            return "The tenant has no quota to raise."
        if source != tenant and not Entity.of(source).is_default:
            return f"Its quota is that of {source}, which others share."
        if any(layer.origin is Origin.OVERRIDE for layer in self.layers_over(tenant, resource)):
            return "A person's override is in force."
        return None

    def raw_without_loans(self, tenant: str, now: datetime) -> Quota:
        """What binds the tenant on each broker at this moment if it borrows nothing."""
        own = layered(self.original(tenant), self._without_loans(tenant), (now, self._zone))
        raw = own.over(inherited(self.raw, tenant))
        unbound = [key for key in RESOURCES if raw.limit(key) >= NEVER_REACHED.limit(key)]
        return raw.keeping([*unbound, *self.binding.unbound(tenant)], NO_QUOTA)

    def without_loans(self, tenant: str, now: datetime) -> Quota:
        """The same, cluster-wide."""
        return self._cluster_wide({tenant: self.raw_without_loans(tenant, now)}, tenant, self._without_loans(tenant))

    def refusal(self, target: Target, origin: Origin) -> str | None:
        """Why this target must not be proposed or applied: it is a cut that would not hold the tenant."""
        stored = self._stored(target.tenant, origin)
        cuts = [key for key in target.limits if target.quota.limit(key) < stored.limit(key)]
        return self.binding.refusal(target.tenant, cuts)

    def under(self, tenant: str, origin: Origin) -> tuple[Quota, tuple[Window, ...]]:
        """What a new proposal takes the place of. A stopgap or an override lies over whatever binds the tenant now."""
        if origin in _LASTING:
            return self.base(tenant), self.windows(tenant)
        return self.live(tenant), ()

    def _without_loans(self, entry: str) -> list[Proposal]:
        return [p for p in self.layers.get(entry, ()) if p.state in IN_FORCE and not p.is_loan]

    def _stored(self, tenant: str, origin: Origin) -> Quota:
        """The quota that a proposal of this origin would lie over, whether or not it binds."""
        if origin not in _LASTING:
            return self._cluster_wide(self.raw, tenant, self.layers.get(tenant, ()))
        entries = precedence(tenant) + (DEFAULT_PAIR,) * (DEFAULT_PAIR in self.raw)
        quota = self._cluster_wide({entry: self._raw_base(entry) for entry in entries}, tenant)
        for layer in self.lasting(tenant):  # as approved, whatever the spread has done since
            if layer.origin is not Origin.FOUND:
                quota = layer.target.quota.over(quota).keeping(layer.target.keep, quota)
        return quota

    def _raw_base(self, entry: str) -> Quota:
        return layered(self.original(entry), self.lasting(entry))

    def _cluster_wide(self, raw: dict[str, Quota], tenant: str, layers: Sequence[Proposal] = ()) -> Quota:
        """Each resource is converted as it was by the topmost of these layers that sets it."""
        bound = effective(raw, tenant)
        quota = self.spread(tenant).from_raw(bound)
        for layer in layers:
            if layer.origin is not Origin.FOUND:
                quota = layer.spread.from_raw(bound).keeping(layer.target.keep, quota)
        return Quota.build(lambda r: quota[r] if bound.limit(r) < NEVER_REACHED.limit(r) else None)


def binding_of(raw: Mapping[str, Quota], health: Health, proposals: Iterable[Proposal], policy: Policy) -> Binding:
    plugin = health.settings.quota_plugin if health.settings and not policy.cluster.plugin_honours_quotas else None
    exceeded = {(proposal.tenant, resource) for proposal in proposals for resource in proposal.exceeded}
    is_metered = policy.cluster.platform.per_broker and bool(policy.history and policy.history.kind == "prometheus")
    return Binding(raw, plugin, exceeded, is_metered)


def read_binding(store: Store, policy: Policy) -> Binding:
    """Quick, where nothing else of `InForce` is needed."""
    health, not_binding = store.facts.get(HEALTH) or Health(), store.proposals.find([State.NOT_BINDING])
    return binding_of(store.quotas.seen(), health, not_binding, policy)


def read_standing(store: Store, policy: Policy) -> Standing:
    in_force = InForce(store, policy)
    lasting = (layer for tenant in in_force.layers for layer in in_force.lasting(tenant))
    ours = {layer.tenant: layer for layer in lasting if layer.origin is not Origin.FOUND}  # the topmost of each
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
        binding=in_force.binding,
        estimates=last_plan.capacity if last_plan else {},
    )


def with_present_quota(advice: Advice, store: Store, policy: Policy) -> Advice:
    """A plan can be an hour old, and what it says is in force may have changed since."""
    if not store.facts.get(QUOTAS_READ):
        return advice
    tenant = advice.target.tenant
    in_force = InForce(store, policy, only=tenant)
    lent = [proposal for proposal in in_force.layers.get(tenant, ()) if proposal.state is State.LENT]
    texts = in_force.binding.describe(tenant, in_force.live(tenant))
    texts += [f"That includes a loan: {loan}. {p.summary}" for p in lent if (loan := Loan.of(p, in_force.raw))]
    present = (Reason(QUOTA_STAGE, text) for text in texts)
    reasons = (*present, *(reason for reason in advice.reasons if reason.stage != QUOTA_STAGE))
    return replace(advice, current=in_force.base(tenant), reasons=reasons)
