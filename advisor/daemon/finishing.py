"""Carries decisions through to the end when no cycle will come: for a command, and for a clean shutdown."""

from collections.abc import Callable

from advisor.advice.readings import Readings
from advisor.changes.intents import Holder
from advisor.changes.writer import Pass
from advisor.daemon.collector import Collector
from advisor.daemon.executor import Executor
from advisor.daemon.troubles import log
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
    has_warned = False
    while not stopping():
        executor.check_health()
        readings, failure = _look(collector, policy, clock)
        outcome = executor.run(policy, readings, holder)
        report(outcome)
        if outcome.again_at is None:
            return
        if failure and not has_warned:
            log.warning("With no fresh reading, a cut takes more steps. %s", failure)
            has_warned = True
        while not stopping() and (left := outcome.again_at - clock.now()).total_seconds() > 0:
            clock.sleep(min(left, SECOND))


def _look(collector: Collector | None, policy: Policy, clock: Clock) -> tuple[Readings | None, SourceError | None]:
    if collector is None or policy.history is None:
        return None, None
    try:
        return Readings(collector.look(clock.now(), policy.history.interval), clock.now()), None
    except SourceError as error:
        return None, error
