"""What would have happened under other quotas, or on a cluster of another size."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from advisor.advice.replays import Comparison
from advisor.domain.errors import AdvisorError
from advisor.domain.plan import Replay
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.target import Target
from advisor.planning.plans import load_survey
from advisor.planning.subject import Subject, known_tenants
from advisor.policy.schema import Policy
from models.series import Numbers


@dataclass(frozen=True, eq=False)
class WhatIf:
    whole: Replay
    tenants: dict[str, Replay]  # for each target, and for every job
    starved: dict[str, tuple[float, float]]  # minutes before and after, for each service that has any
    capacity: Quota  # as replayed afterwards; None: unknown, so that only quotas bind
    start: datetime
    step: timedelta
    before: dict[Resource, Numbers]  # the cluster's total in each step
    after: dict[Resource, Numbers]


def what_if(
    subject: Subject,
    policy: Policy,
    targets: Iterable[Target] = (),
    capacity: Quota = NO_QUOTA,
    plan: Iterable[Target] = (),
) -> WhatIf:
    """Tenants with no target keep their quota, and so do the resources that a target keeps.

    `targets` take the place of those in `plan`, which may also name tenants that are gone.
    """
    found = load_survey(subject, policy)
    history = found.history
    if not found.profiles:
        raise AdvisorError("The history holds no traffic to replay.")
    by_tenant = {target.tenant: target for target in plan if target.tenant in history.rows}
    by_tenant |= {target.tenant: target for target in targets}
    known_tenants(list(by_tenant), history.tenants)
    comparison = Comparison(found, by_tenant, capacity)
    rows = {history.rows[tenant] for tenant in by_tenant}.union(*(profile.jobs for profile in found.profiles.values()))
    known = {r: c.rate for r, profile in found.profiles.items() if (c := profile.demand.pressure.capacity)}
    return WhatIf(
        comparison.whole,
        {history.tenants[row]: comparison.of(row) for row in sorted(rows)},
        comparison.starved,
        capacity.over(Quota.build(known.get)),
        found.history.start,
        found.history.step,
        before={resource: outcome.total for resource, outcome in comparison.before.items()},
        after={resource: outcome.total for resource, outcome in comparison.after.items()},
    )
