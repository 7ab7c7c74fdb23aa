"""The policy as a whole. One file describes one cluster."""

from functools import cached_property
from hashlib import sha256
from typing import Annotated

from pydantic import Field, model_validator

from advisor.domain.quota import Quota
from advisor.policy.cluster import ClusterSection
from advisor.policy.guardrails import Guardrails
from advisor.policy.history import HistorySection
from advisor.policy.matching import FirstMatch
from advisor.policy.slack import SlackSection
from advisor.policy.tenants import Event, Mode, TenantRule, Tier
from advisor.policy.values import AnyCase, Contradiction, Section, Zone

NO_RULE = TenantRule(match="*")
_PLANNING_RULES = 2  # raise it when plans that an earlier release stored must no longer be proposed


class Policy(Section):
    cluster: ClusterSection
    """The cluster that this policy describes."""
    history: HistorySection | None = None
    """Where the daemon collects usage. Without it, history comes from `import` alone."""
    timezone: Zone = "UTC"  # type: ignore[assignment]
    """For seasons, windows, deadlines and schedules."""
    mode: Annotated[Mode, AnyCase] = Mode.ADVISE
    """`advise` never writes, `approve` waits for a person, and `auto` acts within the guardrails."""
    lending: bool | None = None
    """Whether the daemon lends free capacity above tenants' quotas. By default it does in `auto` mode alone."""
    tiers: dict[str, Tier] = Field(min_length=1)
    """The quotas that services choose from, by name."""
    default_tier: str | None = None
    """The tier to advise as the default quota, which binds tenants that have none of their own."""
    headroom: float = Field(2.0, ge=1, le=10)
    """A service's quota over its forecast demand. At 2, it drains a one-hour outage within an hour."""
    tenants: tuple[TenantRule, ...] = ()
    """Rules for tenants. The first match wins."""
    events: tuple[Event, ...] = ()
    """Known surges: raised for ahead of time, and not learned from."""
    guardrails: Guardrails = Guardrails()
    """Limits on change."""
    slack: SlackSection | None = None
    """Approvals and the weekly digest."""

    @model_validator(mode="after")
    def _tiers_exist(self) -> "Policy":
        order = list(self.ladder)
        named: list[tuple[str | None, tuple[str | int, ...]]] = [(self.default_tier, ("default_tier",))]
        for index, rule in enumerate(self.tenants):
            named += [(rule.min_tier, ("tenants", index, "min_tier")), (rule.max_tier, ("tenants", index, "max_tier"))]
        for tier, path in named:
            if tier is not None and tier not in self.tiers:
                raise Contradiction(f"there is no tier {tier!r}; the tiers are {', '.join(order)}", *path)
        for index, rule in enumerate(self.tenants):
            if rule.min_tier and rule.max_tier and order.index(rule.min_tier) > order.index(rule.max_tier):
                raise Contradiction(f"{rule.min_tier} is above max_tier {rule.max_tier}", "tenants", index, "min_tier")
        return self

    @model_validator(mode="after")
    def _sections_agree(self) -> "Policy":
        if self.history and self.history.kind == "confluent-cloud" and not self.cluster.confluent:
            raise Contradiction("confluent-cloud needs cluster.confluent with the ids and keys", "history", "kind")
        for index, rule in enumerate(self.tenants):
            if self.mode is Mode.ADVISE and rule.mode in (Mode.APPROVE, Mode.AUTO):
                message = f"{rule.mode} would write, but the policy's mode is advise, which never does"
                raise Contradiction(message, "tenants", index, "mode")
        return self

    @cached_property
    def ladder(self) -> dict[str, Quota]:
        """The tiers as this platform can enforce them, smallest first."""
        has_requests = self.cluster.platform.limits_requests
        ordered = sorted(self.tiers.items(), key=lambda item: (item[1].ingress + item[1].egress, item[0]))
        return {name: tier.quota if has_requests else Quota(tier.ingress, tier.egress) for name, tier in ordered}

    def rule_for(self, tenant: str, name: str | None = None) -> TenantRule:
        index = self._first_match(tenant, name)
        return self.tenants[index] if index < len(self.tenants) else NO_RULE

    def tiers_for(self, rule: TenantRule) -> list[str]:
        """Those within its `min_tier` and `max_tier`, smallest first."""
        names = list(self.ladder)
        return names[names.index(rule.min_tier or names[0]) : names.index(rule.max_tier or names[-1]) + 1]

    def mode_for(self, tenant: str, name: str | None = None) -> Mode:
        rule = self.rule_for(tenant, name)
        return (rule.mode or self.mode) if rule.managed else Mode.ADVISE

    def lends_to(self, tenant: str, name: str | None = None) -> bool:
        mode = self.mode_for(tenant, name)
        is_on = mode is Mode.AUTO if self.lending is None else self.lending and mode is not Mode.ADVISE
        return is_on and self.cluster.writer == "advisor" and not self.rule_for(tenant, name).hard_limit

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that could change a plan."""
        cluster = self.cluster
        lending = (cluster.writer, self.lending, self.mode is Mode.AUTO)
        platform = (_PLANNING_RULES, cluster.kind, cluster.capacity, cluster.allows_windows, lending)
        return _digest(platform, self.timezone, self.tiers, self.default_tier, self.headroom, self.tenants, self.events)

    @cached_property
    def _first_match(self) -> FirstMatch:
        return FirstMatch([rule.match for rule in self.tenants])


def _digest(*values: object) -> str:
    return sha256(repr(values).encode()).hexdigest()[:16]
