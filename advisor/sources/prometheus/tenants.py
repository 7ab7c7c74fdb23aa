"""From a series' labels to its tenant."""

import re
from datetime import datetime
from functools import lru_cache
from urllib.parse import unquote

from advisor.domain.clock import DAY
from advisor.domain.errors import SourceError
from advisor.domain.limits import MAX_NAME_LENGTH, MAX_TENANTS
from advisor.domain.tenant import Entity
from advisor.sources.prometheus.api import Labels

USER = "user"  # percent-encoded by the broker
PRINCIPALS = ("principal", "principal_id")  # in a custom query, and not encoded
CLIENTS = ("clientId", "client_id", "clientid", "clientID")
TENANT_LABELS = (USER, *PRINCIPALS, *CLIENTS)

MEMORY = 8 * DAY  # long enough for a weekly job


def tenant_of(labels: Labels, pairs: bool = False) -> str | None:
    """None if the series names nobody, or if a client has chosen an id too long to keep."""
    principal = next(filter(None, map(labels.get, PRINCIPALS)), None)
    client = next(filter(None, map(labels.get, CLIENTS)), None)
    return _tenant(labels.get(USER), principal, client, pairs)


def refuse_past_limit(tenants: int) -> None:
    if tenants > MAX_TENANTS:
        raise SourceError(
            f"The metrics name {tenants:,} tenants, and the limit is {MAX_TENANTS:,}. Pick one cluster with "
            "history.labels. If these are client ids, set a default user quota, so that brokers report by user."
        )


class Roster:
    """The principals seen lately. A broker drops a tenant's metrics after an idle hour, yet its usage is then zero.

    Client ids are left out, since many are used only once.
    """

    def __init__(self) -> None:
        self._seen: dict[str, tuple[datetime, datetime]] = {}

    def note(self, tenant: str, moment: datetime) -> None:
        if tenant in self._seen or Entity.of(tenant).client is None:
            first, last = self._seen.get(tenant, (moment, moment))
            self._seen[tenant] = (min(first, moment), max(last, moment))

    def at(self, moment: datetime) -> list[str]:
        since = moment - MEMORY
        return [tenant for tenant, (first, last) in self._seen.items() if first <= moment and last >= since]


@lru_cache(maxsize=4 * MAX_TENANTS)
def _tenant(user: str | None, principal: str | None, client: str | None, pairs: bool) -> str | None:
    name = unquote(user) if user else principal
    client = _unquote_jmx(client) if client and (pairs or not name) else None
    tenant = Entity(name, client or None).tenant
    return tenant if 0 < len(tenant) <= MAX_NAME_LENGTH else None


def _unquote_jmx(value: str) -> str:
    """A client id with a quote in it is always quoted, so outer quotes are never part of the id."""
    if not re.fullmatch(r'".*"', value, re.DOTALL):
        return value
    return re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], value[1:-1])
