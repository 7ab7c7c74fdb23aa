from contextlib import closing

import pytest

from advisor.domain.clock import ManualClock
from tests.support.slack import TOKENS, Slack
from tests.support.slack_desk import NOW, Desk


@pytest.fixture
def clock():
    return ManualClock(NOW)


@pytest.fixture
def slack(clock, monkeypatch):
    for name, token in TOKENS.items():
        monkeypatch.setenv(name, token)
    with Slack(clock) as stand_in:
        yield stand_in


@pytest.fixture
def desk(folder, slack, clock):
    """Connected, and following the journal."""
    with closing(Desk(folder, slack, clock)) as desk:
        desk.run()
        yield desk
