"""Whom a change to one entry would reach besides its own tenant. The writer and the patches both refuse those."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota, effective, precedence
from advisor.domain.tenant import DEFAULT_TENANT, Entity
from advisor.policy.schema import Policy


@dataclass(frozen=True)
class Bystanders:
    policy: Policy
    live: Mapping[str, Quota]  # raw
    names: Callable[[], Mapping[str, str | None]]  # every known tenant, with its display name

    def harm(self, tenant: str, after: Quota) -> str | None:
        """Why this tenant's entry must not become this raw quota."""
        for other in self._unmanaged_under.get(tenant, ()):
            levels = {level: self.live.get(level, NO_QUOTA) for level in precedence(other)}
            if effective(levels, other) == effective(levels | {tenant: after}, other):
                continue
            if other in self._rules and not {"*", "?"}.isdisjoint(other):
                return f"It would reach whoever matches {other}, which is not managed. Name them one by one instead."
            return f"It would change the quota of {other}, which is not managed. Give {other} one of its own."
        if tenant == DEFAULT_TENANT:
            new_keys = [key for key in RESOURCES if after[key] and not self.live.get(tenant, NO_QUOTA)[key]]
            for other, raw in sorted(self.live.items()):
                if Entity.of(other).user is None and any(raw[key] for key in new_keys):
                    return f"A default user quota would switch off the quota of {other}."
        return None

    @cached_property
    def _rules(self) -> dict[str, None]:
        return dict.fromkeys(rule.match for rule in self.policy.tenants if not rule.managed)

    @cached_property
    def _unmanaged_under(self) -> dict[str, list[str]]:
        """For each entry, the unmanaged tenants that could inherit from it."""
        under: dict[str, list[str]] = {}
        if self._rules:  # a rule stands for its tenants even before they have been seen
            for tenant, name in {**self._rules, **dict.fromkeys(sorted(self.live)), **self.names()}.items():
                if not self.policy.rule_for(tenant, name).managed:
                    for level in precedence(tenant)[1:]:
                        under.setdefault(level, []).append(tenant)
        return under
