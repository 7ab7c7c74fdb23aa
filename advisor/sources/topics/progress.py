"""How far each consumer group moved in each step, from readings of its committed offsets. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from advisor.domain.history import History
from advisor.sources.topics.evidence import Offsets


@dataclass(frozen=True, slots=True)
class Reading:
    at: datetime
    offsets: Offsets


def messages_read(
    readings: Sequence[Reading], topic: str, groups: Sequence[str], frame: History
) -> NDArray[np.float64]:
    """As (groups, steps), spread evenly between two readings. Zero outside them."""
    times = [reading.at.timestamp() for reading in readings]
    edges = np.append(frame.epochs, frame.end.timestamp())
    progress = np.zeros((len(groups), frame.steps))
    if len(readings) > 1:
        for row, group in enumerate(groups):
            offsets = np.array([reading.offsets.get(topic, {}).get(group, np.nan) for reading in readings])
            moved = np.fmax(np.diff(offsets, prepend=np.nan), 0)  # a rewind, or a first commit, is no progress
            progress[row] = np.diff(np.interp(edges, times, np.cumsum(moved)))
    return progress
