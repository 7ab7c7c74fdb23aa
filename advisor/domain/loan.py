"""A loan as people are told of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from advisor.domain.proposal import Proposal
from advisor.domain.quota import NO_QUOTA, Quota, Resource


@dataclass(frozen=True, slots=True)
class Loan:
    proposal: int
    principal: str
    resource: Resource
    rate: float  # cluster-wide: what the tenant may use with it
    quota: float | None  # what the tenant has without it
    since: datetime
    until: datetime | None  # unless fresh readings renew it

    @classmethod
    def of(cls, proposal: Proposal, seen: Mapping[str, Quota]) -> "Loan | None":
        """As the cluster shows it. None until it has been written."""
        (resource,) = proposal.target.sets
        raw, quota = seen.get(proposal.tenant, NO_QUOTA)[resource], proposal.current[resource]
        if raw is None or proposal.borrowing is None or raw <= proposal.borrowing.base:
            return None
        rate = raw / proposal.spread[resource]
        return cls(proposal.id, proposal.tenant, resource, rate, quota, proposal.created, proposal.until)

    def __str__(self) -> str:
        what = "request time" if self.resource is Resource.REQUEST else self.resource
        return f"{self.resource.show(self.rate)} of {what}, above its quota of {self.resource.show(self.quota)}"
