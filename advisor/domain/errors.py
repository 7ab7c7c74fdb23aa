"""Failures that people see as one message, with no traceback. A message never holds a secret."""


class AdvisorError(Exception):
    """Something could not be done. The message names the cause and, where there is one, the fix."""

    exit_code = 1


class InputError(AdvisorError):
    """A policy, file or argument is wrong."""

    exit_code = 2


class SourceError(AdvisorError):
    """History could not be read."""


class ClusterError(AdvisorError):
    """The cluster did not answer. If this ends a write, the write may or may not have happened."""


class DamagedDatabase(AdvisorError):
    """Something stored cannot be read back."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"The database is damaged: {self.cause}. "
            "Stop the daemon, and go back to a backup with `quota-advisor restore FILE`."
        )
