"""Gives each principal its quota, out of objects that several may share.

No call moves a principal from one object to another. It leaves one and then joins or gets another, and in between
it has only the default quota. Each call is chosen from what the listing shows, so writing again resumes a move.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from advisor.clusters.confluent.api import ConfluentApi
from advisor.clusters.confluent.objects import STALE_FOR, QuotaObject, QuotaObjects, Refusal, list_objects
from advisor.clusters.confluent.size import read_size
from advisor.domain.clock import SECOND, Clock
from advisor.domain.errors import ClusterError
from advisor.domain.platform import Health
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.domain.tenant import Entity
from advisor.policy.cluster import ClusterSection

# What a write may get when it rests on a stale listing. Confluent does not document which.
_CONFLICTS = (400, 404, 409, 422)
_PAUSE = 3 * SECOND


class ConfluentCluster:
    def __init__(self, section: ClusterSection, clock: Clock) -> None:
        assert section.confluent, "the policy requires it"
        self._section = section.confluent
        self._clock = clock
        self._api = ConfluentApi(self._section.api_url, self._section, "read_key", clock, ClusterError)
        self._objects = QuotaObjects(self._section, clock)

    def quotas(self) -> dict[str, Quota]:
        return {member: held.quota for held in list_objects(self._api, self._section) for member in held.members}

    def write(self, quotas: Mapping[str, Quota]) -> dict[str, str]:
        if self._section.write_key is None:
            return dict.fromkeys(quotas, "The policy has no cluster.confluent.write_key.")
        refused = {tenant: why for tenant, quota in quotas.items() if (why := _unwritable(tenant, quota))}
        self._objects.refresh()
        settled = self._clock.now() + STALE_FOR
        for tenant, quota in quotas.items():
            if tenant not in refused:
                try:
                    self._move(tenant, quota, settled)
                except Refusal as refusal:
                    refused[tenant] = str(refusal)
        return refused

    def health(self) -> Health:
        size = read_size(self._api, self._section)
        return Health(
            trouble=size.trouble,
            capacity=size.capacity,
            cluster_id=self._section.cluster,
            lacks_brokers=size.trouble is not None,  # Confluent tells of resizes and phases, never of replicas
        )

    def close(self) -> None:
        self._api.close()
        self._objects.close()

    def _move(self, principal: str, quota: Quota, settled: datetime) -> None:
        origin = self._objects.holding(principal)
        try:
            self._reach(principal, _as_held(quota, origin), settled)
        except Refusal as refusal:
            if origin and not self._objects.holding(principal):
                self._put_back(principal, origin, refusal)
            raise

    def _put_back(self, principal: str, origin: QuotaObject, cause: Refusal) -> None:
        try:
            self._reach(principal, replace(origin.rates, shared_in=origin.id), self._clock.now() + STALE_FOR)
        except Refusal as refusal:
            raise ClusterError(f"{principal} left {origin.id} and has no quota now. {cause} {refusal}") from None
        settled = self._clock.now() + STALE_FOR
        while principal not in self.quotas() and self._clock.now() < settled:
            self._clock.sleep(_PAUSE)  # or the caller would read the gap, and take it for someone else's change

    def _reach(self, principal: str, quota: Quota, settled: datetime) -> None:
        """Tries again after a conflict until `settled`, when the listing can be trusted."""
        while True:
            held = self._objects.holding(principal)
            try:
                if self._step(principal, held, quota):
                    return
                settled = self._clock.now() + STALE_FOR
            except Refusal as refusal:
                if refusal.status in _CONFLICTS and self._clock.now() < settled:
                    self._clock.sleep(_PAUSE)
                    self._objects.refresh()
                    continue
                self._objects.refresh()  # a 403 may mean that the object is gone
                if held is None or self._objects.get(held.id):
                    raise

    def _step(self, principal: str, held: QuotaObject | None, quota: Quota) -> bool:
        """Makes one call at most, and says whether the principal then has its quota."""
        home = self._objects.get(quota.shared_in)
        if home and home.rates != quota:
            home = None
        if held is None:
            if home:
                self._objects.set_members(home, [*home.members, principal])
            elif quota != NO_QUOTA:
                self._objects.create(principal, quota)
            return True
        if held.rates == quota and home in (None, held):
            return True
        if quota != NO_QUOTA and not home and not held.is_shared:
            self._objects.set_rates(held, quota)
            return True
        self._objects.set_members(held, [member for member in held.members if member != principal])
        return False


def _as_held(quota: Quota, held: QuotaObject | None) -> Quota:
    """A write must carry both rates, so an untouched one is sent as the newest listing has it."""
    if held is None or quota == NO_QUOTA:
        return quota
    return replace(quota.keeping(quota.untouched, held.rates), shared_in=quota.shared_in)


def _unwritable(tenant: str, quota: Quota) -> str | None:
    if Entity.of(tenant).client is not None:
        return "Confluent Cloud has quotas for principals only, not for client ids."
    if quota.request_percentage is not None:
        return "Confluent Cloud has no quota on request time."
    if (quota.ingress is None) != (quota.egress is None):
        return "A quota on Confluent Cloud needs both rates."
    return None
