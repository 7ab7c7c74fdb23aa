"""A small producer's latency on a real broker: when quiet, under a flood, and once the daemon has capped the flood.

The broker has one I/O thread and has to compress what the flood sends. It needs two idle cores.
To be quick, its quota window and the daemon's intervals are 2 s. For Kafka's own, give --window 11 --settle 300.
Run from the checkout: python -m benchmarks.closed_loop
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from advisor.domain.units import format_rate
from tests.support.flood import Scene, bottleneck

STRETCH = 11  # seconds
LEAST_HARM, MOST_LEFT = 5, 2  # times the quiet p99


def report(label: str, latencies: list[float], remark: str = "") -> float:
    p50, p99 = 1000 * np.quantile(latencies, [0.5, 0.99])
    print(f"{label:<10} p50 {p50:7.1f} ms  p99 {p99:7.1f} ms  {len(latencies):>5} messages  {remark}", flush=True)
    return float(p99)


def watch(scene: Scene, label: str, seconds: float) -> float:
    before = scene.flood.bytes
    latencies = scene.latencies(seconds)
    return report(label, latencies, f"flood at {format_rate((scene.flood.bytes - before) / seconds)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=int, default=2, help="the broker's quota.window.num; Kafka's default is 11")
    parser.add_argument("--settle", type=int, default=55, help="seconds from the first cap to the measurement")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, bottleneck(Path(folder), options.window) as scene:
        advisor, checkout, flood = scene.advisor, scene.checkout, scene.flood
        quiet = watch(scene, "quiet", 2 * STRETCH)
        with flood:
            start, first = time.monotonic(), len(checkout.latencies)
            advisor.wait_until(lambda: advisor.journal(kind="applied"), "the first cap")
            took = time.monotonic() - start
            remark = f"flood at {format_rate(flood.bytes / took)}; first cap in force after {took:.0f} s"
            flooded = report("flooded", checkout.latencies[first:], remark)
            for _ in range(options.settle // STRETCH):
                watch(scene, "settling", STRETCH)
            capped = watch(scene, "capped", 2 * STRETCH)
        journal = advisor.journal()

    print(*(f"{e['kind']}: {e['text']}" for e in journal if e["kind"] in ("episode", "applied")), sep="\n")
    print(f"The flood raised p99 {flooded / quiet:.1f} times (target: at least {LEAST_HARM}).")
    print(f"Under the cap it is {capped / quiet:.2f} times its quiet level (target: at most {MOST_LEFT}).")
    print(f"Lost: {checkout.sent - checkout.messages} of {checkout.sent:,} small messages, ", end="")
    print(f"{flood.sent - flood.messages} of {flood.sent:,} in the flood.")


if __name__ == "__main__":
    main()
