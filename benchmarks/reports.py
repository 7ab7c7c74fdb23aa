"""Time, memory and size of `report` and `digest`, from a database that holds 28 days, a plan and its proposals."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from planner import traffic

from advisor.changes.drafting import draft
from advisor.changes.ledger import Ledger
from advisor.domain.clock import DAY, floor_time
from advisor.domain.history import STEP, History
from advisor.domain.proposal import Origin
from advisor.domain.quota import DIRECTIONS
from advisor.domain.units import MB
from advisor.planning.plans import compute_plan
from advisor.planning.standing import InForce
from advisor.planning.subject import RECENT, StoredSubject
from advisor.policy.loading import load_policy
from advisor.store.database import Store


def prepare(database: Path, policy_file: Path, tenants: int) -> None:
    capacity = tenants * 2 * MB
    tiers = ", ".join(f"t{n}: {{ingress: {n} MB/s, egress: {n} MB/s}}" for n in (2, 8, 32, 128, 512))
    rate = f"{capacity:.0f} B/s"
    policy_file.write_text(f"cluster: {{name: big, capacity: {{ingress: {rate}, egress: {rate}}}}}\ntiers: {{{tiers}}}")
    policy, store, now = load_policy(policy_file), Store.open(database, create=True), floor_time(datetime.now(UTC), DAY)
    days = np.arange(RECENT // STEP) * (STEP / DAY)
    names = tuple(f"team-{number % 300}-service-{number}" for number in range(tenants))
    for direction in DIRECTIONS:
        store.history.write(
            History(now - RECENT, STEP, len(days), names, {direction: traffic(tenants, days, capacity)})
        )
    plan, in_force = compute_plan(StoredSubject(store, now), policy), InForce(store, policy)
    with store.transaction():
        store.plans.save(plan)
        for advice in plan.advice.values():
            Ledger(store, now).file(draft(policy, in_force, advice.target, None, Origin.PLAN, advice.summary, now))
    store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=10_000)
    tenants = parser.parse_args().tenants
    with tempfile.TemporaryDirectory() as folder:
        database, policy, output = (Path(folder, name) for name in ("big.db", "policy.yaml", "output.html"))
        with ProcessPoolExecutor(1) as pool:  # apart, since a command's peak memory starts from its parent's
            pool.submit(prepare, database, policy, tenants).result()
        for command in ("report", "digest"):
            arguments = [command, f"--policy={policy}", f"--database={database}", f"--output={output}"]
            start = time.perf_counter()
            child = os.posix_spawn(sys.executable, [sys.executable, "-m", "advisor", *arguments], os.environ)
            _, status, used = os.wait4(child, 0)
            if status:
                sys.exit(f"{command} failed")
            print(
                f"{command} of {tenants:,} tenants: {time.perf_counter() - start:.1f} s, "
                f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1e6:.2f} GB, "
                f"a file of {output.stat().st_size / 1e6:.2f} MB"
            )


if __name__ == "__main__":
    main()
