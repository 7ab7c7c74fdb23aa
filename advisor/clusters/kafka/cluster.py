"""Quotas on Apache Kafka. Every value here is raw: what each broker enforces."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from math import isfinite

from confluent_kafka.admin import ClusterMetadata  # type: ignore[attr-defined]

from advisor.clusters.google import capacity
from advisor.clusters.kafka.connection import CLIENT_ID, Connection
from advisor.clusters.kafka.metadata import Metadata
from advisor.clusters.kafka.wire import Session, open_session
from advisor.domain.errors import ClusterError, InputError
from advisor.domain.platform import VERY_LARGE_RATE, Health
from advisor.domain.quota import NO_QUOTA, RESOURCES, Quota, Resource
from advisor.domain.tenant import Entity
from advisor.policy.cluster import ClusterSection

KEYS = {
    Resource.INGRESS: "producer_byte_rate",
    Resource.EGRESS: "consumer_byte_rate",
    Resource.REQUEST: "request_percentage",
}

_BATCH = 2000  # the controller refuses a request that makes over 10,000 records, and each key is one


class KafkaCluster:
    """Other keys, such as controller_mutation_rate, and quotas on IP addresses are neither shown nor touched."""

    def __init__(self, section: ClusterSection) -> None:
        self._section = section
        self._connection: Connection | None = Connection.read(section)
        self._metadata: Metadata | None = None
        self._last_used: tuple[str, ...] = ()  # asked first, so that one read is never staler than the one before
        self._discovered: tuple[str, ...] = ()  # asked last, for when the bootstrap brokers are down

    def quotas(self) -> dict[str, Quota]:
        with self._session() as session:
            stored = session.describe()
        quotas = {entity.tenant: _quota(values) for entity, values in stored.items()}
        return {tenant: quota for tenant, quota in quotas.items() if quota != NO_QUOTA}

    def write(self, quotas: Mapping[str, Quota], validate_only: bool = False) -> dict[str, str]:
        refused: dict[str, str] = {}
        tenants: dict[Entity, str] = {}
        for tenant, quota in quotas.items():
            entity = Entity.of(tenant)
            if not all(isfinite(quota[resource] or 0) for resource in RESOURCES):  # Kafka would store a NaN
                refused[tenant] = "a quota must be a finite number"
            elif entity in tenants:  # Kafka would apply the first and report an error
                refused[tenant] = f"it is another spelling of {tenants[entity]}"
            else:
                tenants[entity] = tenant
        entries = [(entity, _values(quotas[tenant])) for entity, tenant in tenants.items()]
        if entries:
            with self._session() as session:
                for first in range(0, len(entries), _BATCH):
                    reasons = session.alter(dict(entries[first : first + _BATCH]), validate_only)
                    refused |= {tenants[entity]: reason for entity, reason in reasons.items()}
        return refused

    def refusal_to_write(self) -> str | None:
        """Why a write would be refused, found without writing."""
        return self.write({CLIENT_ID: Quota(VERY_LARGE_RATE)}, validate_only=True).get(CLIENT_ID)

    def health(self) -> Health:
        metadata, cluster = self._fetch()
        health = metadata.health(cluster)
        is_google = self._section.kind == "google-managed"
        return replace(health, capacity=capacity(self._section.google)) if is_google else health

    def topics(self) -> list[str]:
        """Those that the advisor may describe."""
        return list(self._fetch()[1].topics)

    def close(self) -> None:
        self._connection = self._metadata = None

    def _fetch(self) -> tuple[Metadata, ClusterMetadata]:
        with self._connected() as connection:
            if self._metadata is None:
                with self._session() as session:  # fails at once with the reason, where librdkafka would retry
                    self._metadata = Metadata(replace(connection, addresses=(session.address, *connection.addresses)))
            cluster = self._metadata.fetch()
        brokers = cluster.brokers.values()
        self._discovered = tuple(
            f"[{b.host}]:{b.port}" if ":" in str(b.host) else f"{b.host}:{b.port}" for b in brokers
        )
        return self._metadata, cluster

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with self._connected() as connection:
            addresses = list(dict.fromkeys(self._last_used + connection.addresses + self._discovered))
            self._last_used = ()
            with open_session(connection, addresses) as session:
                yield session
                self._last_used = (session.address,)

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        """After a failure the settings are read again, so a renewed password or certificate needs no restart."""
        try:
            self._connection = self._connection or Connection.read(self._section)
            yield self._connection
        except InputError as error:
            self.close()
            raise ClusterError(str(error)) from None
        except ClusterError:
            self.close()
            raise


def _quota(values: Mapping[str, float]) -> Quota:
    return Quota.build(lambda resource: values.get(KEYS[resource]))


def _values(quota: Quota) -> dict[str, float | None]:
    return {key: quota[resource] for resource, key in KEYS.items()}
