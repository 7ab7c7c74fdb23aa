"""The requests that confluent-kafka lacks, or cannot send to a chosen broker. Only this module uses kafka-python.

Any broker answers them, so a session talks to one address and skips the library's bootstrap, which would retry a
wrong password until it timed out and then lose the reason.
"""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from kafka import errors
from kafka.net import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.protocol.admin import (
    AlterClientQuotasRequest,
    DescribeAclsRequest,
    DescribeClientQuotasRequest,
    DescribeConfigsRequest,
    DescribeGroupsRequest,
)
from kafka.protocol.metadata import ApiVersionsRequest, MetadataRequest

from advisor.clusters.kafka.connection import CLIENT_ID, Connection
from advisor.clusters.kafka.troubles import LoginRefused, Trouble, explain
from advisor.domain.errors import ClusterError
from advisor.domain.limits import MAX_REPLY_BYTES
from advisor.domain.tenant import Default, Entity, Name

CONNECT_TIMEOUT = 10.0  # seconds, for each address
SEARCH_TIMEOUT = 25.0  # after this, no further address is tried
REQUEST_TIMEOUT = 20.0
DENIED = "the advisor's principal lacks {} on the cluster"

Kind = Literal["topic", "group"]
Operation = Literal["Write", "Describe", "DescribeConfigs"]

# The protocol's codes.
_KINDS: dict[Kind, int] = {"topic": 2, "group": 3}
_OPERATIONS: dict[Operation, int] = {"Write": 4, "Describe": 8, "DescribeConfigs": 10}
_ANY, _PREFIXED = 1, 4
_TOPIC_DENIED, _GROUP_DENIED = 29, 30

_NAMES_PER_REQUEST = 500
_SIZE_LIMIT = "max.message.bytes"
_NOT_AUTHORIZED = 31
# After any other error, such as a timeout on the way to the controller, the write may still land.
_REFUSALS = (_NOT_AUTHORIZED, 40, 42, 44)  # and INVALID_CONFIG, INVALID_REQUEST, POLICY_VIOLATION

# It logs each request at DEBUG, passwords included, and each failure that we raise anyway.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


class Denied(ClusterError):
    """An ACL is missing."""


class Pattern(NamedTuple):
    """The names that an ACL is on."""

    name: str
    is_prefix: bool = False


class Session:
    def __init__(self, client: Any, connection: Connection, address: str) -> None:
        self._client = client
        self._node = client.cluster.bootstrap_brokers()[0].node_id
        self.connection = replace(connection, addresses=(address,))
        self.address = address

    def cluster_id(self) -> str | None:
        return self._ask(MetadataRequest(topics=[], allow_auto_topic_creation=False)).cluster_id or None

    def largest_message(self, topics: Sequence[str]) -> float:
        """The highest limit of these topics, of those that the advisor may ask; 0 if there is none."""
        resource = DescribeConfigsRequest.DescribeConfigsResource
        wanted = {"resource_type": _KINDS["topic"], "configuration_keys": [_SIZE_LIMIT]}
        sizes: list[float] = []
        for batch in _batches(topics):
            asked = [resource(resource_name=topic, **wanted) for topic in batch]
            reply = self._ask(DescribeConfigsRequest(resources=asked))
            configs = (config for result in reply.results for config in result.configs)
            sizes += [float(config.value) for config in configs if config.name == _SIZE_LIMIT and config.value]
        return max(sizes, default=0.0)

    def describe(self) -> dict[Entity, dict[str, float]]:
        """Every stored entry for users and client ids."""
        reply = self._ask(DescribeClientQuotasRequest(components=[], strict=False))
        if reply.error_code == _NOT_AUTHORIZED:
            raise Denied(f"Cannot read quotas: {DENIED.format('DescribeConfigs')}.")
        if reply.error_code:
            raise ClusterError(f"{self.address} would not list quotas: {_reason(reply)}.")
        return {
            _entity(entry.entity): {value.key: value.value for value in entry.values}
            for entry in reply.entries
            if all(part.entity_type in ("user", "client-id") for part in entry.entity)
        }

    def alter(self, values: Mapping[Entity, Mapping[str, float | None]], validate_only: bool) -> dict[Entity, str]:
        """None removes a key. Returns why, for each entity that was refused."""
        entries = [_entry(entity, keys) for entity, keys in values.items()]
        reply = self._ask(AlterClientQuotasRequest(entries=entries, validate_only=validate_only))
        for entry in reply.entries:
            if entry.error_code and entry.error_code not in _REFUSALS:
                raise ClusterError(f"{self.address} did not confirm the write: {_reason(entry)}.")
        return {_entity(entry.entity): _reason(entry) for entry in reply.entries if entry.error_code}

    def acl_patterns(self, kind: Kind) -> set[Pattern] | None:
        """Those that have an ACL, for anyone. None if the advisor may not ask."""
        anything = dict.fromkeys(("pattern_type_filter", "operation", "permission_type"), _ANY)
        anyone = dict.fromkeys(("resource_name_filter", "principal_filter", "host_filter"))
        reply = self._ask(DescribeAclsRequest(resource_type_filter=_KINDS[kind], **anything, **anyone))
        if reply.error_code == _NOT_AUTHORIZED:
            return None
        # A cluster with no authorizer answers with another error, and no resources.
        return {Pattern(each.resource_name, each.pattern_type == _PREFIXED) for each in reply.resources}

    def denied(self, kind: Kind, names: Sequence[str]) -> dict[str, set[Operation]]:
        """What the advisor may not do with each name, used or not. Of a group, only Describe is asked."""
        found: dict[str, set[Operation]] = {name: set() for name in names}
        for batch in _batches(names):
            if kind == "group":
                groups = self._ask(DescribeGroupsRequest(groups=batch)).groups
                found |= {group.group_id: {"Describe"} for group in groups if group.error_code == _GROUP_DENIED}
            else:
                request = MetadataRequest(
                    topics=[MetadataRequest.MetadataRequestTopic(name=name) for name in batch],
                    allow_auto_topic_creation=False,
                    include_topic_authorized_operations=True,
                )
                found |= {topic.name: _denied_on(topic) for topic in self._ask(request).topics}
        return found

    def greet(self) -> None:
        """Connects and logs in. Raises what kafka-python gave."""
        self._send(ApiVersionsRequest(version=0), CONNECT_TIMEOUT)

    def _ask(self, request: Any) -> Any:
        if not self._client.connected(self._node):  # the library would connect again, perhaps to another cluster
            raise ClusterError(f"{self.address} did not answer (it closed the connection).")
        try:
            return self._send(request, REQUEST_TIMEOUT)
        except errors.IncompatibleBrokerVersion:
            raise ClusterError(f"{self.address} has no quota API, which came with Apache Kafka 2.6.") from None
        except (errors.KafkaError, OSError) as error:
            raise ClusterError(f"{self.address} did not answer ({error}).") from None

    def _send(self, request: Any, timeout: float) -> Any:
        reply = self._client.send(self._node, request)
        self._client.poll(timeout_ms=1000 * timeout, future=reply)
        if not reply.succeeded():
            raise reply.exception or TimeoutError(f"nothing within {timeout:.0f} s")
        return reply.value


@contextmanager
def open_session(connection: Connection) -> Iterator[Session]:
    """With the first of its brokers that answers."""
    config = _config(connection)
    deadline = time.monotonic() + SEARCH_TIMEOUT
    troubles: list[Trouble] = []
    for address in connection.addresses:
        with closing(KafkaNetClient(bootstrap_servers=address, **config)) as client:
            session = Session(client, connection, address)
            try:
                session.greet()
            except (errors.KafkaError, OSError, ValueError) as error:
                troubles.append(explain(str(error), session.connection))
                if isinstance(troubles[-1], LoginRefused):  # the other brokers would say the same
                    raise troubles[-1] from None
            else:
                yield session
                return
        if time.monotonic() > deadline:
            break
    raise troubles[0]


class _FixedToken(AbstractTokenProvider):  # type: ignore[misc]
    """A session lasts seconds, so one token serves it."""

    def __init__(self, token: str) -> None:
        self._token = token

    def token(self) -> str:
        return self._token


def _config(connection: Connection) -> dict[str, Any]:
    config: dict[str, Any] = {
        "client_id": CLIENT_ID,
        "security_protocol": connection.protocol,
        "ssl_context": connection.tls.context() if connection.tls else None,
        "receive_message_max_bytes": MAX_REPLY_BYTES // 4,  # low enough that text mistaken for a length is refused
    }
    if login := connection.login:
        is_scram = login.mechanism.startswith("SCRAM")  # which escapes these two signs; kafka-python does not
        config |= {
            "sasl_mechanism": login.mechanism,
            "sasl_plain_username": login.username.replace("=", "=3D").replace(",", "=2C")
            if is_scram
            else login.username,
            "sasl_plain_password": login.password,
            "sasl_oauth_token_provider": _FixedToken(login.tokens.kafka_token().value) if login.tokens else None,
        }
    return config


def _batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    return (names[first : first + _NAMES_PER_REQUEST] for first in range(0, len(names), _NAMES_PER_REQUEST))


def _denied_on(topic: Any) -> set[Operation]:
    if topic.error_code == _TOPIC_DENIED:
        return set(_OPERATIONS)
    allowed = topic.authorized_operations
    if not allowed or _OPERATIONS["Describe"] not in allowed:  # it has just allowed that, so this broker does not tell
        return set()
    return {operation for operation, code in _OPERATIONS.items() if code not in allowed}


def _entry(entity: Entity, values: Mapping[str, float | None]) -> Any:
    entry = AlterClientQuotasRequest.EntryData
    return entry(
        entity=[
            entry.EntityData(entity_type=kind, entity_name=None if name is Default.ANY else name)
            for kind, name in (("user", entity.user), ("client-id", entity.client))
            if name is not None
        ],
        ops=[entry.OpData(key=key, value=float(value or 0), remove=value is None) for key, value in values.items()],
    )


def _entity(parts: Sequence[Any]) -> Entity:
    names: dict[str, Name] = {p.entity_type: Default.ANY if p.entity_name is None else p.entity_name for p in parts}
    return Entity(names.get("user"), names.get("client-id"))


def _reason(reply: Any) -> str:
    if reply.error_code == _NOT_AUTHORIZED:
        return DENIED.format("AlterConfigs")
    return str(reply.error_message or errors.for_code(reply.error_code).message).rstrip(".")
