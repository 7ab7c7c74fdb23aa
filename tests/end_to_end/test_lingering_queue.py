"""What real brokers do after a flood, in numbers: their percentile of queue time stays up for minutes."""

from datetime import UTC, datetime

import numpy as np
import pytest

from advisor.advice.live import StrainWatch
from advisor.domain.clock import MINUTE
from advisor.domain.history import History, Signal
from tests.support.prometheus import history_policy

QUEUEING = ("requests queued for over 50 ms",)


@pytest.mark.parametrize(
    ("load", "signs"),
    [
        pytest.param([0.1] * 20 + [1.0] * 3, ("load was over 80%", *QUEUEING), id="during a flood"),
        pytest.param([0.1] * 20 + [1.0] * 3 + [0.55] * 4, (), id="just after it"),
        pytest.param([0.1] * 20 + [1.0] * 3 + [0.55] * 11, QUEUEING, id="still queueing long after"),
        pytest.param([0.1] * 20 + [0.3] * 3, QUEUEING, id="bursts at low load"),
    ],
)
def test_queue_time_is_no_sign_of_strain_just_after_a_flood(load, signs):
    assert strain_after(load) == signs


@pytest.mark.parametrize(("canary", "signs"), [(None, QUEUEING), (4, ())])
def test_queue_time_judges_a_capped_flood_where_no_canary_can(canary, signs):
    assert strain_after([0.1] * 20 + [1.0] * 3 + [0.55] * 4, capped_from=23, canary=canary) == signs


def strain_after(load, capped_from=np.inf, canary=None):
    load = np.array(load, np.float32)
    signals = {Signal.LOAD: load, Signal.QUEUE_MS: np.where(load > 0.2, 270, 4).astype(np.float32)}
    if canary:
        signals[Signal.CANARY_MS] = np.full_like(load, canary)
    watch, policy = StrainWatch(), history_policy("http://127.0.0.1:1")

    for first in range(len(load) - 2):
        seen = {name: values[first : first + 3] for name, values in signals.items()}
        recent = History(datetime(2027, 3, 1, tzinfo=UTC) + first * MINUTE, MINUTE, 3, (), {}, seen)
        found = watch.read(recent, policy, is_capping=first + 2 >= capped_from)
    return tuple(map(str, found))
