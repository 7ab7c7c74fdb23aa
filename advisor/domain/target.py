"""The quota that a tenant should end up with."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo

from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota, Resource
from advisor.domain.window import Window


@dataclass(frozen=True, slots=True)
class Target:
    tenant: str
    quota: Quota  # safe at any hour
    tier: str | None = None
    windows: tuple[Window, ...] = ()  # each only raises the quota
    # There is no advice on these resources. `quota` repeats what is in force, and applying it leaves them alone.
    keep: tuple[Resource, ...] = ()

    @property
    def sets(self) -> tuple[Resource, ...]:
        return tuple(resource for resource in RESOURCES if resource not in self.keep)

    @property
    def limits(self) -> tuple[Resource, ...]:
        """The resources that it sets, less those whose quota it removes."""
        return tuple(resource for resource in self.sets if self.quota[resource] is not None)

    @property
    def spare_brokers(self) -> int:
        """A tier has room to lose a broker. A cap is sized to what the cluster has free, so it must bind as shown."""
        return 1 if self.tier else 0

    def at(self, moment: datetime, zone: tzinfo) -> Quota:
        return next((window.quota for window in self.windows if window.span.covers(moment, zone)), self.quota)

    def without(self, resources: Collection[Resource]) -> "Target":
        """This target, leaving these resources alone too."""
        windows = (replace(window, quota=window.quota.keeping(resources, self.quota)) for window in self.windows)
        keep = tuple(resource for resource in RESOURCES if resource in self.keep or resource in resources)
        return replace(self, windows=tuple(window for window in windows if window.quota != self.quota), keep=keep)

    def __str__(self) -> str:
        if not self.sets:
            return "as it is"
        rates = self.quota.keeping(self.keep, NO_QUOTA)
        parts = [f"{self.tier} ({rates})" if self.tier else str(rates)]
        parts += [f"{self._raised(window.quota)} {window.span}" for window in self.windows]
        return "; ".join(parts)

    def _raised(self, quota: Quota) -> Quota:
        return Quota.build(lambda resource: None if quota[resource] == self.quota[resource] else quota[resource])
