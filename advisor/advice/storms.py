"""Storms of connections and authentications. They load brokers on few bytes, so no byte quota cures them."""

from collections.abc import Iterator

import numpy as np

from advisor.domain.clock import MINUTE
from advisor.domain.history import Flags, Floats, Gauge, History
from advisor.domain.plan import Finding, FindingKind
from advisor.domain.quota import DIRECTIONS
from advisor.domain.units import format_duration

# About a tenth of what one Confluent CKU takes. Less than this troubles no cluster, however unusual it is.
FLOORS = {Gauge.CONNECTIONS: 1_800.0, Gauge.AUTHENTICATIONS: 50.0}
SURGE = 5.0  # times the tenant's median
SHORT_LIFE = 60.0  # seconds; a client that keeps connections no longer than this is reconnecting in a loop
SHORTEST = 10 * MINUTE  # in all; a deployment reconnects every client at once, but only briefly

_WORDING = {
    Gauge.CONNECTIONS: ("held up to {:,.0f} connections", "look for clients that are created and never closed"),
    Gauge.AUTHENTICATIONS: (
        "authenticated up to {:,.0f} times a second",
        "reuse clients, and look for a crash loop or too short a reconnect.backoff.ms",
    ),
}


def find_storms(history: History) -> list[Finding]:
    """At most one finding for each tenant and gauge, longest first."""
    findings = [finding for gauge in FLOORS if gauge in history.usage for finding in _storms(history, gauge)]
    return sorted(findings, key=lambda finding: (-finding.minutes, finding.principal))


def _storms(history: History, gauge: Gauge) -> Iterator[Finding]:
    levels = history.usage[gauge].mean
    highest = np.fmax.reduce(levels, axis=1, initial=0)
    for row in map(int, np.flatnonzero(highest >= FLOORS[gauge])):
        stormy = _surging(levels[row]) & ~_busier(history, row)
        if gauge is Gauge.AUTHENTICATIONS and Gauge.CONNECTIONS in history.usage:
            stormy |= history.usage[Gauge.CONNECTIONS].mean[row] < SHORT_LIFE * levels[row]
        stormy &= levels[row] >= FLOORS[gauge]
        if int(stormy.sum()) * history.step >= SHORTEST:
            yield _finding(history, gauge, row, stormy)


def _surging(values: Floats) -> Flags:
    known = values[~np.isnan(values)]
    return values > SURGE * float(np.median(known) if known.size else np.inf)


def _busier(history: History, row: int) -> Flags:
    """Where the bytes surged too: a job that starts many workers is no storm."""
    busier = np.zeros(history.steps, np.bool_)
    for direction in DIRECTIONS:
        if direction in history.usage:
            busier |= _surging(history.usage[direction].mean[row])
    return busier


def _finding(history: History, gauge: Gauge, row: int, stormy: Flags) -> Finding:
    tenant, usage = history.tenants[row], history.usage[gauge]
    steps = np.flatnonzero(stormy)
    length = len(steps) * history.step
    did, cure = _WORDING[gauge]
    return Finding(
        FindingKind.STORM,
        f"{history.names.get(tenant, tenant)} {did.format(np.nanmax(usage.peak[row, stormy]))} for "
        f"{format_duration(length)} in all. A byte quota will not cure this: {cure}.",
        principal=tenant,
        minutes=length / MINUTE,
        evidence=(
            f"Its median is {np.nanmedian(usage.mean[row]):,.0f}.",
            f"First seen {history.time(steps[0]):%Y-%m-%d %H:%M} UTC, last {history.time(steps[-1]):%Y-%m-%d %H:%M}.",
        ),
    )
