"""Carries decisions through to the end when no cycle will come: for a command, and for a clean shutdown."""

from collections.abc import Callable

from advisor.advice.readings import Readings
from advisor.changes.intents import Holder
from advisor.changes.writer import Pass
from advisor.daemon.collector import Collector
from advisor.daemon.executor import Executor
from advisor.domain.clock import SECOND, Clock
from advisor.domain.errors import SourceError
from advisor.policy.schema import Policy


def finish(
    executor: Executor,
    collector: Collector | None,
    policy: Policy,
    clock: Clock,
    holder: Holder,
    report: Callable[[Pass], None] = lambda outcome: None,
    stopping: Callable[[], bool] = bool,
) -> None:
    """Returns once all that is left waits for something other than time. The caller holds the lock."""
    while not stopping():
        executor.check_health(policy)
        outcome = executor.run(policy, _look(collector, policy, clock), holder)
        report(outcome)
        if outcome.again_at is None:
            return
        while not stopping() and (left := outcome.again_at - clock.now()).total_seconds() > 0:
            clock.sleep(min(left, SECOND))


def _look(collector: Collector | None, policy: Policy, clock: Clock) -> Readings | None:
    """Only auto mode's own cuts need a reading, and they say so while they wait for one."""
    if collector is None or policy.history is None:
        return None
    try:
        return Readings(collector.look(clock.now(), policy.history.interval), clock.now())
    except SourceError:
        return None
