"""A replay for the terminal, and as JSON."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from advisor.domain.quota import DIRECTIONS
from advisor.domain.target import Target
from advisor.domain.units import count, format_rate
from advisor.planning.whatif import WhatIf
from advisor.reports.terminal import print_table, say
from models.series import Numbers

_MOST_ROWS = 15


def print_replay(result: WhatIf, targets: Mapping[str, Target]) -> None:
    say(result.whole.summary, "bold")
    for direction in DIRECTIONS:
        if direction in result.after:
            capacity = result.capacity[direction]
            limit = f"of {format_rate(capacity)}" if capacity else "with no capacity known, so that only quotas bind"
            before, after = (format_rate(_peak(totals[direction])) for totals in (result.before, result.after))
            say(f"The cluster's {direction} peaks at {before} before and {after} after, {limit}.")

    ranked = sorted(result.tenants.items(), key=lambda item: -item[1].throttled_minutes)
    is_few = len(targets) <= _MOST_ROWS
    outcomes = [
        [tenant, str(targets.get(tenant, "as it is")), replay.outcome]
        for tenant, replay in ranked
        if replay.throttled_minutes or replay.finish_after != replay.finish_before or (is_few and tenant in targets)
    ]
    _print_some(["Tenant", "Quota", "Outcome"], outcomes)
    starved = sorted(result.starved.items(), key=lambda item: -max(item[1]))
    minutes = [[tenant, f"{before:,.0f}", f"{after:,.0f}"] for tenant, (before, after) in starved]
    _print_some(["Service", ">Starved minutes before", ">After"], minutes)


def replay_json(result: WhatIf) -> dict[str, Any]:
    whole = result.whole
    return {
        "days": whole.days,
        "starved_before": whole.starved_before,
        "starved_after": whole.starved_after,
        "summary": whole.summary,
        "cluster": {
            direction: {
                "capacity": result.capacity[direction],
                "peak_before": _peak(result.before[direction]),
                "peak_after": _peak(result.after[direction]),
            }
            for direction in result.after
        },
        "tenants": [{"principal": tenant, **asdict(replay)} for tenant, replay in result.tenants.items()],
        "starved": [
            {"principal": tenant, "before": before, "after": after}
            for tenant, (before, after) in result.starved.items()
        ],
    }


def _peak(total: Numbers) -> float:
    return float(np.max(total, initial=0))


def _print_some(headers: list[str], rows: list[list[str]]) -> None:
    if rows:
        say()
        print_table(headers, rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        say(f"And {count(len(rows) - _MOST_ROWS, 'other')}; --format json lists them.")
