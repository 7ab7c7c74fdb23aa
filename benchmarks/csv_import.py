"""Times `import` of a plain CSV file beside pyarrow's parsing of it, each in a process of its own."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

STEPS = 28 * 288


def write_history(path: Path, tenants: int, by_time: bool) -> None:
    random = np.random.default_rng()
    times = np.datetime_as_string(
        np.datetime64("2026-03-02T00:00:00") + 300 * np.arange(STEPS), timezone="UTC"
    ).tolist()
    names = [f"tenant-{number}" for number in range(tenants)]
    with path.open("w") as file:
        file.write("timestamp,principal,ingress,egress\n")
        for key in times if by_time else names:
            starts = [f"{key},{name}" for name in names] if by_time else [f"{moment},{key}" for moment in times]
            rates = random.lognormal(13, 2, (2, len(starts))).astype(np.int64).tolist()
            file.writelines(map("{},{},{}\n".format, starts, *rates))


def measure(*arguments: str) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes."""
    began = time.perf_counter()
    _, status, used = os.wait4(os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ), 0)
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=1000)
    tenants = parser.parse_args().tenants
    for order in ("time", "tenant"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "history.csv")
            write_history(path, tenants, order == "time")
            parsed = measure("-c", "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])", str(path))
            imported = measure("-m", "advisor", "import", str(path), "--database", f"{folder}/state.db")
            print(f"{path.stat().st_size / 1e6:.0f} MB in order of {order}")
        for name, (seconds, cpu, memory) in (("pyarrow", parsed), ("import", imported)):
            print(f"  {name:8}{seconds:6.2f} s, {cpu:6.2f} s of CPU, {memory:5.0f} MB")
        print(f"  ratio {imported[0] / parsed[0]:.1f} (target 3), in CPU {imported[1] / parsed[1]:.1f}", flush=True)


if __name__ == "__main__":
    main()
