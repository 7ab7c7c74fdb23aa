"""The report page, drawn from the stored plan in a child process, which gives its memory back."""

import multiprocessing
import os
import signal
import threading
from contextlib import closing
from datetime import datetime
from multiprocessing.connection import Connection
from pathlib import Path

from advisor.domain.clock import MINUTE
from advisor.domain.errors import AdvisorError
from advisor.domain.units import format_duration
from advisor.planning.subject import StoredSubject
from advisor.policy.schema import Policy
from advisor.store.database import Store

_PATIENCE = 5 * MINUTE


class Page:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._drawing = threading.Lock()
        self._html = b""
        self._drawn_from: object = None

    def html(self, policy: Policy, now: datetime) -> bytes:
        """It is drawn again only once the plan or the journal has moved."""
        with self._drawing:
            with closing(Store.open(self._database)) as store:
                plan = StoredSubject(store, now).stored_plan(policy, tenants=[])
                if plan is None:  # the page would make one, which is the planner's job
                    raise AdvisorError("There is no plan under this policy yet. One is made once history is in.")
                state = plan.made_at, plan.policy, store.journal.last_id()
            if state != self._drawn_from:
                self._html, self._drawn_from = _draw(self._database, policy, now), state
            return self._html


def _draw(database: Path, policy: Policy, now: datetime) -> bytes:
    context = multiprocessing.get_context("spawn")  # a fork would inherit the lock
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_draw_in_child, args=(database, policy, now, theirs), daemon=True)
    with theirs:
        child.start()
    try:
        if not ours.poll(_PATIENCE.total_seconds()):
            raise AdvisorError(f"Drawing the page took over {format_duration(_PATIENCE)}.")
        return ours.recv_bytes()
    except EOFError:
        raise AdvisorError("The page could not be drawn. `quota-advisor report` shows why.") from None
    finally:
        ours.close()
        child.kill()
        child.join()


def _draw_in_child(database: Path, policy: Policy, now: datetime, pipe: Connection) -> None:
    from advisor.reports.page import render_page

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(10)
    store = Store.open(database)
    with store.transaction(writes=False):  # so that a plan stored meanwhile is not half seen
        pipe.send_bytes(render_page(StoredSubject(store, now), policy).encode())
