"""Lending on three real brokers, with Prometheus's lag and every interval at its default.

A service triples past its quota. A job starts ten hours early and takes all that it gets. A second service then
triples and needs the job's room. At last the daemon gets SIGTERM while all three are borrowing.
It takes about 14 minutes on two idle cores, and exits with 1 if a target is missed.
Run from the checkout: python -m benchmarks.lending
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from advisor.domain.units import format_rate
from tests.support.brownfield import LONGEST_MUTE, Timing
from tests.support.lending import BUSY_RATE, CAPACITY, JOB, SERVICES, SURGE, Scene, shared_cluster

LONGEST_THROTTLED, JOB_SETTLES, RECOVERY = 3, 3, 5  # intervals, which are minutes by default
LEAST_USE = 0.8  # of what is free
MOST_LATENCY = 2  # times the quiet p99

FIRST, SECOND = SERVICES
Results = dict[str, bool]


class Run:
    """One method for each act, in order. Each gives its findings, and whether they meet their targets."""

    def __init__(self, scene: Scene, timing: Timing) -> None:
        self.scene, self.timing, self.start = scene, timing, time.monotonic()
        self.stretch = 3 * timing.window  # whole quota windows, since bursts repeat with them
        self.quiet = 0.0
        users = "".join(f"{user:>11}{'per broker':>11}" for user in scene.clients)
        print(f"{'Until':>7}{users}", *(f"p99 of {user}".rjust(16) for user in SERVICES))

    def watch(self, seconds: float) -> tuple[float, float]:
        """Prints each tenant's rate and quota over the coming seconds, and gives their start and end."""
        scene, start = self.scene, time.monotonic()
        time.sleep(seconds)
        end = time.monotonic()
        rates = (rate for user in scene.clients for rate in (scene.rate([user], start, end), scene.quota(user)))
        tails = "".join(f"{1000 * scene.p99(user, start, end):>14,.1f} ms" for user in SERVICES)
        print(f"{end - self.start:5.0f} s{''.join(f'{format_rate(rate):>11}' for rate in rates)}{tails}", flush=True)
        return start, end

    def triple(self) -> Results:
        scene, mutes, limit = self.scene, self.scene.mutes[FIRST], LONGEST_THROTTLED * self.timing.interval
        self.quiet = scene.p99(SECOND, *self.watch(self.stretch))
        print(f"{FIRST} triples to {format_rate(SURGE)}.")
        scene.clients[FIRST].rate, start = SURGE, time.monotonic()
        while time.monotonic() - start < 2 * limit:
            since, _ = self.watch(2 * self.timing.window)
            if scene.is_borrowing(FIRST) and all(end < since for _, end in mutes):
                break
        seconds = max(end for _, end in mutes) - mutes[0][0] if mutes else 0
        said = f"{FIRST} was throttled for {seconds:.0f} s, from its first mute to the end of its last"
        return {f"{said} (target: under {limit}).": seconds < limit}

    def start_the_job(self) -> Results:
        scene = self.scene
        print(f"{JOB} starts, flat out.")
        scene.clients[JOB].rate, start = None, time.monotonic()
        for _ in range(2 * JOB_SETTLES):
            self.watch(self.timing.interval / 2)
        since, end = self.watch(2 * self.stretch)
        used, free = scene.rate([JOB], since, end), CAPACITY - scene.rate(SERVICES, since, end)
        overall = scene.rate([JOB], start, end) / (CAPACITY - scene.rate(SERVICES, start, end))
        said = f"From {since - start:.0f} s on, {JOB} used {format_rate(used)} of the {format_rate(free)} free"
        target = f"(target: at least {LEAST_USE:.0%}). Counted from its start, it used {overall:.0%}."
        return {f"{said}, or {used / free:.0%} {target}": used >= LEAST_USE * free}

    def need_the_room(self) -> Results:
        scene, limit = self.scene, RECOVERY * self.timing.interval
        print(f"{SECOND} triples to {format_rate(SURGE)}.")
        scene.clients[SECOND].rate, start = SURGE, time.monotonic()
        spans = [self.watch(start + limit * (n + 1) / 10 - time.monotonic()) for n in range(10)]
        tails = [scene.p99(SECOND, *span) for span in spans]
        slow = [end - start for (_, end), tail in zip(spans, tails, strict=True) if tail > MOST_LATENCY * self.quiet]
        total = scene.rate(scene.clients, spans[-1][1] - 2 * self.stretch, spans[-1][1])
        said = f"{SECOND}'s p99 was {1000 * self.quiet:.1f} ms when quiet, {max(tails):.1f} s at worst"
        last = f"{1000 * tails[-1]:.1f} ms by {limit} s, or {tails[-1] / self.quiet:.2f} times quiet"
        target = f"(target: at most {MOST_LATENCY}). It was last above that by {max(slow, default=0):.0f} s."
        return {
            f"{said}, and {last} {target}": tails[-1] <= MOST_LATENCY * self.quiet,
            f"The three then sent {format_rate(total)} (capacity: {format_rate(CAPACITY)}).": total <= CAPACITY,
        }

    def terminate(self) -> Results:
        scene, start = self.scene, time.monotonic()
        borrowers = sum(map(scene.is_borrowing, scene.clients))
        print("The daemon gets SIGTERM.")
        status = scene.terminate()
        said = (
            f"SIGTERM found {borrowers} loans, and the daemon ended with {status} in {time.monotonic() - start:.0f} s."
        )
        is_restored = scene.kafka.quotas() == scene.base
        for user in scene.clients:
            scene.clients[user].rate = BUSY_RATE if user in SERVICES else 0
        return {
            said: borrowers > 0 and status == 0,
            "The brokers' quotas are as they were before the loans.": is_restored,
        }


def deliveries(scene: Scene) -> Results:
    clients = scene.clients.values()
    sent, lost = sum(client.sent for client in clients), sum(client.sent - client.messages for client in clients)
    mutes = (end - start for mutes in scene.mutes.values() for start, end in mutes)
    mute = max(scene.clients[JOB].longest_throttle, *mutes)
    return {
        f"{lost} of {sent:,} messages were lost.": not lost,
        f"The longest mute was {mute:.1f} s (target: at most {LONGEST_MUTE}).": mute <= LONGEST_MUTE,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", type=int, default=Timing.window, help="the brokers' quota.window.num")
    parser.add_argument("--interval", type=int, default=Timing.interval, help="seconds between the daemon's cycles")
    parser.add_argument("--scrape", type=int, default=Timing.scrape, help="seconds between Prometheus's scrapes")
    timing = Timing(**vars(parser.parse_args()))

    with tempfile.TemporaryDirectory() as folder, shared_cluster(Path(folder), timing) as scene:
        run = Run(scene, timing)
        results = run.triple() | run.start_the_job() | run.need_the_room() | run.terminate()
        journal = scene.advisor.journal()
    results |= deliveries(scene)

    print()
    for entry in journal:
        if entry["kind"] not in ("intent", "written"):
            print(f"{entry['at'][11:19]}  {entry['kind']:<10}{entry.get('tenant') or '':<10}{entry['text']}")
    print()
    for result, is_met in results.items():
        print(f"{'ok' if is_met else 'MISSED':<8}{result}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
