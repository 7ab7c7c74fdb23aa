"""Backfills the store from a real Prometheus, against only fetching and decoding the same replies.

Run from the checkout: python -m benchmarks.backfill
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import requests

from advisor.domain.clock import DAY, HOUR
from advisor.domain.history import STEP
from advisor.domain.quota import Resource
from advisor.sources.prometheus import PrometheusSource
from advisor.store.database import Store
from tests.support.prometheus import Prometheus, Series, history_policy, quota_series

TARGET = 1.5
START = datetime(2026, 3, 2, tzinfo=UTC)


def samples(tenants: int, brokers: int, steps: int, totals: dict[str, float]) -> Iterator[Series]:
    random = np.random.default_rng()
    for kind in ("Produce", "Fetch"):
        for broker in range(brokers):
            rates = random.lognormal(10, 2, (tenants, 1)) * random.lognormal(0, 0.3, (tenants, steps))
            totals[kind] = totals.get(kind, 0) + rates.sum()
            for tenant, row in enumerate(rates):
                yield from quota_series(kind, {f"user-{tenant}": row.tolist()}, START, STEP, instance=f"b{broker}")


def backfill(url: str, database: Path, end: datetime) -> None:
    """As the daemon does it, a day at a time."""
    with closing(PrometheusSource(history_policy(url))) as source, closing(Store.open(database, create=True)) as store:
        start = START
        while start < end:
            store.history.write(source.read(start, min(start + DAY, end), STEP))
            start += DAY


def fetch_and_decode(sent: list[requests.PreparedRequest]) -> None:
    with requests.Session() as session:
        for request in sent:
            assert json.loads(session.send(request).content)["status"] == "success"


def seconds(work: Callable[..., object], *arguments: Any) -> np.ndarray:
    """On the wall, and of this process alone."""
    before = np.array([time.perf_counter(), time.process_time()])
    work(*arguments)
    return np.array([time.perf_counter(), time.process_time()]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=1000)
    parser.add_argument("--brokers", type=int, default=3)
    parser.add_argument("--hours", type=int, default=24, help="of history; each further day repeats the same work")
    options = parser.parse_args()
    end, totals = START + options.hours * HOUR, {}
    past = samples(options.tenants, options.brokers, (end - START) // STEP, totals)

    with tempfile.TemporaryDirectory() as name, Prometheus(Path(name), past=past) as prometheus:
        database = Path(name) / "backfill.db"
        with patch.object(requests.Session, "send", autospec=True, side_effect=requests.Session.send) as send:
            ours = seconds(backfill, prometheus.url, database, end)
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        sent = [call.args[1] for call in send.call_args_list]
        floor = seconds(fetch_and_decode, sent)
        with closing(Store.open(database)) as store:
            stored = store.history.read(START, end).usage[Resource.INGRESS].mean
        assert np.isclose(stored.sum(dtype=np.float64), totals["Produce"], rtol=0.01), "the stored history is wrong"

    print(f"{options.tenants:,} tenants on {options.brokers} brokers, {options.hours} hours, {len(sent)} requests")
    print(f"backfill into the store   {ours[0]:6.1f} s, of which {ours[1]:.1f} s is our CPU; {memory:.0f} MB")
    print(f"fetch and decode alone    {floor[0]:6.1f} s, of which {floor[1]:.1f} s is our CPU")
    print(f"ratio                     {ours[0] / floor[0]:6.2f} (target {TARGET})")


if __name__ == "__main__":
    main()
