"""Kills a process that is carrying out changes, lets the lock's next holder go on, and says what went wrong.

The cluster is a file of the writes that landed, so it outlives the process. A run with no kill lists every point at
which the database or the cluster is about to change. The kills are dealt round the stages of those points.
"""

import json
import multiprocessing
import os
import random
import signal
import threading
from collections import Counter, defaultdict
from dataclasses import astuple, replace
from datetime import datetime
from itertools import pairwise, zip_longest

from advisor.advice.steps import Pace
from advisor.changes import decisions
from advisor.changes.lock import daemon_lock
from advisor.daemon.finishing import finish
from advisor.domain.clock import HOUR, MINUTE, SECOND, floor_time
from advisor.domain.journal import Happening
from advisor.domain.plan import Role
from advisor.domain.proposal import IN_FORCE, State
from advisor.domain.quota import NO_QUOTA, Quota, Resource
from advisor.domain.units import MB
from advisor.domain.window import Span, Window
from tests.support.bench import BRONZE, GOLD, RATES, SILVER, Bench, cap, megabytes
from tests.support.rig import START

BEGINS = START + HOUR
PHASES = {0: "proposal", 1: "cut", 6: "override", 9: "expiry", 14: "window", 18: "closing", 24: "rollback"}
PHASES |= {28: "loan", 32: "recall", 48: "end"}
EXISTING = {"checkout": BRONZE, "emails": Quota(7_654_321, None, 55)}
WINDOW = Window(Span(60 + 14, 60 + 18), megabytes(60))
ONCE = [("search", SILVER), ("checkout", GOLD), ("etl", WINDOW.quota), ("search", NO_QUOTA), *EXISTING.items()]

LOADER = {"loader": megabytes(20)}  # the one tenant that may borrow
RULES = "tenants: [{match: loader, class: batch}, {match: '*', hard_limit: true}]"


class Story(Bench):
    """Fifty minutes of every kind of change. It goes on from where the files in `folder` say it was."""

    def __init__(self, folder, at_point=lambda stage: None):
        self.landed_at = []
        self._at_point = at_point
        self._part, self._has_changes = "", False
        self._log = (folder / "cluster.jsonl").open("a+b", buffering=0)
        super().__init__(folder, "approve", RULES, RATES | {"loader": 0}, after=HOUR, lending=True)

    def begin(self, existing):
        self.simulated.write(EXISTING | LOADER)
        for tenant, first, last, rate in (("loader", 27, 34, 400), ("search", 31, 34, 40)):
            self.simulated.demand[60 + first : 60 + last, 0, self.simulated.tenants.index(tenant)] = rate * MB
        self._land, self.cluster.write = self.cluster.write, self._write
        self._log.seek(0)
        for line in self._log.read().splitlines():
            moment, *write = json.loads(line)
            self.clock.time = datetime.fromisoformat(moment)
            if write:
                self._land({write[0]: Quota(*write[1][:-1], untouched=tuple(map(Resource, write[1][-1])))})
                self.landed_at.append(self.now)
        self.wish("etl", replace(cap("etl", 4), windows=(WINDOW,)), role=Role.JOB)
        self.wish("checkout", "bronze", role=Role.JOB)
        self.wish("search", "silver")
        self.wish("emails", "bronze")
        self.store.connection.set_trace_callback(self._on_statement)

    @property
    def phase(self):
        return PHASES[max(minute for minute in PHASES if BEGINS + minute * MINUTE <= self.now)]

    def tell(self, as_command=False):
        with daemon_lock(self.path):
            if as_command and self.phase != "window":  # which a command would close
                finish(self.cycle.executor, self.cycle.watcher.collector, self.policy, self.clock, "command")
            while self.phase != "end":
                self._note()
                self._part = "collecting and proposing"
                self.cycle.watcher.cycle(self.policy)
                self._part = "deciding"
                self._decide()
                self._part = "storing the intent"
                self.cycle.act(self.policy)
                assert not self.cycle.troubles.current(), self.cycle.troubles.current()
                self.cycle.wait(self.policy, floor_time(self.now, MINUTE) + MINUTE)

    def faults(self):
        landed = self.cluster.landed
        times = Counter((tenant, after) for tenant, _, after in landed)
        states = Counter(proposal.state for proposal in self.proposals() if not proposal.is_loan)
        cuts = defaultdict(list)
        for moment, (tenant, before, after) in zip(self.landed_at, landed, strict=True):
            cuts[tenant] += [moment] * after.is_below(before)
        checks = {
            "lost": self.simulated.quotas() != EXISTING | LOADER | {"etl": megabytes(4)}
            or {proposal.state for proposal in self.proposals("loader")} != {State.RETURNED}
            or any(not times[write] for write in ONCE)
            or states != {State.APPLIED: 1, State.ENDED: 1, State.ROLLED_BACK: 2},
            "applied twice": any(before == after for _, before, after in landed) or any(times[w] > 1 for w in ONCE),
            "steps too close": any(
                b - a < Pace.of(None).interval for moments in cuts.values() for a, b in pairwise(moments)
            ),
            "journal disagrees": not self.journal_agrees()
            or self.store.quotas.seen() != self.simulated.quotas()
            or self.journal(Happening.DRIFT),
            "database broken": self.store.connection.execute("PRAGMA integrity_check").fetchall() != [("ok",)],
        }
        return [fault for fault, is_found in checks.items() if is_found]

    def close(self):
        self.store.close()
        self._log.close()

    def _decide(self):
        """As a person would, who runs a command again if it was killed before it took effect."""
        with self.store.transaction():
            if self.phase != "proposal":
                for proposal in self.proposals(None, State.PENDING):
                    self.decide(decisions.approve, proposal.id)
            if self.phase == "override" and not self.proposals("checkout"):
                self.override("checkout", "gold", 3 * MINUTE)
            if self.phase == "rollback":
                for proposal in self.proposals("search", *IN_FORCE) + self.proposals("emails", *IN_FORCE):
                    self.decide(decisions.roll_back, proposal.id)

    def _write(self, quotas):
        for tenant, raw in quotas.items():  # one by one, so that a kill can split a batch
            self._point("writing")
            self._note(tenant, astuple(raw))
            self._land({tenant: raw})
            self.landed_at.append(self.now)
        self._part = "reading back"
        return {}

    def _note(self, *write):
        self._log.write(json.dumps([self.now.isoformat(), *write]).encode() + b"\n")

    def _on_statement(self, sql):
        changes = sql.startswith(("INSERT", "REPLACE", "UPDATE", "DELETE"))
        if changes or (sql == "COMMIT" and self._has_changes):
            self._has_changes = changes
            self._point(self._part)

    def _point(self, part):
        self._at_point((self.phase, part))


def kill_points(folder, kills, seed):
    """As (stage, the point's number)."""
    points = []
    story = Story(folder, points.append)
    story.tell()
    assert story.faults() == []
    story.close()
    by_stage, dice = defaultdict(list), random.Random(seed)
    for number, stage in dice.sample(list(enumerate(points)), len(points)):
        by_stage[stage].append((stage, number))
    return [point for turn in zip_longest(*by_stage.values()) for point in turn if point][:kills]


def kill_and_recover(folder, point):
    """The faults that are found afterwards."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "advisor.store.migrations"])
    child = context.Process(target=_die_at, args=(folder, point))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    story = Story(folder)
    story.clock.sleep(2 * SECOND)
    story.tell(as_command=point % 2)
    faults = story.faults()
    story.close()
    return faults


def _die_at(folder, point):
    numbers = iter(range(10**9))

    def at_point(stage):
        if next(numbers) != point:
            return
        if point % 3:
            os.kill(os.getpid(), signal.SIGKILL)
        # The others come a moment later, which may be in the middle of a statement or a commit.
        threading.Timer(point % 10 / 50_000, os.kill, (os.getpid(), signal.SIGKILL)).start()

    Story(folder, at_point).tell()
    signal.pause()
