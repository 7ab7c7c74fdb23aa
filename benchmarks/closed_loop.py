"""A small producer's latency on a real broker: when quiet, under a flood, and as the daemon caps the flood.

The broker has one I/O thread and has to compress what the flood sends. It needs two idle cores.
Every setting is at its default, so the daemon has only the broker's own metrics, and a run takes half an hour.
For two minutes with a canary, give --canary --window 2 --interval 2 --scrape 2 --stretch 20 --stretches 5.
Run from the checkout: python -m benchmarks.closed_loop
"""

import argparse
import tempfile
from itertools import takewhile
from pathlib import Path

import numpy as np

from advisor.domain.units import format_rate
from tests.support.brownfield import Timing
from tests.support.flood import Scene, bottleneck

LEAST_HARM, MOST_LEFT = 5, 2  # times the quiet p99
IDLE = "kafka_server_kafkarequesthandlerpool_brokerrequesthandleravgidlepercent_count_total"
QUEUE_MS = 'kafka_network_requestmetrics_requestqueuetimems{request="Produce",quantile="0.99"}'
TOLD = ("episode", "applied", "lent", "recalled", "loosened", "ended")


def watch(scene: Scene, label: str, seconds: int) -> float:
    """Prints the coming seconds as the small producer and the broker see them, and gives the producer's p99."""
    before = scene.flood.bytes
    latencies = scene.latencies(seconds)
    p50, p99 = 1000 * np.quantile(latencies, [0.5, 0.99])
    rate = format_rate((scene.flood.bytes - before) / seconds)
    quota = scene.kafka.quotas().get((("user", "etl"),), {}).get("producer_byte_rate")
    load, queue = (
        max((value for _, value in scene.prometheus.query(query)), default=np.nan)
        for query in (f"1 - deriv({IDLE}[{seconds}s]) / 1e9", f"avg_over_time({QUEUE_MS}[{seconds}s])")
    )
    flood = f"{rate:>11}{format_rate(quota) if quota else 'none':>11}"
    print(f"{label:>8}{p50:>9.1f}{p99:>9.1f}{flood}{load:>7.0%}{queue:>14.0f}", flush=True)
    return float(p99)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=int, default=Timing.window, help="the broker's quota.window.num")
    parser.add_argument("--interval", type=int, default=Timing.interval, help="seconds between the daemon's cycles")
    parser.add_argument("--scrape", type=int, default=Timing.scrape, help="seconds between Prometheus's scrapes")
    parser.add_argument("--canary", action="store_true", help="let the daemon time messages of its own")
    parser.add_argument("--stretch", type=int, default=60, help="seconds in each measurement")
    parser.add_argument("--stretches", type=int, default=25, help="measurements during the flood")
    options = parser.parse_args()
    timing, stretch = Timing(options.window, options.interval, options.scrape), options.stretch

    with tempfile.TemporaryDirectory() as folder, bottleneck(Path(folder), timing, options.canary) as scene:
        checkout, flood = scene.checkout, scene.flood
        print(f"{'Until':>8}{'p50, ms':>9}{'p99, ms':>9}{'Flood':>11}{'Its quota':>11}{'Load':>7}{'Queue p99, ms':>14}")
        quiet = watch(scene, "quiet", 2 * stretch)
        with flood:
            tails = [watch(scene, f"{(n + 1) * stretch} s", stretch) for n in range(options.stretches)]
        journal = scene.advisor.journal()

    print(*(f"{e['kind']}: {e['text']}" for e in journal if e["kind"] in TOLD), sep="\n")
    print(f"The flood raised p99 {max(tails) / quiet:.1f} times (target: at least {LEAST_HARM}).")
    print(f"At the end it is {tails[-1] / quiet:.2f} times its quiet level (target: at most {MOST_LEFT}).")
    if cured := len(list(takewhile(lambda tail: tail <= MOST_LEFT * quiet, reversed(tails)))):
        print(f"It has met that target since {(len(tails) - cured) * stretch} s after the flood began.")
    print(f"Lost: {checkout.sent - checkout.messages} of {checkout.sent:,} small messages, ", end="")
    print(f"{flood.sent - flood.messages} of {flood.sent:,} in the flood.")


if __name__ == "__main__":
    main()
