"""Whether the advisor's quotas mute default Java and librdkafka clients or lose their messages, on real brokers.

The lines that begin "For contrast" do what the advisor avoids, to show that a scene can do harm. The scenes run side
by side, which takes about eight minutes, two idle cores and 12 GB of disk.
Run from the checkout: python -m benchmarks.lost_messages
"""

import logging
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from advisor.domain.platform import Health
from advisor.domain.units import MB, format_rate, format_size
from tests.support.kafka import Kafka
from tests.support.lost_messages import BRONZE, GOLD, JAVA, LIBRDKAFKA, Cut, Job, Outcome, Scenes, Sender, advised
from tests.support.workloads import JavaProducerLoad

LONGEST_MUTE = 30  # seconds
WINDOW = 11  # seconds, by Kafka's default
JAVA_TIMEOUT = 120  # seconds, by its default
LARGEST_MESSAGE = 1_048_588  # bytes, by Kafka's default
MESSAGE = 900_000  # bytes

SENDERS = [
    Sender("billing", JAVA),
    Sender("clicks", LIBRDKAFKA),
    Sender("orders", JAVA, client="web"),
    Sender("search", LIBRDKAFKA, client="indexer"),
    Sender("backfill", JAVA, rate=None),
    Sender("mirror", LIBRDKAFKA, rate=None),
]
CUT_AT_ONCE = Sender("billing-by-hand", JAVA)
JOBS = [Job("reindex", JAVA, 300 * MB, producers=8), Job("export", LIBRDKAFKA, 450 * MB)]
TOO_LOW = [replace(job, user=f"{job.user}-in-bronze") for job in JOBS]
CUT_WHILE_BUSY = Job("compact", JAVA, 300 * MB)
READER = "archive"

Result = tuple[str, bool]  # a line to print, and whether the advisor met its target


def describe(outcome: Outcome) -> str:
    return f"longest mute {outcome.longest_mute:.1f} s, lost {outcome.lost:,} of {outcome.sent:,}"


def describe_cut(cut: Cut) -> str:
    return f"{len(cut.steps)} steps to {format_rate(cut.steps[-1])} in {cut.seconds:.0f} s"


def is_harmless(outcome: Outcome) -> bool:
    return outcome.lost == 0 and outcome.longest_mute <= LONGEST_MUTE


def warm_up(producer: JavaProducerLoad) -> float:
    """Lets the other scenes' programs start, and gives the rate that the producer then has."""
    time.sleep(3 * WINDOW)
    return producer.measure(WINDOW)


def expiry(scenes: Scenes, sender: Sender) -> Result:
    lasts = 45 + 25 * SENDERS.index(sender)  # they wake in turn, so that the machine lets each reach its rate
    woken, cut, outcome = scenes.expire(sender, lasts, lead=WINDOW, stays=JAVA_TIMEOUT)
    pace = f"{'at' if sender.rate else 'flat out at'} {format_rate(woken)}"
    who = f"{sender.library} {pace}, {'user and client id' if sender.client else 'user'}"
    return f"{who}: {describe_cut(cut)}, {describe(outcome)}", is_harmless(outcome)


def one_write(scenes: Scenes, sender: Sender) -> Result:
    scenes.kafka.set_quota(sender.user, producer_byte_rate=GOLD)
    with scenes.producer(sender.user, sender.library, rate=sender.rate) as producer:
        rate = warm_up(producer)
        scenes.kafka.set_quota(sender.user, producer_byte_rate=BRONZE)
        time.sleep(WINDOW)
    who = f"{sender.library} at {format_rate(rate)}"
    return f"For contrast, {who}, cut by hand in one write: {describe(Outcome.of(producer))}", True


def first_cut(scenes: Scenes, job: Job) -> Result:
    with scenes.producer(job.user, job.library, rate=17 * MB) as producer:
        rate = warm_up(producer)
        cut = scenes.approve(job.user)
        time.sleep(2 * WINDOW)
    outcome = Outcome.of(producer)
    return f"{job.library} at {format_rate(rate)}: {describe_cut(cut)}, {describe(outcome)}", is_harmless(outcome)


def timed_run(scenes: Scenes, job: Job) -> tuple[str, Outcome]:
    start = time.monotonic()
    outcome = scenes.run(job)
    what = f"{format_size(job.total)} from {job.producers} on {job.library}"
    return f"{what} took {time.monotonic() - start:.0f} s, {describe(outcome)}", outcome


def at_floor(scenes: Scenes, job: Job) -> Result:
    floor = scenes.approve(job.user).steps[-1]
    text, outcome = timed_run(scenes, job)
    return f"At {format_rate(floor)}, {text}", is_harmless(outcome)


def in_bronze(scenes: Scenes, job: Job) -> Result:
    warned = "Messages may be lost" in scenes.override(job.user, "bronze")
    text, _ = timed_run(scenes, job)
    return f"For contrast, overridden to {format_rate(BRONZE)} with {'a' if warned else 'no'} warning, {text}", warned


def least_quota(scenes: Scenes) -> Result:
    least = scenes.approve(READER, "egress").steps[-1]
    delivered = scenes.delivers(READER, MESSAGE)
    return (
        f"At the advisor's {format_rate(least)} per broker: {'delivered' if delivered else 'NOT delivered'}",
        delivered,
    )


def least_for_default_window(scenes: Scenes) -> Result:
    user, least = f"{READER}-by-hand", Health(largest_message=LARGEST_MESSAGE).least_quota
    scenes.kafka.set_quota(user, consumer_byte_rate=least)
    delivered = "delivered" if scenes.delivers(user, MESSAGE, patience=60) else "not delivered in 60 s"
    return f"For contrast, at the {format_rate(least)} that suits the default window: {delivered}", True


def main() -> None:
    logging.getLogger("librdkafka").setLevel(logging.ERROR)  # it warns of each request that times out
    with ExitStack() as stack:

        def advise(kafka: Kafka, **tenants: list) -> Scenes:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            return stack.enter_context(advised(folder, stack.enter_context(kafka), **tenants))

        usual = advise(Kafka(rules=None), senders=[*SENDERS, CUT_AT_ONCE], jobs=[*JOBS, *TOO_LOW, CUT_WHILE_BUSY])
        short = advise(Kafka(brokers=3, settings={"quota.window.num": 3}, rules=None), readers=[READER])
        start = stack.enter_context(ThreadPoolExecutor(max_workers=20)).submit
        groups = {
            f"An override from {format_rate(BRONZE)} to {format_rate(GOLD)} ends {WINDOW} s after a producer starts": [
                *(start(expiry, usual, sender) for sender in SENDERS),
                start(one_write, usual, CUT_AT_ONCE),
            ],
            "A first cut through `approve`, from no quota": [start(first_cut, usual, CUT_WHILE_BUSY)],
            "A job runs at its base quota, at an hour when the cluster has no room": [
                *(start(at_floor, usual, job) for job in JOBS),
                *(start(in_bronze, usual, job) for job in TOO_LOW),
            ],
            f"A message of {format_size(MESSAGE)}, fetched under 1 MB/s over three brokers with quota.window.num=3": [
                start(least_quota, short),
                start(least_for_default_window, short),
            ],
        }
        results = {title: [scene.result() for scene in scenes] for title, scenes in groups.items()}

    for title, lines in results.items():
        print(title, *(f"  {text}" for text, _ in lines), sep="\n")
    met = all(is_met for lines in results.values() for _, is_met in lines)
    print(
        f"Target {'met' if met else 'MISSED'}: under the advisor's quotas, no loss and no mute over {LONGEST_MUTE} s."
    )
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
