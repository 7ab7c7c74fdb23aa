"""Work in a child process that does not end well."""

import os
import signal
import time

import pytest

from advisor.domain.clock import MINUTE, SECOND
from advisor.domain.errors import AdvisorError
from advisor.planning.child import Child
from advisor.store.database import Store


def is_killed(store):
    os.kill(os.getpid(), signal.SIGKILL)


def hangs(store):
    time.sleep(600)


@pytest.mark.parametrize(
    ("work", "patience", "message"),
    [(is_killed, 2 * MINUTE, "status -9; -9 usually means too little memory"), (hangs, SECOND / 10, "was stopped")],
)
def test_it_is_one_message(folder, work, patience, message):
    Store.open(folder / "advisor.db", create=True).close()
    with pytest.raises(AdvisorError, match=message):
        Child(folder / "advisor.db", work).result(patience)
