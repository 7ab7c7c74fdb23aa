"""Work that is repeated on a thread of its own, and retried ever more slowly while it fails."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta

from advisor.domain.clock import EPOCH, MINUTE, SECOND, Clock
from advisor.domain.errors import AdvisorError
from advisor.slack.api import SlackError

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_LONGEST_WAIT = 2 * MINUTE


def backoff(failures: int, error: Exception) -> timedelta:
    """Doubles with each failure, and is never less than Slack asks for."""
    asked = error.wait if isinstance(error, SlackError) else SECOND
    return max(asked, min(SECOND * (1 << min(failures, 10)), _LONGEST_WAIT))


class Chore:
    def __init__(self, name: str, work: Callable[[], None], clock: Clock) -> None:
        self.trouble: str | None = None
        self._name = name
        self._work = work
        self._clock = clock
        self._failures = 0
        self._not_before = EPOCH
        self._stopped = threading.Event()

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()

    def start(self) -> None:
        threading.Thread(target=self._repeat, name=self._name, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def run_once(self) -> None:
        if self._clock.now() < self._not_before:
            return
        try:
            self._work()
        except Exception as error:
            self._fail(error)
        else:
            self.trouble, self._failures = None, 0

    def _repeat(self) -> None:
        while not self.is_stopped:
            self.run_once()
            self._stopped.wait(_TICK_SECONDS)

    def _fail(self, error: Exception) -> None:
        is_known = isinstance(error, AdvisorError)
        trouble = str(error) if is_known else f"{self._name} failed: {error!r}"
        if trouble != self.trouble:
            log.warning("%s", trouble, exc_info=not is_known)
        self._failures += 1
        self._not_before = self._clock.now() + backoff(self._failures, error)
        self.trouble = trouble
