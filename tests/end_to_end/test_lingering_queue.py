"""What real brokers do after a flood, in numbers: their percentile of queue time stays up for minutes."""

from datetime import UTC, datetime

import numpy as np
import pytest

from advisor.advice.live import lasting_strain
from advisor.domain.clock import MINUTE
from advisor.domain.history import History, Signal
from tests.support.prometheus import history_policy

QUEUEING = ("requests queued for over 50 ms",)


@pytest.mark.parametrize(
    ("load", "signs"),
    [
        pytest.param([0.1] * 20 + [1.0] * 3, ("load was over 80%", *QUEUEING), id="during a flood"),
        pytest.param([0.1] * 20 + [1.0] * 3 + [0.55] * 4, (), id="just after its cap"),
        pytest.param([0.1] * 20 + [1.0] * 3 + [0.55] * 11, QUEUEING, id="still queueing long after"),
        pytest.param([0.1] * 20 + [0.3] * 3, QUEUEING, id="bursts at low load"),
    ],
)
def test_queue_time_is_no_sign_of_strain_just_after_a_flood(load, signs):
    load = np.array(load, np.float32)
    signals = {Signal.LOAD: load, Signal.QUEUE_MS: np.where(load > 0.2, 270, 4).astype(np.float32)}
    recent = History(datetime(2027, 3, 1, tzinfo=UTC), MINUTE, 3, (), {}, {n: v[-3:] for n, v in signals.items()})
    earlier = {name: values[:-3] for name, values in signals.items()}

    assert lasting_strain(recent, history_policy("http://127.0.0.1:1"), earlier) == signs
