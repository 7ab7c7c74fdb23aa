import pytest

from advisor.clusters import http
from advisor.domain.clock import ManualClock
from tests.support.confluent import KEYS, NOW, ConfluentCloud


@pytest.fixture
def clock():
    return ManualClock(NOW)


@pytest.fixture
def cloud(clock, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(http, "BACKOFF", 0)
    with ConfluentCloud(clock) as cloud:
        yield cloud
