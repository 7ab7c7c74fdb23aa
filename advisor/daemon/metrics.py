"""What Prometheus is told. It is read from the store at each scrape, so a restart resets no counter."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from prometheus_client import PROCESS_COLLECTOR, CollectorRegistry, Metric, generate_latest

from advisor.advice.readings import Readings
from advisor.daemon.watcher import EPISODE_SINCE
from advisor.domain.binding import Binding
from advisor.domain.history import History
from advisor.domain.journal import Happening
from advisor.domain.proposal import OPEN, State
from advisor.domain.quota import RESOURCES, Resource
from advisor.planning.standing import read_binding
from advisor.policy.schema import Policy
from advisor.reports.status import read_status
from advisor.store.database import Store

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MOST_TENANTS = 50  # for each resource, so that the number of series does not grow with the cluster

_NEAR_QUOTA = 0.9
# Shown as 0 while all is well, so that a graph has no gaps.
_STEPS = ("audit topic", "canary", "cluster", "cycle", "database", "deciding", "history", "planning", "policy", "slack")
_OUTCOMES = tuple(state for state in State if state not in (State.PENDING, State.LENT, State.UNDOING))
_WRITES = (Happening.WRITTEN, Happening.NOT_WRITTEN)

Samples = Iterable[tuple[Mapping[str, str], float]]


@dataclass(frozen=True, eq=False)
class Scrape:
    store: Store
    policy: Policy
    readings: Readings | None
    troubled: Collection[str]
    slack_connected: bool | None
    now: datetime

    def text(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        registry.register(PROCESS_COLLECTOR)
        with self.store.transaction(writes=False):
            return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._daemon()
        yield from self._changes()
        yield from self._tenants()

    def _daemon(self) -> Iterator[Metric]:
        status = read_status(self.store, True, self.now)
        yield self._family("info", "Always 1, with the policy's mode.", [({"mode": self.policy.mode}, 1)])
        yield self._age("cycle_age", "the last cycle ended", status.last_cycle.at if status.last_cycle else None)
        yield self._age("source_lag", "the end of the newest stored usage", status.history_until)
        yield self._age("plan_age", "the last plan was made", status.planned_at)
        yield self._gauge("paused", "1 while paused.", status.paused is not None)
        yield self._gauge("recovering", "1 while quotas are only raised.", status.recovering_until is not None)
        yield self._gauge("episode", "1 while the cluster is full.", self.store.facts.get(EPISODE_SINCE) is not None)
        yield self._gauge("slack_connected", "1 while Slack's socket is open.", self.slack_connected)
        yield self._gauge("writes_in_doubt", "Writes that have not been read back.", status.writes_in_doubt)
        steps = (({"step": step}, step in self.troubled) for step in sorted({*_STEPS, *self.troubled}))
        yield self._family("trouble", "1 while this step is failing.", steps)
        states = (({"state": state}, status.proposals.get(state, 0)) for state in OPEN)
        yield self._family("proposals", "Open proposals.", states)
        lent = (
            ({"tenant": loan.principal, "resource": loan.resource}, loan.rate) for loan in status.loans[:MOST_TENANTS]
        )
        yield self._family("loan_rate", f"What a tenant may use with its loan, of the {MOST_TENANTS} largest.", lent)

    def _changes(self) -> Iterator[Metric]:
        counts = self.store.journal.counts()
        outcomes, writes = ([({"outcome": k}, counts.get(k, 0)) for k in kinds] for kinds in (_OUTCOMES, _WRITES))
        yield self._family("changes_total", "Proposals that have reached each state.", outcomes)
        yield self._family("writes_total", "Writes to the cluster.", writes)
        yield self._family("drift_total", "Changes by someone else.", [({}, counts.get(Happening.DRIFT, 0))])

    def _tenants(self) -> Iterator[Metric]:
        uses = {}
        if self.readings and self.readings.is_fresh(self.now):
            uses = quota_use(self.readings.recent, read_binding(self.store, self.policy))
        highest = (
            ({"tenant": tenant, "resource": resource}, use[tenant])
            for resource, use in uses.items()
            for tenant in heapq.nlargest(MOST_TENANTS, use, key=use.__getitem__)
        )
        near = (({"resource": r}, sum(ratio >= _NEAR_QUOTA for ratio in use.values())) for r, use in uses.items())
        yield self._family(
            "tenant_quota_use_ratio", f"Use as a share of quota, of the {MOST_TENANTS} highest.", highest
        )
        yield self._family("tenants_near_quota", f"Tenants at {_NEAR_QUOTA:.0%} of their quota or more.", near)

    def _age(self, name: str, what: str, moment: datetime | None) -> Metric:
        seconds = (self.now - moment).total_seconds() if moment else None
        return self._gauge(f"{name}_seconds", f"Time since {what}.", seconds)

    def _gauge(self, name: str, meaning: str, value: float | None) -> Metric:
        return self._family(name, meaning, [] if value is None else [({}, value)])

    def _family(self, name: str, meaning: str, samples: Samples) -> Metric:
        name = f"quota_advisor_{name}"
        family = Metric(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
        for labels, value in samples:
            # Not `cluster`, which a Prometheus on Kubernetes usually has for its own use.
            family.add_sample(name, {"kafka_cluster": self.policy.cluster.name, **labels}, float(value))
        return family


def quota_use(recent: History, binding: Binding) -> dict[Resource, dict[str, float]]:
    """Each tenant's newest reading on its busiest broker, over the quota that binds it there, if one does."""
    quotas = [binding.limit(tenant) for tenant in recent.tenants]
    uses = {}
    for resource in RESOURCES:
        if usage := recent.usage.get(resource):
            busiest = usage.mean[:, -1] * (1 if usage.share is None else np.nan_to_num(usage.share[:, -1], nan=1))
            uses[resource] = {
                tenant: amount / limit
                for tenant, amount, quota in zip(recent.tenants, busiest.tolist(), quotas, strict=True)
                if (limit := quota[resource]) and amount >= 0  # which NaN is not
            }
    return uses
