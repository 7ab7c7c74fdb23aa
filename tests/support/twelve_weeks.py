"""Twelve weeks of auto mode with nobody watching. The seed chooses every size, and when each incident comes.

The real cycle runs every five minutes and plans daily, after four weeks of history with no quotas. To save time, it
runs only each half hour while nothing is happening, unless `every_cycle` is set.
"""

import gc
import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK
from advisor.domain.history import STEP, Signal
from advisor.domain.journal import Happening
from advisor.domain.platform import Health
from advisor.domain.proposal import State
from advisor.domain.quota import DIRECTIONS, Quota
from advisor.domain.units import MB
from advisor.planning.standing import InForce
from advisor.policy.loading import parse_policy
from tests.support.faults import FaultySource
from tests.support.rig import START, Rig
from tests.support.topic_view import through_topics

BEFORE = 4 * WEEK
BROKERS = 3
MONTH = 30 * DAY
POLICY = """
cluster:
  name: twelve-weeks
  capacity: {{ingress: 400 MB/s, egress: 1200 MB/s}}
history: {{kind: {source}, url: "http://127.0.0.1:9", interval: 5m}}
mode: auto
tiers:
  xs: {{ingress: 2 MB/s, egress: 6 MB/s}}
  s: {{ingress: 5 MB/s, egress: 15 MB/s}}
  m: {{ingress: 12 MB/s, egress: 36 MB/s}}
  l: {{ingress: 30 MB/s, egress: 90 MB/s}}
  xl: {{ingress: 75 MB/s, egress: 225 MB/s}}
"""
STEADY = [f"steady-{number}" for number in range(16)]
GROWING = [f"growing-{number}" for number in range(4)]
NEW = [f"new-{number}" for number in range(4)]
JOBS = ["etl", "export"]


@dataclass(frozen=True)
class Figures:
    most_tier_changes: int  # of any steady tenant in any 30 days, after its first tier
    calm_weeks: float  # the part of well-behaved services' weeks with under 5 throttled minutes
    tenant_weeks: int
    near_smallest: float  # the part of steady services within one tier of the smallest allowed, in the worst week
    starved_minutes: tuple[float, float]  # of well-behaved services in a week: before, and on average after
    database_bytes: list[int]  # at the end of each week
    objects: list[int]  # blocks that Python has allocated, likewise
    journal: Counter
    throttled: dict[tuple[str, int], float]  # minutes, for each tenant and week that was not calm
    troubles: set[str]


class _WithoutTheUnborn:
    """No metric names a tenant before its first byte."""

    def __init__(self, source, born):
        self.delay, self.reach = source.delay, source.reach
        self._source, self._born = source, born

    def read(self, start, end, step):
        history = self._source.read(start, end, step)
        return history.only([tenant for tenant in history.tenants if self._born.get(tenant, START) < end])


class TwelveWeeks(Rig):
    def __init__(self, folder, seed=0, from_topics=False, weeks=12):
        self._random, self._weeks = np.random.default_rng(seed), weeks
        self._born = {}
        policy = parse_policy(POLICY.format(source="topics" if from_topics else "prometheus"))

        def metrics(simulated):
            source = through_topics(simulated, policy, self.clock) if from_topics else simulated
            return FaultySource(_WithoutTheUnborn(source, self._born))

        capacity = Quota(policy.cluster.capacity.ingress, policy.cluster.capacity.egress)
        super().__init__(
            folder,
            policy,
            self._workloads,
            BEFORE,
            weeks * WEEK,
            brokers=BROKERS,
            capacity=capacity,
            source=metrics,
            seed=seed,
        )

    def play(self, every_cycle=False):
        incidents = sorted(self._incidents(), key=lambda incident: incident[0], reverse=True)
        troubles, sizes, objects, near = set(), [], [], []
        for week in range(1, self._weeks + 1):
            while self.now < START + BEFORE + week * WEEK:
                while incidents and incidents[-1][0] <= self.now:
                    incidents.pop()[1]()
                if every_cycle or self.now.minute % 30 == 0 or self._is_eventful():
                    troubles.update(self.cycle.run(self.policy).troubles)
                self.clock.sleep(self.policy.history.interval)
            pages = self.store.connection.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            )
            sizes.append(pages.fetchone()[0])
            gc.collect()
            objects.append(sys.getallocatedblocks())
            near.append(np.mean([self._is_near_smallest(tenant) for tenant in STEADY]))
        weekly = {
            (tenant, week + 1): minutes
            for week in range(self._weeks)
            for tenant, minutes in self.simulated.throttled_minutes(*self._week(week)).items()
            if tenant in STEADY + GROWING + NEW and self._born.get(tenant, START) < self._week(week)[1]
        }
        return Figures(
            max(map(self._most_tier_changes, STEADY)),
            float(np.mean([minutes < 5 for minutes in weekly.values()])),
            len(weekly),
            float(min(near)),
            (self._starved(-1), float(np.mean([self._starved(week) for week in range(self._weeks)]))),
            sizes,
            objects,
            Counter(entry.kind for entry in self.journal(*State, *Happening)),
            {key: minutes for key, minutes in weekly.items() if minutes >= 5},
            troubles,
        )

    def _is_eventful(self):
        last = self.simulated.read(self.now - STEP, self.now, STEP)
        throttled = any(usage.throttled[: -len(JOBS)].any() for usage in last.usage.values())
        is_faulty = self.source.fault or self.simulated.condition.trouble
        return throttled or is_faulty or last.signals[Signal.LOAD][0] > 0.8 or self._has_just_acted()

    def _has_just_acted(self):
        return any(self.now - entry.at <= STEP for entry in self.store.journal.find(last=1))

    def _workloads(self, timeline):
        random = self._random

        def service(name, most, growth=0.0):
            peak = np.exp(random.uniform(np.log(0.3), np.log(most))) * MB
            made = timeline.service(name, peak, random.uniform(1, 3), growth)
            return replace(made, share=random.choice([1 / 3, 0.5, 1.0]))  # on one broker, a quota has no slack

        services = [service(name, 22) for name in STEADY]
        services += [service(name, 6, random.uniform(0.03, 0.08)) for name in GROWING]
        for name in NEW:  # each comes up to speed over three days
            self._born[name] = born = self._sometime(0, 0.7)
            made = service(name, 10)
            ramp = np.clip((timeline.days - (born - START) / DAY) / 3, 0, 1)
            services.append(replace(made, ingress=made.ingress * ramp, egress=made.egress * ramp))
        for row in random.choice(len(STEADY), 3, replace=False):  # consumers that are down for an hour, then catch up
            egress, down = services[row].egress, timeline.during(self._sometime(), HOUR)
            egress[down.stop : 2 * down.stop - down.start] += 0.8 * egress[down]
            egress[down.stop + (down.stop - down.start) :][: down.stop - down.start] += 0.2 * egress[down]
            egress[down] = 0
        runaway, flood = service("runaway", 5), np.zeros(timeline.steps)
        runaway.ingress[timeline.during(self._sometime(), 3 * HOUR)] = 600 * MB
        self._born["load-test"] = self._sometime()  # so it has no quota, and only the fast path can stop it
        flood[timeline.during(self._born["load-test"], 2 * HOUR)] = 900 * MB
        return [
            *services,
            replace(runaway, keeps_backlog=False),
            replace(runaway, tenant="load-test", ingress=flood, egress=0 * flood, keeps_backlog=False),
            timeline.job(JOBS[0], 900 * MB, hour=random.uniform(0.5, 4), length=30 * MINUTE),
            timeline.job(JOBS[1], 40 * MB, hour=21, length=HOUR, weekdays=[5]),
        ]

    def _incidents(self):
        def for_a_time(length, owner, name, during, after):
            begins = self._sometime()
            return (begins, lambda: setattr(owner, name, during)), (
                begins + length,
                lambda: setattr(owner, name, after),
            )

        lost = Health(BROKERS, "broker 2 is missing")
        yield from for_a_time(40 * MINUTE, self.simulated, "condition", lost, Health(BROKERS))
        yield from for_a_time(3 * HOUR, self.source, "fault", "down", None)
        yield from for_a_time(HOUR, self.source, "fault", "partial", None)
        yield self._sometime(0, 0.3), self.restart  # early, so that it hides no leak

    def _sometime(self, first=0.1, last=0.95):
        return START + BEFORE + self._random.uniform(first, last) * self._weeks * WEEK

    def _week(self, week):
        return START + BEFORE + week * WEEK, START + BEFORE + (week + 1) * WEEK

    def _starved(self, week):
        starved = self.simulated.starved_minutes(*self._week(week))
        return sum(starved[tenant] for tenant in STEADY + GROWING + NEW)

    def _is_near_smallest(self, tenant):
        """By its true demand, on the days of an ordinary week."""
        demand = self.simulated.demand[: BEFORE // self.timeline.step, :, self.simulated.tenants.index(tenant)]
        needs = dict(zip(DIRECTIONS, self.policy.headroom * demand.max(axis=0), strict=True))
        tiers, quota = list(self.policy.ladder.values()), InForce(self.store, self.policy).base(tenant)
        smallest = next(rank for rank, tier in enumerate(tiers) if all(tier[d] >= needs[d] for d in DIRECTIONS))
        return quota in tiers and abs(tiers.index(quota) - smallest) <= 1

    def _most_tier_changes(self, tenant):
        lasting = {proposal.id for proposal in self.proposals(tenant) if not proposal.is_temporary}
        entries = self.journal(State.APPLIED, State.ROLLED_BACK, tenant=tenant)
        changes = [entry.at for entry in entries if entry.proposal in lasting][1:]
        return max((sum(first <= other < first + MONTH for other in changes) for first in changes), default=0)
