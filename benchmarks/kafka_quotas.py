"""Sets and reads 1,000 quotas on a real broker, against calling kafka-configs.sh once for each.

Run from the checkout: python -m benchmarks.kafka_quotas
"""

import argparse
import time
from collections.abc import Callable
from contextlib import closing
from statistics import median

from advisor.clusters.kafka import KafkaCluster
from advisor.domain.quota import Quota
from advisor.policy.cluster import ClusterSection
from tests.support.kafka import Kafka

TARGET = 100


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def set_and_confirm(section: ClusterSection, quotas: dict[str, Quota]) -> None:
    with closing(KafkaCluster(section)) as cluster:
        assert not cluster.write(quotas)
        while not quotas.items() <= cluster.quotas().items():
            time.sleep(0.01)


def read(section: ClusterSection, expected: int) -> None:
    with closing(KafkaCluster(section)) as cluster:
        assert len(cluster.quotas()) == expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quotas", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=5, help="runs of each side; the median counts")
    options = parser.parse_args()
    size, samples = options.quotas, range(options.samples)

    with Kafka(rules=None) as kafka:
        section = ClusterSection(**kafka.cluster_section())
        # Each run connects and logs in anew, and writes values that differ from the last run's.
        runs = [{f"tenant-{n}": Quota(1e6 + n + run, 3e6 + n + run) for n in range(size)} for run in samples]
        ours = {
            "set": median(seconds(set_and_confirm, section, quotas) for quotas in runs),
            "read": median(seconds(read, section, size) for _ in samples),
        }
        rates = "producer_byte_rate=5000000,consumer_byte_rate=9000000"
        theirs = {
            work: median(seconds(kafka.config_command, *action, "--user", f"tenant-{n}") for n in samples)
            for work, action in (("set", ("--alter", "--add-config", rates)), ("read", ("--describe",)))
        }

    print(f"{size:,} quotas on one broker over SASL PLAIN; medians of {options.samples} runs")
    for work, elapsed in ours.items():
        print(
            f"{work:<5} {elapsed:.3f} s for all; kafka-configs.sh {theirs[work]:.2f} s for one; "
            f"{theirs[work] * size / elapsed:,.0f} times faster per quota (target {TARGET})"
        )


if __name__ == "__main__":
    main()
