"""The report page, drawn from the stored plan in a child process, which gives its memory back."""

import threading
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path

from advisor.domain.clock import MINUTE
from advisor.domain.errors import AdvisorError
from advisor.planning.child import Child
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
    try:
        return Child(database, partial(_render, policy=policy, now=now)).result(_PATIENCE)
    except AdvisorError as error:
        raise AdvisorError(f"The page could not be drawn. {error}") from None


def _render(store: Store, policy: Policy, now: datetime) -> bytes:
    from advisor.reports.page import render_page

    with store.transaction(writes=False):  # so that a plan stored meanwhile is not half seen
        return render_page(StoredSubject(store, now), policy).encode()
