"""Loans beside the real planner, over days."""

from dataclasses import replace

import numpy as np

from advisor.domain.clock import DAY, HOUR, WEEK
from advisor.domain.plan import Role
from advisor.domain.quota import Resource
from advisor.domain.units import MB
from advisor.planning.subject import StoredSubject
from advisor.policy.cluster import CapacitySection
from advisor.reports.digest import build_digest
from tests.support.bench import BRONZE, SILVER
from tests.support.rig import START, Rig, policy, services, with_nightly_job

BEGINS = START + 3 * WEEK


def emails_with(folder, rate, starts, length):
    def workloads(timeline):
        *others, emails = services(timeline)
        for start in starts:
            emails.ingress[timeline.during(BEGINS + start, length)] = rate * MB
        return [*others, replace(emails, keeps_backlog=False)]

    rig = Rig(folder, policy(), workloads, before=3 * WEEK)
    rig.settle()
    assert rig.raw("emails") == BRONZE
    return rig


def lasting_tier(rig):
    return [proposal.target.tier for proposal in rig.proposals("emails") if not proposal.is_temporary]


def test_a_tenant_that_keeps_borrowing_gets_the_next_tier(tmp_path):
    rig = emails_with(tmp_path, 6, [day * DAY + 10 * HOUR for day in range(4)], HOUR)
    rig.run(4 * DAY + HOUR)
    assert (lasting_tier(rig), rig.raw("emails")) == (["bronze", "silver"], SILVER)
    (loans,) = (s for s in build_digest(StoredSubject(rig.store, rig.now), rig.policy).sections if s.key == "loans")
    assert loans.lines[0] == "1 loan to 1 tenant, up from none last week."


def test_a_flood_that_loans_held_for_two_days_earns_no_higher_tier(tmp_path):
    rig = emails_with(tmp_path, 400, [HOUR], 2 * DAY)
    rig.run(3 * DAY + HOUR)
    assert lasting_tier(rig) == ["bronze"]
    assert rig.simulated.overloaded_minutes(BEGINS, rig.now) <= 15


def test_loans_do_not_wear_an_estimated_capacity_down(tmp_path):
    unstated = policy().model_copy(
        update={"cluster": policy().cluster.model_copy(update={"capacity": CapacitySection()})}
    )
    rig = Rig(tmp_path, unstated, with_nightly_job)
    rig.simulated.shows_load = False
    rig.run(6 * DAY)
    plan = rig.store.plans.latest()
    assert plan.advice["etl"].role is Role.JOB
    assert np.isclose(plan.capacity[Resource.INGRESS].rate, 100 * MB, rtol=0.03)
    assert rig.simulated.overloaded_minutes(rig.now - 5 * DAY, rig.now) <= 5
