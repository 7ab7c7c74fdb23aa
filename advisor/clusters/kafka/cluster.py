"""Quotas on Apache Kafka. Every value here is raw: what each broker enforces."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import isfinite

from advisor.clusters.google import capacity
from advisor.clusters.kafka.connection import CLIENT_ID, Connection
from advisor.clusters.kafka.metadata import Metadata
from advisor.clusters.kafka.settings import KnownBrokers, combine
from advisor.clusters.kafka.wire import Session, open_session
from advisor.domain.errors import ClusterError, InputError
from advisor.domain.platform import KAFKA_KEYS, VERY_LARGE_RATE, Health
from advisor.domain.quota import NO_QUOTA, Quota
from advisor.domain.tenant import Entity
from advisor.policy.cluster import ClusterSection

_BATCH = 2000  # the controller refuses a request that makes over 10,000 records, and each key is one
_SIZES_KEPT_FOR = 3600  # seconds; there may be too many topics to ask every minute
_DEFAULT_LARGEST_MESSAGE = 1_048_588.0


@dataclass(slots=True)
class _Known:
    """What is kept between calls of `health`. None of it holds for another cluster."""

    cluster_id: str | None
    brokers: KnownBrokers = field(default_factory=KnownBrokers)
    largest_in_topics: float = 0.0
    sizes_due: float = 0.0


class KafkaCluster:
    """Other keys, such as controller_mutation_rate, and quotas on IP addresses are neither shown nor touched.

    Quotas are read and written only on the cluster whose id `health` last returned.
    """

    def __init__(self, section: ClusterSection) -> None:
        self._section = section
        self._connection: Connection | None = Connection.read(section)
        self._last_used: tuple[str, ...] = ()  # asked first, so that one read is never staler than the one before
        self._discovered: tuple[str, ...] = ()  # asked last, for when the bootstrap brokers are down
        self._known = _Known(None)

    def quotas(self) -> dict[str, Quota]:
        with self._session(self._known.cluster_id) as session:
            stored = session.describe()
        quotas = {entity.tenant: _quota(values) for entity, values in stored.items()}
        return {tenant: quota for tenant, quota in quotas.items() if quota != NO_QUOTA}

    def write(self, quotas: Mapping[str, Quota], validate_only: bool = False) -> dict[str, str]:
        refused: dict[str, str] = {}
        tenants: dict[Entity, str] = {}
        for tenant, quota in quotas.items():
            entity = Entity.of(tenant)
            if not all(isfinite(value or 0) for value in _values(quota).values()):  # Kafka would store a NaN
                refused[tenant] = "a quota must be a finite number"
            elif entity in tenants:  # Kafka would apply the first and report an error
                refused[tenant] = f"it is another spelling of {tenants[entity]}"
            else:
                tenants[entity] = tenant
        entries = [(entity, values) for entity, tenant in tenants.items() if (values := _values(quotas[tenant]))]
        if entries:
            with self._session(self._known.cluster_id) as session:
                for first in range(0, len(entries), _BATCH):
                    reasons = session.alter(dict(entries[first : first + _BATCH]), validate_only)
                    refused |= {tenants[entity]: reason for entity, reason in reasons.items()}
        return refused

    def refusal_to_write(self) -> str | None:
        """Why a write would be refused, found without writing."""
        return self.write({CLIENT_ID: Quota(VERY_LARGE_RATE)}, validate_only=True).get(CLIENT_ID)

    def health(self) -> Health:
        cluster_id, metadata = self._metadata()
        known = self._known if cluster_id == self._known.cluster_id else _Known(cluster_id)
        if time.monotonic() >= known.sizes_due:
            with self._session(cluster_id) as session:
                known.largest_in_topics = session.largest_message(metadata.topics)
            known.sizes_due = time.monotonic() + _SIZES_KEPT_FOR
        brokers = known.brokers.refresh(metadata)
        largest = max([known.largest_in_topics, *(broker.largest_message for broker in brokers)])
        self._known = known  # only now, since a caller that got an error has not seen the new id
        return Health(
            brokers=metadata.condition.brokers,
            trouble=metadata.condition.trouble,
            largest_message=largest or _DEFAULT_LARGEST_MESSAGE,
            capacity=capacity(self._section.google) if self._section.kind == "google-managed" else NO_QUOTA,
            cluster_id=cluster_id,
            settings=combine(brokers),
            lacks_brokers=bool(metadata.condition.missing),
        )

    def topics(self) -> list[str]:
        """Those that the advisor may describe."""
        return self._metadata()[1].topics

    def close(self) -> None:
        """Each call has a connection of its own, so none is left."""

    def _metadata(self) -> tuple[str | None, Metadata]:
        """With the id of the cluster that gave it."""
        with self._session(None) as session:  # fails at once and says why, where librdkafka would retry
            cluster_id, metadata = session.cluster_id(), Metadata(session.connection)
        self._discovered = metadata.addresses
        return cluster_id, metadata

    @contextmanager
    def _session(self, cluster_id: str | None) -> Iterator[Session]:
        """With a broker of that cluster, or of any if the id is None.

        After a failure the settings are read again, so a renewed password or certificate needs no restart.
        """
        known, self._connection = self._connection, None
        last_used, self._last_used = self._last_used, ()
        try:
            connection = known or Connection.read(self._section)
            addresses = tuple(dict.fromkeys(last_used + connection.addresses + self._discovered))
            with open_session(replace(connection, addresses=addresses)) as session:
                if cluster_id and (found := session.cluster_id()) != cluster_id:
                    raise ClusterError(f"{session.address} now belongs to the cluster {found}, not to {cluster_id}.")
                yield session
        except InputError as error:
            raise ClusterError(str(error)) from None
        self._connection, self._last_used = connection, (session.address,)


def _quota(values: Mapping[str, float]) -> Quota:
    return Quota.build(lambda resource: values.get(KAFKA_KEYS[resource]))


def _values(quota: Quota) -> dict[str, float | None]:
    return {key: quota[resource] for resource, key in KAFKA_KEYS.items() if resource not in quota.untouched}
