"""The state of things that bears on every change: pause, recovery and the freshness of data."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from advisor.advice.guardrails import Conditions
from advisor.advice.readings import Readings
from advisor.changes.ledger import Ledger
from advisor.domain.clock import DAY, HOUR
from advisor.domain.journal import Happening, Stuck
from advisor.domain.platform import Health
from advisor.domain.units import format_duration
from advisor.store.database import Store
from advisor.store.facts import PAUSE, RECOVERING_UNTIL, STUCK, Fact

RECOVERY_LASTS = HOUR  # after the last sign of trouble
# A recovery changes as it goes: fewer partitions lag. Trouble that stays the same for this long is stuck.
_REPLICAS_STUCK_AFTER = HOUR
_LONGEST_RECOVERY = DAY  # however the count of lagging partitions moves, and for a missing broker
_HEALTHY = ""


@dataclass(frozen=True)
class _Reports:
    """When the brokers first and last reported each trouble. One that comes and goes keeps its first time."""

    times: dict[str, tuple[datetime, datetime]] = field(default_factory=dict)
    began: datetime | None = None  # since when there has been no hour without trouble


_REPORTS = Fact("trouble reports", _Reports)


def read_conditions(store: Store, readings: Readings | None, now: datetime) -> Conditions:
    until = store.facts.get(RECOVERING_UNTIL)
    return Conditions(
        now,
        paused=store.facts.get(PAUSE) is not None,
        recovering=until is not None and now < until,
        fresh=readings is not None and readings.is_fresh(now),
    )


def follow_health(store: Store, health: Health, now: datetime) -> None:
    """Call it each cycle. It tells a recovery, which holds cuts back, from a trouble that is stuck."""
    if (store.facts.get(RECOVERING_UNTIL) or now) > now + 2 * RECOVERY_LASTS:  # the clock was set back
        store.facts.set(RECOVERING_UNTIL, now + RECOVERY_LASTS)
    if not (health.trouble or store.facts.get(_REPORTS)):
        return
    with store.transaction():
        stuck, reports = store.facts.get(STUCK), store.facts.get(_REPORTS) or _Reports()
        report, earlier, began = health.trouble or _HEALTHY, reports.times, min(reports.began or now, now)
        since = min(earlier.get(report, (now, now))[0], now)
        times = {text: seen for text, seen in earlier.items() if abs(now - seen[1]) < RECOVERY_LASTS}
        times[report] = since, now
        store.facts.set(_REPORTS, _Reports(times, began) if set(times) != {_HEALTHY} else None)
        if health.trouble and not health.lacks_brokers and now - began >= _LONGEST_RECOVERY:
            since = began
        if not health.trouble:
            store.facts.set(STUCK, stuck if len(times) > 1 else None)
            if stuck and since == now:
                note_recovery(store, now, "what was stuck has caught up")
        elif now - since < (_LONGEST_RECOVERY if health.lacks_brokers else _REPLICAS_STUCK_AFTER):
            note_recovery(store, now, health.trouble)
        elif stuck is None or stuck.trouble != health.trouble:
            store.facts.set(STUCK, Stuck(health.trouble, since))
            if stuck is None:
                text = f"For {format_duration(now - since)}, the brokers have reported that {health.trouble}."
                Ledger(store, now).note(Happening.STUCK, f"{text} That is stuck, and no longer counts as a recovery.")


def note_recovery(store: Store, now: datetime, trouble: str, lasts: timedelta = RECOVERY_LASTS) -> None:
    with store.transaction():
        until = store.facts.get(RECOVERING_UNTIL) or now
        if until <= now:
            text = f"The cluster is recovering: {trouble}. Until an hour after that ends, quotas are only raised."
            Ledger(store, now).note(Happening.RECOVERY, text)
        if until < now + lasts:
            store.facts.set(RECOVERING_UNTIL, now + lasts)
