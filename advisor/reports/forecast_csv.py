"""The forecast as CSV. Arrow formats it, since 10,000 tenants make over three million rows."""

import sys
from collections.abc import Sequence

import numpy as np

from advisor.domain.clock import HOUR
from advisor.planning.forecasts import Prospect
from advisor.reports.usage import csv_cell
from models.series import blocks

LEVEL_NAMES = ("p50", "p90", "p95", "p99")


def write_csv(prospects: Sequence[Prospect]) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    print("principal,direction,timestamp", *LEVEL_NAMES, sep=",", flush=True)
    for made in prospects:
        hours = made.outlook.quantiles.shape[1]
        times = pa.array(f"{made.outlook.start + hour * HOUR:%Y-%m-%dT%H:%M:%SZ}" for hour in range(hours))
        for block in blocks(len(made.rows)):
            rows = made.rows[block]
            names = pa.array(csv_cell(made.peaks.tenants[row]) for row in rows)
            tenant, hour = np.divmod(np.arange(len(rows) * hours), hours)
            rates = (
                pa.array(level.ravel()).cast("string") for level in made.outlook.quantiles[rows].transpose(2, 0, 1)
            )
            lines = pc.binary_join_element_wise(
                names.take(tenant), made.peaks.direction.value, times.take(hour), *rates, ","
            )
            sys.stdout.buffer.write("\n".join([*lines.to_pylist(), ""]).encode())
