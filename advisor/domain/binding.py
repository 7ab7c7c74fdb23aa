"""Whether a stored quota really binds a tenant's clients, through all eight of Kafka's levels. Quotas here are raw.

Every reason is a clause that can follow "because".
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from advisor.domain.metering import Measured, measured
from advisor.domain.platform import KAFKA_KEYS, NEVER_REACHED
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota, Resource, effective, entry_for
from advisor.domain.tenant import DEFAULT_CLIENT, DEFAULT_PAIR, DEFAULT_TENANT, Default, Entity, Name
from advisor.domain.units import count

_MOST_NAMED = 3


@dataclass(frozen=True)
class Binding:
    raw: Mapping[str, Quota] = field(default_factory=dict)
    plugin: str | None = None  # the class that decides quotas in place of the stored ones
    exceeded: Set[tuple[str, Resource]] = frozenset()  # seen to run above the quota with no throttling
    needs_user_metrics: bool = False  # history comes from the brokers' metrics for each user

    @cached_property
    def is_plain(self) -> bool:
        """Whether every stored quota simply binds, as on most clusters."""
        return not (self.plugin or self.exceeded or self._with_client)

    def limit(self, tenant: str) -> Quota:
        """The quota that holds all of this tenant's clients together. None where there is no such quota."""
        leaking = [] if self.is_plain else [key for key in RESOURCES if self.obstacle(tenant, [key])]
        return effective(self.raw, tenant).keeping(leaking, NO_QUOTA)

    def unbound(self, tenant: str) -> list[Resource]:
        """The resources in which the tenant's quota holds none of its clients.

        An entry for a named client id takes only that client away, and the rest are throttled as before.
        """
        return [] if self.is_plain else [key for key in RESOURCES if self._holds_nobody(tenant, key)]

    def obstacle(self, tenant: str, resources: Iterable[Resource]) -> str | None:
        """Why a quota of the tenant's own would not hold all of its clients, in any of these resources."""
        if self.is_plain:
            return None
        for resource in resources:
            if self.plugin:
                return f"the brokers' quota plugin, {self.plugin}, decides in place of stored quotas"
            if entries := self._overriding(tenant, resource):
                return f"the {KAFKA_KEYS[resource]} of {_listed(entries)} overrides any quota for {tenant}"
            if (entry := entry_for(self.raw, tenant, resource), resource) in self.exceeded:
                who = f"a tenant that inherits {entry}" if Entity.of(entry).is_default else entry
                return f"{who} ran well above its {KAFKA_KEYS[resource]}, and was not throttled"
        return None

    def refusal(self, tenant: str, resources: Iterable[Resource]) -> str | None:
        """Why the tenant must not be cut in these resources. A raise claims no protection, so it needs no check."""
        for resource in resources:
            if obstacle := self.obstacle(tenant, [resource]):
                return obstacle
            if self._hides_users(tenant, resource):
                key = KAFKA_KEYS[resource]
                return (
                    f"a {key} for {tenant} would make the brokers stop measuring other users; to prevent that, "
                    f"first give the default user {key}={NEVER_REACHED[resource]:.0f}, which slows nobody"
                )
        return None

    def by_client_id(self, tenant: str, resource: Resource) -> list[str]:
        """The entries for client ids that now bind some of this user's clients, in place of a quota for the user."""
        if self.is_plain or Entity.of(tenant).client is not None:
            return []
        entries = self._overriding(tenant, resource)
        # A quota for the user, or for any client id, binds every client that is left, so no weaker one counts.
        for level, weaker in ((tenant, Default.ANY), (DEFAULT_TENANT, None)):
            if self._sets(level, resource) or any(Entity.of(entry).client is Default.ANY for entry in entries):
                break
            entries += self._setting(weaker, resource)
        return list(dict.fromkeys(entries))

    def describe(self, tenant: str, quota: Quota) -> list[str]:
        """What binds a tenant's clients. `quota` is cluster-wide, and holds those with no stronger entry together."""
        entries: dict[str, list[Resource]] = {}
        for resource in RESOURCES:
            for entry in self.by_client_id(tenant, resource):
                entries.setdefault(entry, []).append(resource)
        whose = "" if not entries else " for the user as a whole" if quota == NO_QUOTA else " for its other clients"
        lines = [f"In force: {quota}{whose}."]
        for entry, keys in list(entries.items())[:_MOST_NAMED]:
            client = Entity.of(entry).client
            held = f"Its client id {client}" if isinstance(client, str) else "Each client id with no stronger entry"
            raw = NO_QUOTA.keeping(keys, self.raw[entry])
            lines.append(f"{held} is held to {raw} per broker, by the entry {entry}.")
        if len(entries) > _MOST_NAMED:
            lines.append(f"So are its clients under {count(len(entries) - _MOST_NAMED, 'more quota')} for client ids.")
        reasons = dict.fromkeys(filter(None, (self.obstacle(tenant, [resource]) for resource in RESOURCES)))
        return [*lines, *(f"A quota of its own cannot hold all that it sends, because {why}." for why in reasons)]

    def of_each_client(self, tenant: str) -> Quota:
        """What holds each of a user's client ids apart, for as long as the user has no quota of its own."""
        if Entity.of(tenant).client is not None:
            return NO_QUOTA
        return self.raw.get(DEFAULT_PAIR, NO_QUOTA).over(self.raw.get(DEFAULT_CLIENT, NO_QUOTA))

    def _holds_nobody(self, tenant: str, resource: Resource) -> bool:
        entries, is_user = self._overriding(tenant, resource), Entity.of(tenant).client is None
        takes_all = any(not is_user or Entity.of(entry).client is Default.ANY for entry in entries)
        return bool(self.plugin or takes_all or (entry_for(self.raw, tenant, resource), resource) in self.exceeded)

    def _overriding(self, tenant: str, resource: Resource) -> list[str]:
        """Stronger entries that take some of this tenant's clients. Another tenant's own entry is not one of them."""
        entity = Entity.of(tenant)
        if entity.client is None:
            return self._setting(entity.user, resource)
        if entity.user is None:
            stronger = dict.fromkeys((Entity(Default.ANY, entity.client).tenant, DEFAULT_PAIR, DEFAULT_TENANT))
            return [entry for entry in stronger if self._sets(entry, resource)]
        return []

    def _setting(self, user: Name, resource: Resource) -> list[str]:
        return [entry for entry in self._with_client.get(user, ()) if self._sets(entry, resource)]

    def _sets(self, entry: str, resource: Resource) -> bool:
        return self.raw.get(entry, NO_QUOTA)[resource] is not None

    def _hides_users(self, tenant: str, resource: Resource) -> bool:
        if not self.needs_user_metrics or self._sets(tenant, resource):
            return False
        kinds = self._one_of_each_kind[resource]
        before, after = measured(kinds, resource), measured({**kinds, tenant: NEVER_REACHED}, resource)
        return before is Measured.EVERY_USER and after is not Measured.EVERY_USER

    @cached_property
    def _with_client(self) -> dict[Name, list[str]]:
        """The entries that have a client id, by their user."""
        entries = defaultdict(list)
        for entry in sorted(entry for entry in self.raw if "client-id=" in entry):
            if (entity := Entity.of(entry)).client is not None:
                entries[entity.user].append(entry)
        return dict(entries)

    @cached_property
    def _one_of_each_kind(self) -> dict[Resource, dict[str, Quota]]:
        """Only the levels in use decide whom the brokers measure, so thousands of entries come down to eight."""
        levels = {entry: (type(entity.user), type(entity.client)) for entry in self.raw if (entity := Entity.of(entry))}
        samples = {key: {levels[entry]: entry for entry in self.raw if self._sets(entry, key)} for key in RESOURCES}
        return {key: {entry: self.raw[entry] for entry in found.values()} for key, found in samples.items()}


def _listed(entries: list[str]) -> str:
    more = f" and {len(entries) - _MOST_NAMED:,} more" if entries[_MOST_NAMED:] else ""
    return " and ".join(entries[:_MOST_NAMED]) + more
