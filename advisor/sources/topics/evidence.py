"""What attribution works from, and the two readers that supply it. A simulation can stand in for either."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, Protocol

from advisor.domain.history import Floats, History
from advisor.domain.quota import Resource

EVERYONE = None  # the principal `User:*`

# By topic, then by consumer group: the sum of the group's committed offsets.
Offsets = Mapping[str, Mapping[str, int]]


@dataclass(frozen=True, eq=False)
class Traffic:
    frame: History  # the steps and the brokers' signals, with no tenants
    brokers: tuple[str, ...]
    # Each topic's bytes per second, as (brokers, steps). NaN where the topic had no series on that broker.
    topics: Mapping[Resource, Mapping[str, Floats]]


@dataclass(frozen=True, slots=True)
class Grant:
    """One ACL."""

    tenant: str | None
    action: Literal["write", "read", "join"]  # write or read a topic, or join a consumer group
    name: str
    is_prefix: bool = False  # Kafka's `*` is the empty prefix
    allows: bool = True


@dataclass(frozen=True, slots=True)
class Access:
    grants: Sequence[Grant] = ()
    offsets: Offsets = field(default_factory=dict)


class TrafficReader(Protocol):
    @property
    def delay(self) -> timedelta: ...

    def read(self, start: datetime, end: datetime, step: timedelta) -> Traffic:
        """In steps of `step`, or in shorter ones that give its peak. Raises SourceError."""

    def close(self) -> None: ...


class AccessReader(Protocol):
    def read(self) -> Access:
        """As it is now: Kafka keeps no history of either. Raises SourceError."""

    def close(self) -> None: ...
