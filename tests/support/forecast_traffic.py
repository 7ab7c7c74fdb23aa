"""Made-up hourly peaks, whose future is known."""

from datetime import UTC, datetime, timedelta

import numpy as np

START = datetime(2027, 1, 4, tzinfo=UTC)  # a Monday
WEEK = 168


def moments(hours, start=START, zone=UTC):
    return [(start + timedelta(hours=hour)).astimezone(zone) for hour in range(hours)]


def noisy(values, noise=0.05, seed=0):
    return (values * np.random.default_rng(seed).lognormal(0, noise, np.shape(values))).astype(np.float32)


def service(hours, start=START, zone=UTC):
    """Peaks at 150 at 14:00 on working days, and at 90 at weekends."""
    return np.array(
        [
            (100 + 50 * np.cos(2 * np.pi * (moment.hour - 14) / 24)) * (0.6 if moment.weekday() >= 5 else 1)
            for moment in moments(hours, start, zone)
        ]
    )


def job(hours, runs, start=START, zone=UTC):
    """500 in the hours for which `runs(moment)` holds, and 5 between them."""
    return np.array([500.0 if runs(moment) else 5.0 for moment in moments(hours, start, zone)])
