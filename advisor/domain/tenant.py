"""A tenant is what a quota applies to. Everywhere but here it is a string, and untrusted text.

| Tenant                     | Means                       |
|----------------------------|-----------------------------|
| `alice`                    | the principal alice         |
| `client-id=web`            | a client id                 |
| `user=alice,client-id=web` | a pair                      |
| `<default>`                | the default principal       |
| `user=%3Cdefault%3E`       | a principal with that name  |
"""

import re
from dataclasses import dataclass
from enum import Enum
from urllib.parse import quote, unquote

DEFAULT_TENANT = "<default>"
DEFAULT_PAIR = "user=<default>,client-id=<default>"
DEFAULT_CLIENT = "client-id=<default>"

_KEYED = re.compile(r"user=(?P<user>[^,]*)(?:,client-id=(?P<paired>[^,]*))?|client-id=(?P<client>[^,]*)")
_SHARED = re.compile(r"ANONYMOUS|pool-.*|\d+-compute@developer\.gserviceaccount\.com")


class Default(Enum):
    """Kafka's default entity, which is a null name on the wire."""

    ANY = DEFAULT_TENANT


Name = str | Default | None  # None: this part is not in the entity


@dataclass(frozen=True, slots=True)
class Entity:
    """A tenant taken apart into Kafka's user and client id."""

    user: Name = None
    client: Name = None

    @classmethod
    def of(cls, tenant: str) -> "Entity":
        if tenant == DEFAULT_TENANT:
            return cls(Default.ANY)
        if match := _KEYED.fullmatch(tenant):
            return cls(_decode(match["user"]), _decode(match["client"] if match["user"] is None else match["paired"]))
        return cls(tenant)

    @property
    def tenant(self) -> str:
        if self.client is None:
            if self.user is Default.ANY:
                return DEFAULT_TENANT
            if self.user and self.user != DEFAULT_TENANT and not _KEYED.fullmatch(self.user):
                return self.user
        parts = (("user", self.user), ("client-id", self.client))
        return ",".join(f"{key}={_encode(name)}" for key, name in parts if name is not None)

    @property
    def is_default(self) -> bool:
        return Default.ANY in (self.user, self.client)


def is_shared(tenant: str) -> bool:
    """Whether the name alone shows that many applications use this principal."""
    return _SHARED.fullmatch(tenant) is not None


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor or start a new line in a log."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _encode(name: str | Default) -> str:
    return DEFAULT_TENANT if name is Default.ANY else quote(name, safe="@: ")


def _decode(text: str | None) -> Name:
    if text is None:
        return None
    return Default.ANY if text == DEFAULT_TENANT else unquote(text)
