"""Time and memory of one full plan: 28 days at five minutes and 13 weeks by the hour, in both directions.

The cluster has a nightly job that starves everyone, small jobs among its tenants, and some throttled services.
Making up the traffic stands in for loading it.
"""

import argparse
import resource
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from advisor.domain.clock import DAY
from advisor.domain.history import STEP, History, Usage
from advisor.domain.plan import Standing
from advisor.domain.quota import DIRECTIONS
from advisor.domain.units import MB
from advisor.planning.plans import compute_plan
from advisor.planning.subject import RECENT
from advisor.policy.loading import parse_policy
from advisor.policy.schema import Policy


def traffic(tenants: int, days: np.ndarray, capacity: float) -> Usage:
    random = np.random.default_rng(0)
    sizes = random.lognormal(0, 1, tenants)
    sizes *= 0.7 * capacity / sizes.sum()
    mean, throttled = np.empty((tenants, len(days)), np.float32), np.zeros((tenants, len(days)), bool)
    for row, size in enumerate(sizes):
        shape = 0.7 + 0.3 * np.cos(2 * np.pi * (days - random.uniform(0.5, 0.7)))
        if row % 10 == 1:
            shape = 3.0 * ((days + random.random()) % 1 < 1 / 24)
        mean[row] = size * shape * (0.9 + 0.2 * random.random(len(days), np.float32))
        if row % 50 == 2:
            throttled[row] = mean[row] > 0.9 * size
            mean[row] = np.minimum(mean[row], 0.9 * size)
    mean[0] = 1.5 * capacity * (abs(24 * (days % 1) - 3) < 1)
    mean *= capacity / np.maximum(mean.sum(axis=0), capacity)
    return Usage(mean, mean * np.float32(1.1), throttled, np.full(mean.shape, 1 / 6, np.float16))


@dataclass
class MadeUp:
    """Hands over fresh arrays, as the store does."""

    tenants: tuple[str, ...]
    capacity: float
    now: datetime = datetime(2027, 4, 5, tzinfo=UTC)

    def history(self, length: timedelta = RECENT, tenants: Sequence[str] = (), step: timedelta = STEP) -> History:
        tenants = tuple(tenants or self.tenants)
        days = np.arange(length // step) * (step / DAY)
        usage = {direction: traffic(len(tenants), days, self.capacity) for direction in DIRECTIONS}
        return History(self.now - length, step, len(days), tenants, usage)

    def standing(self, policy: Policy) -> Standing:
        return Standing(brokers=6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=10_000)
    tenants = parser.parse_args().tenants

    capacity = tenants * 2 * MB
    subject = MadeUp(tuple(f"tenant-{number}" for number in range(tenants)), capacity)
    tiers = ", ".join(f"t{n}: {{ingress: {n} MB/s, egress: {n} MB/s}}" for n in (2, 8, 32, 128, 512))
    rate = f"{capacity:.0f} B/s"
    policy = parse_policy(f"cluster: {{name: big, capacity: {{ingress: {rate}, egress: {rate}}}}}\ntiers: {{{tiers}}}")

    wall, processor = time.perf_counter(), time.process_time()

    def progress(label: str, done: float) -> None:
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        spent = f"{time.perf_counter() - wall:5.1f} s, {time.process_time() - processor:5.1f} s of CPU"
        print(f"{spent}, at most {memory:.2f} GB: {label}")

    plan = compute_plan(subject, policy, progress)
    progress(f"Planned for {len(plan.advice):,} tenants", 1)
    print(plan.findings[0].summary)


if __name__ == "__main__":
    main()
