"""A failed step is reported and tried again next cycle; it never stops the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from advisor.domain.errors import AdvisorError
from advisor.store.failures import explain, is_external

log = logging.getLogger("advisor")


class Troubles:
    def __init__(self) -> None:
        self._by_step: dict[str, str] = {}

    def current(self) -> dict[str, str]:
        return dict(self._by_step)

    def set(self, step: str, trouble: str | None) -> None:
        if trouble is None:
            self._by_step.pop(step, None)
        else:
            self._by_step[step] = trouble

    @contextmanager
    def caught(self, step: str) -> Iterator[None]:
        try:
            yield
        except AdvisorError as error:
            self.set(step, str(error))
        except Exception as error:
            if is_external(error):
                self.set(step, str(explain(error)))
                return
            if step not in self._by_step:
                log.exception("Unexpected error in %s", step)
            self.set(step, f"Unexpected {type(error).__name__}; the log has the details.")
        else:
            self.set(step, None)
