"""The state of things that bears on every change: pause, recovery and the freshness of data."""

from datetime import datetime, timedelta

from advisor.advice.guardrails import Conditions
from advisor.advice.readings import Readings
from advisor.changes.ledger import Ledger
from advisor.domain.clock import HOUR
from advisor.domain.journal import Happening
from advisor.store.database import Store
from advisor.store.facts import PAUSE, RECOVERING_UNTIL

RECOVERY_LASTS = HOUR  # after the last sign of trouble


def read_conditions(store: Store, readings: Readings | None, now: datetime) -> Conditions:
    until = store.facts.get(RECOVERING_UNTIL)
    return Conditions(
        now,
        paused=store.facts.get(PAUSE) is not None,
        recovering=until is not None and now < until,
        fresh=readings is not None and readings.is_fresh(now),
    )


def note_recovery(store: Store, now: datetime, trouble: str | None, lasts: timedelta = RECOVERY_LASTS) -> None:
    """Call it each cycle, with what is wrong with the brokers, if anything."""
    with store.transaction(writes=bool(trouble)):
        until = store.facts.get(RECOVERING_UNTIL) or now
        if trouble and until <= now:
            text = f"The cluster is recovering: {trouble}. Until an hour after that ends, quotas are only raised."
            Ledger(store, now).note(Happening.RECOVERY, text)
        if trouble and until < now + lasts:
            store.facts.set(RECOVERING_UNTIL, now + lasts)
    if until > now + 2 * RECOVERY_LASTS:  # the clock was set back
        store.facts.set(RECOVERING_UNTIL, now + RECOVERY_LASTS)
