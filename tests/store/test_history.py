from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.domain.clock import DAY, HOUR, MINUTE, WEEK
from advisor.domain.history import STEP, History, Signal, Usage
from advisor.domain.quota import Resource
from advisor.store.database import Store

START = datetime(2027, 3, 1, tzinfo=UTC)
IN = Resource.INGRESS
NAN = np.nan


@pytest.fixture
def store(tmp_path):
    return Store.open(tmp_path / "state.db", create=True)


def history(rows, start=START, step=STEP, **more):
    values = np.array(list(rows.values()), np.float32)
    return History(start, step, values.shape[1], tuple(rows), {IN: Usage.of(values)}, **more)


def test_zero_unknown_and_throttled_stay_apart(store):
    mean = np.array([[0, NAN, 5]], np.float32)
    usage = Usage(mean, 2 * mean, np.array([[False, False, True]]), np.array([[NAN, NAN, 0.5]], np.float16))
    load = np.array([0.1, 0.2, NAN], np.float32)
    store.history.write(History(START, STEP, 3, ("a",), {IN: usage}, {Signal.LOAD: load}, {"a": "Orders"}))

    found = store.history.read(START, START + 3 * STEP)

    for part in ("mean", "peak", "throttled", "share"):
        np.testing.assert_array_equal(getattr(found.usage[IN], part), getattr(usage, part))
    np.testing.assert_array_equal(found.signals[Signal.LOAD], load)
    assert found.names == {"a": "Orders"}
    assert store.history.extent() == (START, START + 3 * STEP)


def test_what_is_unknown_replaces_nothing(store):
    store.history.write(history({"a": [1, 2, 3]}))
    store.history.write(history({"b": [7, 7, 7], "a": [NAN, 9, NAN]}))

    assert store.history.read(START, START + 3 * STEP).usage[IN].mean.tolist() == [[1, 9, 3], [7, 7, 7]]


def test_minutes_are_kept_as_a_mean_and_a_peak(store):
    store.history.write(history({"a": [1, 1, 6, 1, 1]}, step=MINUTE))

    usage = store.history.read(START, START + STEP).usage[IN]
    assert (usage.mean.tolist(), usage.peak.tolist()) == ([[2]], [[6]])


def test_coarse_history_says_how_coarse_it_is(store):
    store.history.write(history({"a": [1, 2]}, step=DAY))

    found = store.history.read(START, START + 2 * DAY)
    assert found.coarsest == DAY
    assert found.usage[IN].mean[0, [0, 287, 288]].tolist() == [1, 1, 2]


def test_thinning_keeps_hourly_peaks_and_stops_the_file_growing(store):
    day = np.tile(np.arange(12), 24)
    sizes = []
    for number in range(20 * 7):
        store.history.write(history({f"t{n}": day for n in range(20)}, START + number * DAY))
        store.history.thin()
        sizes.append(store.connection.execute("PRAGMA page_count").fetchone()[0])

    old = store.history.read(START + 10 * WEEK, START + 10 * WEEK + HOUR, HOUR).usage[IN]
    assert (old.mean[0, 0], old.peak[0, 0]) == (5.5, 11)
    assert store.history.extent() == (START + 6 * WEEK, START + 20 * WEEK)
    assert sizes[-1] <= 1.03 * sizes[15 * 7]


def test_short_lived_client_ids_are_forgotten(store):
    for number in range(30):
        store.history.write(history({"steady": [1], f"client-id=run-{number}": [1]}, START + number * DAY))
        store.history.thin()

    assert len(store.history.tenants()) == 10
    assert store.history.read(START, START + STEP).tenants == ("steady",)


@given(
    st.lists(st.tuples(st.integers(0, 590), st.integers(1, 10), st.integers(0, 150), st.integers(1, 90)), max_size=5)
)
def test_any_pieces_read_back_as_if_laid_on_one_array(tmp_path_factory, pieces):
    store = Store.open(tmp_path_factory.mktemp("store") / "state.db", create=True)
    tenants = [f"t{n:03}" for n in range(600)]
    expected = np.full((600, 240), NAN, np.float32)
    expected[:, 0] = 0
    store.history.write(history(dict(zip(tenants, expected, strict=True))))
    for seed, (row, rows, first, steps) in enumerate(pieces):
        values = np.random.default_rng(seed).random((rows, steps), np.float32)
        expected[row : row + rows, first : first + steps] = values
        store.history.write(history(dict(zip(tenants[row:], values, strict=False)), START + first * STEP))

    np.testing.assert_array_equal(store.history.read(START, START + 240 * STEP).usage[IN].mean, expected)
