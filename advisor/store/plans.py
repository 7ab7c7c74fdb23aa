"""The daemon's latest plan. Each tenant's advice is a row, so that one tenant is quick to look up."""

import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from advisor.domain.clock import DAY, EPOCH
from advisor.domain.plan import Advice, Plan
from advisor.store.codec import decode, encode
from advisor.store.facts import Fact, Facts

_PLAN = Fact("plan", Plan)
_DAYS_OUTLINED = 10
_MADE_AT = Fact("plan made at", datetime)


class Plans:
    def __init__(self, connection: sqlite3.Connection, facts: Facts) -> None:
        self._connection = connection
        self._facts = facts

    def save(self, plan: Plan) -> None:
        """Call it inside a transaction."""
        self._facts.set(_PLAN, replace(plan, advice={}))
        self._facts.set(_MADE_AT, plan.made_at)
        findings = tuple(replace(f, summary="", evidence=(), victims=(), minutes_behind=()) for f in plan.findings)
        self._facts.set(_outline(plan.end), replace(plan, advice={}, episodes=(), default=None, findings=findings))
        self._connection.execute("DELETE FROM advice")
        rows = ((tenant, encode(advice)) for tenant, advice in plan.advice.items())
        self._connection.executemany("INSERT INTO advice VALUES (?, ?)", rows)

    def made_at(self) -> datetime | None:
        return self._facts.get(_MADE_AT)

    def outline_on(self, day: datetime) -> Plan | None:
        """The bare findings of that day's last plan, for the digest to compare with. It may be an older day's."""
        return self._facts.get(_outline(day))

    def latest(self, tenants: Sequence[str] | None = None) -> Plan | None:
        """With `tenants`, only their advice is loaded."""
        plan = self._facts.get(_PLAN)
        if plan is None:
            return None
        if tenants is None:
            rows = self._connection.execute("SELECT * FROM advice ORDER BY rowid").fetchall()
        else:
            query = "SELECT * FROM advice WHERE tenant = ?"
            rows = [row for tenant in tenants for row in self._connection.execute(query, (tenant,))]
        return replace(plan, advice={tenant: decode(Advice, body) for tenant, body in rows})


def _outline(day: datetime) -> Fact[Plan]:
    return Fact(f"plan of day {(day - EPOCH).days % _DAYS_OUTLINED}", Plan)


FACTS = (_PLAN, _MADE_AT, *(_outline(EPOCH + day * DAY) for day in range(_DAYS_OUTLINED)))
