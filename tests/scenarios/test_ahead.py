"""The real planner and the real cycle together."""

from dataclasses import replace

import numpy as np

from advisor.domain.clock import DAY, HOUR, WEEK
from advisor.domain.history import Usage
from advisor.domain.proposal import Origin
from advisor.domain.quota import Resource
from advisor.domain.units import MB
from tests.support.bench import BRONZE, GOLD, SILVER
from tests.support.rig import START, Rig, policy, services

SALE = START + 2 * WEEK + 3 * DAY


def test_an_event_is_met_ahead_of_time(tmp_path):
    def with_sale(timeline):
        search = timeline.service("search", 6 * MB)
        search.ingress[timeline.during(SALE, DAY)] *= 4
        return [search]

    rig = Rig(tmp_path, policy(), with_sale)
    rig.settle()
    assert rig.raw("search") == SILVER
    rig.policy = policy(more=f"events: [{{from: {SALE:%F}, to: {SALE:%F}, match: search, scale: 4}}]")
    while rig.now < SALE + DAY:
        rig.clock.sleep(12 * HOUR)
        rig.run()
    assert rig.raw("search") == GOLD
    assert [proposal.origin for proposal in rig.proposals()] == [Origin.PLAN] * 2
    assert rig.simulated.throttled_minutes(START, rig.now) == {"search": 0}


def test_a_tenant_with_little_history_is_not_cut(tmp_path):
    rig = Rig(tmp_path, policy(), services, before=3 * DAY)
    rig.simulated.write({"emails": GOLD, "checkout": SILVER})
    rig.run()
    assert rig.simulated.quotas() == {"emails": GOLD, "checkout": GOLD}
    assert "a cut needs 7 days" in rig.store.plans.latest().advice["emails"].no_cut


def test_bytes_that_a_request_quota_holds_down_support_no_cut(tmp_path):
    class WithRequestTime:
        def __init__(self, simulated):
            self.simulated, self.delay, self.reach = simulated, simulated.delay, simulated.reach

        def read(self, start, end, step):
            history = self.simulated.read(start, end, step)
            time = np.full((3, history.steps), 20, np.float32)
            held = np.array([[tenant == "search"] * history.steps for tenant in history.tenants])
            return replace(history, usage={**history.usage, Resource.REQUEST: Usage.of(time, held)})

    rig = Rig(tmp_path, policy(), services, source=WithRequestTime)
    rig.simulated.write({"emails": GOLD, "search": replace(GOLD, request_percentage=20)})
    rig.settle()
    assert (rig.raw("emails"), rig.raw("search").ingress) == (BRONZE, GOLD.ingress)
    assert "request time holds it back" in rig.store.plans.latest().advice["search"].no_cut
