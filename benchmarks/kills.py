"""SIGKILLs spread over every stage of a change, and what the lock's next holder makes of each.

Run from the checkout: python -m benchmarks.kills
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.kills import kill_and_recover, kill_points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        points = kill_points(Path(folder), options.kills, options.seed)
    failed = 0
    for stage, point in points:
        with TemporaryDirectory() as folder:
            if faults := kill_and_recover(Path(folder), point):
                failed += 1
                print(f"Point {point} ({', '.join(stage)}): {', '.join(faults)}")
    stages = Counter(stage for stage, _ in points)
    for (phase, part), kills in sorted(stages.items()):
        print(f"{kills:3}  {phase}: {part}")
    print(f"{len(points)} kills over {len(stages)} stages; {failed} lost or repeated a change, or left a wrong record.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
