"""When growth will carry a tenant past its tier, or the cluster past its capacity.

Every function takes hourly peaks of demand, with the policy's events left out by `outlook.without_events`.
"""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from math import inf

import numpy as np

from advisor.domain.clock import DAY, HOUR
from advisor.domain.history import Floats
from advisor.domain.plan import Finding, FindingKind
from advisor.domain.quota import Resource
from advisor.domain.units import count
from advisor.policy.schema import Policy
from models.growth import CONFIDENCE, Growth, growing
from models.series import Numbers

SOON_DAYS = 90
FURTHEST_DAYS = 365


@dataclass(frozen=True, slots=True)
class Crossing:
    """When a growing daily peak reaches a limit."""

    growth: Growth
    limit: float
    now: datetime
    earliest: datetime
    expected: datetime
    latest: datetime | None  # None: more than a year away

    @classmethod
    def of(cls, growth: Growth, limit: float, now: datetime) -> "Crossing":
        earliest, expected, latest = growth.days_until(limit)
        last = now + latest * DAY if latest <= FURTHEST_DAYS else None
        return cls(growth, limit, now, now + earliest * DAY, now + expected * DAY, last)

    def interval(self, zone: tzinfo) -> str:
        if self.latest is None:
            return f"{_date(self.earliest, zone)} at the earliest"
        earliest, latest = _date(self.earliest, zone), _date(self.latest, zone)
        return "give or take a day" if earliest == latest else f"between {earliest} and {latest}"

    def outgrows(self, tier: str, zone: tzinfo) -> str:
        if self.expected <= self.now:
            return f"has outgrown {tier}"
        return f"outgrows {tier} around {_date(self.expected, zone)} ({self.interval(zone)})"


def crossings(hourly_peaks: Floats, start: datetime, limits: Numbers) -> dict[int, Crossing]:
    """By row: the tenants that grow steadily and will soon reach their limit. An infinite limit is never reached."""
    now = start + hourly_peaks.shape[1] * HOUR
    grown = growing(hourly_peaks, limits, SOON_DAYS)
    return {row: Crossing.of(growth, float(limits[row]), now) for row, growth in grown.items()}


def next_tier_crossing(
    growth: Growth, resource: Resource, policy: Policy, now: datetime
) -> tuple[str, Crossing] | None:
    """The smallest tier that leaves this peak its headroom today, and when it no longer will, if that is in sight."""
    limits = {tier: quota.limit(resource) / policy.headroom for tier, quota in policy.ladder.items()}
    limit, tier = min(((limit, tier) for tier, limit in limits.items() if limit > growth.level), default=(inf, ""))
    return (tier, Crossing.of(growth, limit, now)) if growth.days_until(limit)[1] <= FURTHEST_DAYS else None


def outgrowing(tenant: str, resource: Resource, tier: str, crossing: Crossing, zone: tzinfo) -> Finding:
    evidence = (describe_growth(crossing.growth, resource), f"{tier} suits up to {resource.show(crossing.limit)}.")
    summary = f"{tenant} {crossing.outgrows(tier, zone)}."
    return Finding(FindingKind.OUTGROWING, summary, tenant, resource, expected=crossing.expected, evidence=evidence)


def weeks_left(hourly_total: Floats, capacity: float) -> float | None:
    """Until the peak of the cluster's (hours,) total reaches its capacity. None if that is not in sight."""
    growth = growing(hourly_total[None], np.array([capacity]), FURTHEST_DAYS).get(0)
    return growth.days_until(capacity)[1] / 7 if growth else None


def describe_weeks_left(weeks: float) -> str:
    return f"full in about {count(round(weeks), 'week')}" if weeks >= 1 else "full within a week"


def describe_growth(growth: Growth, resource: Resource) -> str:
    weekly, slowest, fastest = (resource.show(7 * rate) for rate in (growth.per_day, growth.slowest, growth.fastest))
    return (
        f"The daily peak is {resource.show(growth.level)} and grows by {weekly} a week "
        f"({CONFIDENCE:.0%} interval: {slowest} to {fastest})."
    )


def _date(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    return f"{local.day} {local:%B}"
