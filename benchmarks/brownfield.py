"""Whether the daemon does harm on three real brokers that already have quotas, with every setting at its default.

It approves a first wave, caps a flood, is killed in the middle of the cut, ends the cap, and rolls everything back.
It takes about 15 minutes, and exits with 1 if a target is missed.
Run from the checkout: python -m benchmarks.brownfield
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from advisor.domain.units import format_rate
from tests.support.brownfield import LONGEST_MUTE, PRESSURE, TOLERANCE, Outcome, Timing, play


def show_measurements(outcome: Outcome) -> None:
    print(f"\n{'Stage':<12}{'Said to be in force':<60}{'Clients':<22}{'Allowed':>10}{'Measured':>11}")
    for measurement in outcome.measurements:
        bucket, claim = measurement.bucket, measurement.bucket.claim
        said = f"{claim.entry}: {claim.rate} {claim.direction}{' per broker' * claim.is_per_broker}"
        clients = ", ".join(map(str, bucket.clients))
        rates = f"{format_rate(bucket.allowed):>10}{format_rate(measurement.rate):>11}"
        print(f"{measurement.stage:<12}{said:<60}{clients:<22}{rates}  {measurement.rate / bucket.allowed:.2f}")
    lengths = {measurement.stage: measurement.seconds for measurement in outcome.measurements}
    print(f"Measured over {' and '.join(f'{seconds:.0f} s' for seconds in lengths.values())}.")
    print(f"The flood went on at its own rate. The other clients asked for {PRESSURE} times what they were allowed.")


def show_clients(outcome: Outcome) -> None:
    print(f"\n{'Client':<20}{'Library':<12}{'Way':<5}{'Messages':>9}{'Lost':>6}{'Errors':>8}{'Longest mute':>14}")
    for client in outcome.clients:
        counts = f"{client.load.messages:>9,}{client.unacknowledged:>6}{len(client.load.errors):>8}"
        print(f"{client!s:<20}{client.library:<12}{client.direction:<5}{counts}{client.longest_mute:>12.1f} s")


def targets(outcome: Outcome) -> dict[str, bool]:
    clients, measurements = outcome.clients, outcome.measurements
    sent = sum(client.load.sent for client in clients if client.direction == "in")
    lost, errors = sum(client.unacknowledged for client in clients), sum(len(client.load.errors) for client in clients)
    mute, bound = max(client.longest_mute for client in clients), sum(one.binds for one in measurements)
    steps, refusal = outcome.steps, outcome.refusal.err.strip()
    return {
        f"{lost} of {sent:,} messages were lost, and clients had {errors} errors.": not (lost or errors),
        f"The longest mute was {mute:.1f} s (target: at most {LONGEST_MUTE}).": mute <= LONGEST_MUTE,
        f"{bound} of {len(measurements)} rates were within {TOLERANCE:.0%} of their quota.": bound == len(measurements),
        f"{len(outcome.unmeasured)} of {len(outcome.claims)} quotas in force went unmeasured.": not outcome.unmeasured,
        f"The cut went by {', '.join(map(format_rate, steps))} per broker.": outcome.killed_at in steps[:-1],
        f"The cap is {outcome.cap['state']}: {outcome.cap['note']}": outcome.cap["state"] == "ended",
        f"An override for billing got: {refusal}": "user=billing,client-id=invoices" in refusal,
        "The brokers' quotas are as they began, but for the outside edit.": outcome.after == outcome.expected,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=int, default=Timing.window, help="the brokers' quota.window.num")
    parser.add_argument("--interval", type=int, default=Timing.interval, help="seconds between the daemon's cycles")
    parser.add_argument("--scrape", type=int, default=Timing.scrape, help="seconds between Prometheus's scrapes")
    timing, start = Timing(**vars(parser.parse_args())), time.monotonic()

    def tell(news: str) -> None:
        print(f"{time.monotonic() - start:4.0f} s  {news}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        outcome = play(Path(folder), timing, tell)
    tell("Every client has finished.")
    show_measurements(outcome)
    show_clients(outcome)
    print()
    results = targets(outcome)
    for result, is_met in results.items():
        print(f"{'ok' if is_met else 'MISSED':<8}{result}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
