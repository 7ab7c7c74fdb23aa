"""Made-up history files, and what `usage` reads from them."""

import io
import json
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from tests.support.commands import cli

T = 1740992400  # 2025-03-03 09:00 UTC
HEAD = "timestamp,principal,ingress\n"
PLAIN = f"{HEAD}2025-03-03T09:00:00Z,007,1000\n2025-03-03T09:05:00Z,007,2000\n"
IN, IN_UTC, BYTES = ["--direction", "ingress"], ["--timezone", "UTC"], ["--unit", "B/s"]


def iso(seconds):
    """So long after T."""
    return f"{datetime.fromtimestamp(T + seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def plain(values, step=300, start=0, tenant="a"):
    return HEAD + "".join(f"{iso(start + step * i)},{tenant},{value}\n" for i, value in enumerate(values))


def prometheus(*series):
    """Each series is its labels and its values."""
    result = [{"metric": m, "values": [[T + 300 * i + 0.4, str(v)] for i, v in enumerate(s)]} for m, s in series]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def confluent(totals, **labels):
    """The rows of a flat reply."""
    keys = {f"metric.{key}": value for key, value in labels.items()}
    return [{"timestamp": iso(300 * i), "value": total, **keys} for i, total in enumerate(totals)]


def parquet(**columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), file)
    return file.getvalue()


def save(*contents):
    """In the working directory."""
    paths = [Path(f"h{number}") for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return paths


def usage(*contents, options=(), form="csv"):
    return cli("usage", *(f"--history={path}" for path in save(*contents)), "--format", form, *options)


def rates(result):
    """The last column of the plain form."""
    assert result.status == 0, result.err
    return [float(line.rpartition(",")[2]) for line in result.out.splitlines()[1:]]
