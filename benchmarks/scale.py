"""Time and memory of the plan, the cycle and the commands, from a store with 28 days at five minutes both ways."""

import argparse
import multiprocessing
import os
import secrets
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from resource import RUSAGE_SELF, getrusage

from advisor.changes.lock import daemon_lock
from advisor.domain.clock import DAY, HOUR, MINUTE, ManualClock, floor_time

NOON = floor_time(datetime.now(UTC) - 12 * HOUR, DAY) + 12 * HOUR


def opened(tenants, seed):
    from advisor.policy.loading import load_policy
    from advisor.store.database import Store
    from benchmarks.fleet import Fleet

    return Store.open(Path("quota-advisor.db"), create=True), load_policy(Path("policy.yaml")), Fleet(tenants, seed)


def fill(tenants, seed):
    from advisor.daemon.collector import Collector
    from benchmarks.fleet import policy_text

    Path("policy.yaml").write_text(policy_text(tenants))
    store, _, fleet = opened(tenants, seed)
    Collector(store, fleet).keep(NOON)
    store.close()
    values = tenants * 2 * 28 * 288 * 3  # a mean, a peak and a share; the flag for throttling rides along
    return {"database, bytes a value": store.path.stat().st_size / values}


def age(tenants, seed):
    """Makes it what a daemon holds after months of Prometheus: 14 weeks, with request time as well."""
    from advisor.domain.history import STEP, Usage
    from advisor.domain.quota import Resource

    store, _, fleet = opened(tenants, seed)
    for ago in range(14 * 7, 0, -1):
        day = fleet.read(NOON - ago * DAY, NOON - (ago - 1) * DAY, HOUR if ago > 35 else STEP)
        sent = day.usage[Resource.INGRESS]
        day.usage[Resource.REQUEST] = Usage(sent.mean / 1e6, sent.peak / 1e6, sent.throttled & False)
        store.history.write(day)
    return {}


def plan(tenants, seed):
    start = time.perf_counter()
    from advisor.planning.refresh import refresh_plan

    store, policy, _ = opened(tenants, seed)
    refresh_plan(store, policy, NOON)
    return {"full plan, s": time.perf_counter() - start, "full plan, GB": getrusage(RUSAGE_SELF).ru_maxrss / 1e6}


def cycles(tenants, seed):
    """With a quota of ours in force for nearly every tenant, and the rest waiting."""
    from advisor.changes.decisions import approve
    from advisor.daemon.cycle import Cycle
    from advisor.domain.proposal import State

    store, policy, fleet = opened(tenants, seed)
    clock, waited, read = ManualClock(NOON), [], fleet.read

    def timed_read(*arguments):
        start = time.perf_counter()
        history = read(*arguments)
        waited.append(time.perf_counter() - start)
        return history

    def timed_cycle():
        waited.clear()
        start = time.perf_counter()
        assert not cycle.run(policy).troubles
        clock.sleep(MINUTE)
        return time.perf_counter() - start - sum(waited)

    fleet.read = timed_read
    cycle = Cycle.simulating(store, fleet, fleet, clock)
    first = timed_cycle()
    with store.transaction():
        for proposal in store.proposals.open([State.PENDING])[: -tenants // 10]:
            approve(store, proposal.id, "benchmark", clock.now())
    applying = timed_cycle()
    steady = [timed_cycle() for _ in range(25)][10:]
    return {
        "cycle that files a plan, s": first,
        "cycle that applies it, s": applying,
        "minute cycle, worst, s": max(steady),
    }


def waiting_proposals(tenants, seed):
    from advisor.domain.proposal import State

    return [(proposal.id, proposal.tenant) for proposal in opened(tenants, seed)[0].proposals.open([State.PENDING])]


def apart(work, *arguments):
    """In a new process, so that its imports and its memory are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def command(*arguments):
    start = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    child = os.posix_spawn(
        sys.executable, [sys.executable, "-m", "advisor", *arguments], os.environ, file_actions=quiet
    )
    if os.waitpid(child, 0)[1]:
        sys.exit(f"{' '.join(arguments)} failed")
    return time.perf_counter() - start


def commands(waiting):
    """The median of three runs each, with the daemon's lock held."""
    tenant = waiting[0][1]
    runs = {
        "--help": [["--help"]] * 3,
        "status": [["status"]] * 3,
        "proposals": [["proposals"]] * 3,
        "approve": [["approve", str(number)] for number, _ in waiting[:3]],
        "explain": [["explain", tenant]] * 3,
        "usage, one tenant": [["usage", tenant]] * 3,
        "report": [["report", "--output", "report.html"]] * 3,
        "digest": [["digest"]] * 3,
    }
    with daemon_lock(Path("quota-advisor.db")):
        figures = {f"{name}, s": sorted(command(*run) for run in three)[1] for name, three in runs.items()}
    return figures | {"report, MB": Path("report.html").stat().st_size / 1e6}


def measure(tenants, seed, aged):
    figures = {}
    for work in (fill, age, plan, cycles) if aged else (fill, plan, cycles):
        figures |= apart(work, tenants, seed)
    return figures | commands(apart(waiting_proposals, tenants, seed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, nargs="+", default=[100, 1_000, 10_000])
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--aged", action="store_true", help="with 14 weeks of history, and request time as well")
    options = parser.parse_args()
    columns = []
    with tempfile.TemporaryDirectory() as scratch:
        for tenants in options.tenants:
            os.chdir(tempfile.mkdtemp(dir=scratch))
            columns.append(measure(tenants, options.seed, options.aged))
    print(f"{f'Tenants (seed {options.seed})':<30}", *(f"{tenants:>8,}" for tenants in options.tenants))
    for name in columns[0]:
        print(f"{name:<30}", *(f"{column[name]:8.2f}" for column in columns))


if __name__ == "__main__":
    main()
