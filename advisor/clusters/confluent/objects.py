"""Confluent's quota objects. Each gives its whole rate to every member, and a principal is in one at most."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from advisor.clusters.confluent.api import ConfluentApi
from advisor.domain.clock import SECOND, Clock
from advisor.domain.errors import ClusterError
from advisor.domain.quota import Quota
from advisor.policy.cluster import ConfluentSection

PATH = "/kafka-quotas/v1/client-quotas"
STALE_FOR = 30 * SECOND  # after a write; as long as Confluent's Terraform provider waits


@dataclass(frozen=True, slots=True)
class QuotaObject:
    id: str
    rates: Quota
    members: tuple[str, ...]
    updated: datetime | None

    @classmethod
    def parse(cls, given: Any) -> "QuotaObject":
        spec, updated = given["spec"], given.get("metadata", {}).get("updated_at")
        return cls(
            str(given["id"]),
            Quota(float(spec["throughput"]["ingress_byte_rate"]), float(spec["throughput"]["egress_byte_rate"])),
            tuple(str(principal["id"]) for principal in spec["principals"]),
            datetime.fromisoformat(updated) if updated else None,
        )

    @property
    def is_shared(self) -> bool:
        return len(self.members) > 1

    @property
    def quota(self) -> Quota:
        return Quota(self.rates.ingress, self.rates.egress, shared_in=self.id if self.is_shared else None)


class Refusal(Exception):
    """The API said no to a write, so nothing changed."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def list_objects(api: ConfluentApi, section: ConfluentSection) -> list[QuotaObject]:
    filters = {"spec.cluster": section.cluster, "environment": section.environment, "page_size": 100}
    found: list[QuotaObject] = []
    tokens: list[str] = []
    page: dict[str, str] | None = {}
    while page is not None:
        body = api.result(api.call("GET", PATH, filters | page), "list quotas")
        with api.parsing():
            found += map(QuotaObject.parse, body["data"])
            # Only the token is taken from the link, so that the key goes to no host that a reply names.
            link = parse_qs(urlsplit(body["metadata"].get("next") or "").query)
            page = api.next_page(link.get("page_token", [""])[0], tokens)
    return found


class QuotaObjects:
    """The objects as they are: the last listing, with those of our own writes that it does not show yet.

    A change of members replaces the whole list, so one made from a stale listing would undo the change before it.
    """

    def __init__(self, section: ConfluentSection, clock: Clock) -> None:
        self._section = section
        self._clock = clock
        self._reader = ConfluentApi(section.api_url, section, "read_key", clock, ClusterError)
        self._writer = ConfluentApi(section.api_url, section, "write_key", clock, ClusterError)
        self._known: dict[str, QuotaObject] = {}
        self._written: dict[str, tuple[datetime, QuotaObject | None]] = {}  # None: deleted

    def refresh(self) -> None:
        since = self._clock.now() - 2 * STALE_FOR
        self._known = {listed.id: listed for listed in list_objects(self._reader, self._section)}
        self._written = {id: write for id, write in self._written.items() if write[0] > since}
        for id, (_, ours) in self._written.items():
            if ours is None:
                self._known.pop(id, None)
            elif id not in self._known or not _is_newer(self._known[id], ours):
                self._known[id] = ours

    def get(self, id: str | None) -> QuotaObject | None:
        return self._known.get(id or "")

    def holding(self, principal: str) -> QuotaObject | None:
        return next((known for known in self._known.values() if principal in known.members), None)

    def create(self, principal: str, rates: Quota) -> None:
        spec = {
            "display_name": f"quota-advisor {principal}",
            "description": "Written by quota-advisor",
            "throughput": _throughput(rates),
            "principals": [{"id": principal}],
            "cluster": {"id": self._section.cluster},
            "environment": {"id": self._section.environment},
        }
        self._keep(self._send("create a quota", "POST", None, spec))

    def set_rates(self, target: QuotaObject, rates: Quota) -> None:
        self._keep(self._send(f"change {target.id}", "PATCH", target.id, {"throughput": _throughput(rates)}))

    def set_members(self, target: QuotaObject, members: list[str]) -> None:
        """An object cannot be empty, so it goes with its last member."""
        if members:
            spec = {"principals": [{"id": member} for member in members]}
            self._keep(self._send(f"change the members of {target.id}", "PATCH", target.id, spec))
            if set(self._known[target.id].members) != set(members):
                raise ClusterError(f"Confluent Cloud accepted new members for {target.id}, but answered with others.")
        else:
            self._send(f"delete {target.id}", "DELETE", target.id)
            del self._known[target.id]
            self._written[target.id] = (self._clock.now(), None)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def _send(self, doing: str, method: str, id: str | None, spec: object = None) -> Any:
        path = f"{PATH}/{quote(id, safe='')}" if id else PATH
        reply = self._writer.call(method, path, body={"spec": spec} if spec else None)
        if id and reply.status == 404:
            self._written.pop(id, None)  # someone deleted it since we wrote it
        if not reply.ok:
            raise Refusal(self._writer.explain(reply, doing), reply.status)
        return reply.body

    def _keep(self, body: Any) -> None:
        with self._writer.parsing():
            written = QuotaObject.parse(body)
        self._known[written.id] = written
        self._written[written.id] = (self._clock.now(), written)


def _is_newer(listed: QuotaObject, ours: QuotaObject) -> bool:
    return listed.updated is not None and ours.updated is not None and listed.updated > ours.updated


def _throughput(rates: Quota) -> dict[str, str]:
    return {"ingress_byte_rate": f"{rates.ingress:.0f}", "egress_byte_rate": f"{rates.egress:.0f}"}
