"""How much more the busiest broker can carry right now. Amounts here are per broker."""

from dataclasses import dataclass
from math import inf

import numpy as np

from models.series import Numbers, zeroed
from models.thresholds import FILL, HIGH_LOAD


@dataclass(frozen=True, slots=True)
class Room:
    free: float  # until the broker is filled; below zero, so much has to be given back
    margin: float  # between filled and saturated
    reserved: float = 0.0  # for a rise that is forecast; it is not in `free`
    is_measured: bool = True  # False: neither a capacity nor the load is known


UNMEASURED = Room(inf, inf, is_measured=False)


def measure_room(level: Numbers, capacity: float | None, load: Numbers | None) -> Room:
    """`level` is the busiest broker's traffic in the last few intervals, and `load` is the cluster's in each."""
    level = zeroed(level)
    known = np.zeros(len(level), bool) if load is None else load > 0
    busy = 0.0 if load is None or not known.any() else float(load[known].mean()) / HIGH_LOAD
    carried = float(level[known].mean()) if busy else 0.0
    capacity = capacity or (carried / busy if carried else None)
    if not capacity:
        return UNMEASURED
    # Load that this resource's bytes do not explain comes from another, and takes room all the same.
    used = float(level[-1]) + max(busy * capacity - carried, 0)
    return Room(FILL * capacity - used, (1 - FILL) * capacity)
