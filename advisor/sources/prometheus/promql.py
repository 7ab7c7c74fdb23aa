"""Writes PromQL. Every query is evaluated at the end of a step, and looks back over that step."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from advisor.domain.clock import MINUTE, SECOND

_LOOKBACK = 5 * MINUTE  # how long Prometheus holds a sample that nothing follows
_READINGS = 10  # taken within a step, where the samples themselves cannot be used
_JUST_BEFORE = "offset 1ms"  # a sample stamped on the edge of two steps belongs to the later one


def matcher(label: str, value: str, operator: str = "=") -> str:
    return f"{label}{operator}{json.dumps(value, ensure_ascii=False)}"  # PromQL reads each of JSON's escapes


def any_of(values: Iterable[str]) -> str:
    """A pattern for exactly these values. `re.escape` would also escape what RE2 refuses to see escaped."""
    return "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in values)


def seconds(length: timedelta) -> str:
    return f"{max(length // SECOND, 1)}s"


def by(operator: str, labels: Iterable[str], query: object) -> str:
    return f"{operator} by ({', '.join(labels)}) ({query})"


@dataclass(frozen=True, slots=True)
class Expression:
    """Any query that gives an instant vector."""

    text: str

    def __str__(self) -> str:
        return f"({self.text})"

    def over(self, function: str, step: timedelta) -> str:
        """Such as the `max` of each series within the step."""
        return f"{function}_over_time({self}[{seconds(step)}:{seconds(step / _READINGS)}] {_JUST_BEFORE})"

    def window(self, length: timedelta) -> str:
        """A reading each minute, for a time much longer than that."""
        return f"{self}[{seconds(length)}:1m] {_JUST_BEFORE}"

    def or_latest(self, query: str, step: timedelta) -> str:
        return query  # each reading of a subquery takes the latest sample already


@dataclass(frozen=True, slots=True)
class Selector:
    """Stored series. Their samples are read directly, which is exact and much cheaper than a subquery."""

    name: str
    matchers: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}{{{', '.join(self.matchers)}}}"

    def where(self, *matchers: str) -> "Selector":
        return Selector(self.name, self.matchers + matchers)

    def over(self, function: str, step: timedelta) -> str:
        return f"{function}_over_time({self.window(step)})"

    def window(self, length: timedelta) -> str:
        return f"{self}[{seconds(length)}] {_JUST_BEFORE}"

    def or_latest(self, query: str, step: timedelta) -> str:
        """A short step may fall between two scrapes. It then takes the earlier one."""
        return query if step >= _LOOKBACK else f"({query} or {self} {_JUST_BEFORE})"

    def or_latest_rate(self, query: str) -> str:
        """The same for a counter, which needs two scrapes."""
        return f"(({query}) or (irate({self}[{seconds(2 * _LOOKBACK + MINUTE)}]) and {self}))"


Vector = Expression | Selector


def within(function: str, vector: Vector, step: timedelta) -> str:
    """One value for each series and step, however short the step."""
    return vector.or_latest(vector.over(function, step), step)


def per_second(vector: Vector, step: timedelta) -> str:
    """The rate of a stored counter. The policy's own query gives a rate already."""
    if isinstance(vector, Expression):
        return within("avg", vector, step)
    return vector.or_latest_rate(f"rate({vector}[{seconds(step)}])")
