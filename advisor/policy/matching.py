"""The patterns with which a policy picks tenants."""

from collections.abc import Sequence
from fnmatch import fnmatchcase


def matches(pattern: str, tenant: str, name: str | None = None) -> bool:
    """Only `*` and `?` are special, since real names hold brackets."""
    pattern = pattern.replace("[", "[[]")
    return fnmatchcase(tenant, pattern) or (name is not None and fnmatchcase(name, pattern))


class FirstMatch:
    """Finds the first pattern that matches. Plain names are looked up, so one rule for each tenant stays quick."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._none = len(patterns)
        self._plain = {pattern: index for index, pattern in reversed(list(enumerate(patterns)))}
        self._wild = [(index, pattern) for index, pattern in enumerate(patterns) if "*" in pattern or "?" in pattern]
        self._found: dict[tuple[str, str | None], int] = {}

    def __call__(self, tenant: str, name: str | None) -> int:
        """The pattern's index, or one past the last if none matches."""
        if (tenant, name) not in self._found:
            plain = min(self._plain.get(tenant, self._none), self._plain.get(name or "", self._none))
            wild = (index for index, pattern in self._wild if index < plain and matches(pattern, tenant, name))
            self._found[tenant, name] = next(wild, plain)
        return self._found[tenant, name]
