"""Twelve simulated weeks of auto mode, with growth, new tenants and incidents.

Run from the checkout: python -m benchmarks.twelve_weeks --seed 3 --source topics
"""

import argparse
import logging
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.twelve_weeks import TwelveWeeks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--source", choices=["per-tenant", "topics"], default="per-tenant")
    parser.add_argument("--every-cycle", action="store_true", help="Also those in which nothing happens. Slower.")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as folder:
        figures = TwelveWeeks(Path(folder), options.seed, options.source == "topics").play(options.every_cycle)
    before, after = figures.starved_minutes
    print(f"Most tier changes of a steady tenant in a month: {figures.most_tier_changes} (at most 1)")
    print(f"Weeks with under 5 throttled minutes: {figures.calm_weeks:.1%} of {figures.tenant_weeks} (at least 99%)")
    for (tenant, week), minutes in figures.throttled.items():
        print(f"  {tenant} in week {week}: {minutes:.0f} minutes")
    print(
        f"Steady services within a tier of the smallest, in the worst week: {figures.near_smallest:.0%} (at least 90%)"
    )
    print(f"Starved service-minutes a week: {before:,.0f} before, {after:,.0f} on average after")
    print("Database, MB by week:", *(f"{size / 1e6:.1f}" for size in figures.database_bytes))
    print("Python's allocated blocks, thousands by week:", *(f"{blocks / 1e3:.0f}" for blocks in figures.objects))
    print("Journal:", ", ".join(f"{number:,} {kind}" for kind, number in figures.journal.most_common()))
    print(f"CPU time: {time.process_time():.0f} s")


if __name__ == "__main__":
    main()
