"""What the "understand" commands work on: history files or the store. Neither is written to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Protocol

from advisor.domain.clock import HOUR, WEEK, floor_time
from advisor.domain.errors import AdvisorError, InputError
from advisor.domain.history import STEP, History
from advisor.domain.plan import Plan, Standing

if TYPE_CHECKING:
    from advisor.policy.schema import Policy
    from advisor.store.database import Store

RECENT = 4 * WEEK  # plans are made from this much history


class Subject(Protocol):
    @property
    def now(self) -> datetime: ...

    @property
    def store(self) -> "Store | None": ...

    def history(
        self, length: timedelta = RECENT, tenants: Sequence[str] | None = None, step: timedelta | None = None
    ) -> History:
        """The newest history, up to `length` of it. With no step, as fine as it is kept."""

    def hourly(self, start: datetime, end: datetime, tenants: Sequence[str]) -> History:
        """As much of these whole hours as there is history for."""

    def standing(self, policy: "Policy") -> Standing: ...

    def stored_plan(self, policy: "Policy", tenants: Sequence[str] | None = None) -> Plan | None:
        """The daemon's last plan, if it was made under this policy. With `tenants`, only their advice is loaded."""


@dataclass(frozen=True)
class FileSubject:
    whole: History
    store: None = None

    @property
    def now(self) -> datetime:
        return self.whole.end

    def history(
        self, length: timedelta = RECENT, tenants: Sequence[str] | None = None, step: timedelta | None = None
    ) -> History:
        history = self.whole.between(self.now - length, self.now)
        if tenants is not None:
            history = history.only(known_tenants(tenants, history.tenants))
        return history.resampled(step) if step else history

    def hourly(self, start: datetime, end: datetime, tenants: Sequence[str]) -> History:
        return self.whole.between(start, end).only(tenants).resampled(HOUR)

    def standing(self, policy: "Policy") -> Standing:
        return Standing()

    def stored_plan(self, policy: "Policy", tenants: Sequence[str] | None = None) -> None:
        return None


@dataclass(frozen=True)
class StoredSubject:
    store: "Store"
    now: datetime

    def history(
        self, length: timedelta = RECENT, tenants: Sequence[str] | None = None, step: timedelta | None = None
    ) -> History:
        extent = self.store.history.extent()
        if extent is None:
            raise AdvisorError("There is no history yet. Collect some with `run`, `import` a file, or use --history.")
        if tenants is not None:
            tenants = known_tenants(tenants, self.store.history.tenants())
        start, end = extent
        return self.store.history.read(floor_time(max(start, end - length), step or STEP), end, step or STEP, tenants)

    def hourly(self, start: datetime, end: datetime, tenants: Sequence[str]) -> History:
        oldest, _ = self.store.history.extent() or (end, end)
        return self.store.history.read(max(start, oldest), end, HOUR, tenants)

    def standing(self, policy: "Policy") -> Standing:
        from advisor.planning.standing import read_standing

        return read_standing(self.store, policy)

    def stored_plan(self, policy: "Policy", tenants: Sequence[str] | None = None) -> Plan | None:
        plan = self.store.plans.latest(tenants)
        return plan if plan and plan.policy == policy.fingerprint else None


def known_tenants(wanted: Sequence[str], tenants: Sequence[str]) -> Sequence[str]:
    from difflib import get_close_matches

    for tenant in set(wanted).difference(tenants):
        close = "".join(f" Did you mean {name}?" for name in get_close_matches(tenant, tenants, 1))
        raise InputError(f"There is no tenant {tenant} in the history.{close}")
    return wanted
