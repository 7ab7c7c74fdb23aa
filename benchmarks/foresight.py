"""What the forecast earns: the same scenes with it, and with zeros in its place.

Run from the checkout: python -m benchmarks.foresight
"""

from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.foresight import SCENES, without_forecast


def main() -> None:
    for scene in SCENES:
        figures = []
        for setting in (nullcontext(), without_forecast()):
            with setting, TemporaryDirectory() as folder:
                figures.append(scene(Path(folder)))
        print(f"{scene.__doc__}\n  {figures[0]:,.0f} with the forecast, {figures[1]:,.0f} without")


if __name__ == "__main__":
    main()
