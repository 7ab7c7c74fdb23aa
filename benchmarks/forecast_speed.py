"""Series forecast per second, fitting included, beside Prophet in the same run. Needs the `bench` extra.

Both get 28 days of made-up hourly peaks and give quantiles for the next 7. Prophet runs on a sample, one series
after another, as it comes. Processor time is shown too, so that the ratio does not rest on the number of cores.
"""

import argparse
import logging
import os
import time
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import pandas as pd
from prophet import Prophet

from models.forecast import LEVELS, forecast

START = datetime(2027, 1, 4, tzinfo=UTC)
HISTORY, HORIZON = 28 * 24, 7 * 24


def traffic(series: int) -> np.ndarray:
    """Services with seasons and growth, every fifth a nightly job, with spikes and unknown hours throughout."""
    random, hours = np.random.default_rng(0), np.arange(HISTORY)
    phase, growth = random.integers(0, 24, (series, 1)), random.normal(0, 0.03, (series, 1))
    shape = (1 + 0.5 * np.cos(2 * np.pi * (hours - phase) / 24)) * np.where(hours % 168 >= 120, 0.7, 1)
    shape[::5] = np.where((hours - phase[::5]) % 24 < 2, 10, 0.1)
    peaks = random.lognormal(13, 2, (series, 1)) * shape * random.lognormal(growth * hours / 168, 0.15)
    peaks[random.random(peaks.shape) < 0.002] *= 8
    peaks[random.random(peaks.shape) < 0.01] = np.nan
    return peaks.astype(np.float32)


def run_prophet(peaks: np.ndarray) -> None:
    times = pd.date_range(START.replace(tzinfo=None), periods=HISTORY + HORIZON, freq="h")
    for series in peaks:
        model = Prophet().fit(pd.DataFrame({"ds": times[:HISTORY], "y": series}))
        np.quantile(model.predictive_samples(pd.DataFrame({"ds": times[HISTORY:]}))["yhat"], LEVELS, axis=1)


def measure(name: str, work: Callable[[np.ndarray], object], peaks: np.ndarray) -> np.ndarray:
    """Seconds for each series: on the clock, and of processor time with that of child processes."""
    before = np.array([time.perf_counter(), sum(os.times()[:4])])
    work(peaks)
    wall, processor = each = (np.array([time.perf_counter(), sum(os.times()[:4])]) - before) / len(peaks)
    print(
        f"{name:<14}{len(peaks):>7,} series in {wall * len(peaks):6.2f} s: {1 / wall:>7,.1f} a second, "
        f"{1000 * processor:.2f} ms of processor time each"
    )
    return each


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--sample", type=int, default=50, help="the number of series for Prophet")
    options = parser.parse_args()
    logging.disable(logging.INFO)

    peaks = traffic(options.series)
    run_prophet(peaks[:1])  # loading Stan is not counted
    measure("quota-advisor", lambda few: forecast(few, START, UTC, HORIZON), peaks[:32])
    ours = measure("quota-advisor", lambda many: forecast(many, START, UTC, HORIZON), peaks)
    wall, processor = measure("Prophet", run_prophet, peaks[: options.sample]) / ours
    print(f"{wall:.0f} times Prophet's series per second; {processor:.0f} times by processor time")


if __name__ == "__main__":
    main()
