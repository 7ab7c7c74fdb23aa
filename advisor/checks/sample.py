"""The last few minutes of history, as the checks of Prometheus and of topics both look at them."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from advisor.domain.clock import SECOND, Clock, floor_time
from advisor.domain.diagnosis import Diagnosis
from advisor.domain.errors import SourceError
from advisor.domain.history import Floats, History, Signal
from advisor.policy.history import HistorySection
from advisor.policy.schema import Policy
from advisor.sources.prometheus.api import Api, Grid
from advisor.sources.prometheus.harm import read_harm

_STEPS = 10


def recent(section: HistorySection, delay: timedelta, clock: Clock) -> Grid:
    """Not on the daemon's grid, so that a fix shows as soon as it is scraped."""
    end = floor_time(clock.now() - delay, SECOND)
    return Grid(end - _STEPS * section.interval, section.interval, _STEPS)


def diagnose_signals(history: History) -> Iterator[Diagnosis]:
    if _newest(history.signals.get(Signal.PARTIAL)):
        detail = "A broker is not being scraped, or was lost within the hour, or the server's reply is partial."
        yield Diagnosis("scraping", "warning", detail, "Look at Prometheus's targets. No quota is cut meanwhile.")
    if (load := _newest(history.signals.get(Signal.LOAD))) is None:
        fix = "Export RequestHandlerAvgIdlePercent's Count, as deploy/jmx-exporter.yaml does."
        yield Diagnosis("load", "warning", "The brokers' load is not measured, so harm is judged from bytes.", fix)
    else:
        yield Diagnosis("load", "ok", f"The busiest broker is at {load:.0%}.")


def diagnose_harm(api: Api, policy: Policy, grid: Grid) -> Iterator[Diagnosis]:
    for query, match in {rule.harm.query: rule.match for rule in policy.tenants if rule.harm}.items():
        try:
            value = _newest(read_harm(api, query, grid).highest())
        except SourceError as error:
            yield Diagnosis("harm", "failed", f"For {match}: {error}")
            continue
        if value is None:
            yield Diagnosis("harm", "warning", f"The query for {match} finds nothing.")
        else:
            yield Diagnosis("harm", "ok", f"The query for {match} reads {value:.4g}.")


def _newest(values: Floats | None) -> float | None:
    return None if values is None or np.isnan(values).all() else float(values[~np.isnan(values)][-1])
