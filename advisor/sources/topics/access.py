"""Reads the ACLs, and the consumer groups' offsets, from the brokers."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from advisor.clusters.kafka import client_config
from advisor.clusters.kafka.metadata import TIMEOUT
from advisor.domain.errors import ClusterError, SourceError
from advisor.domain.tenant import Entity
from advisor.policy.cluster import ClusterSection
from advisor.sources.topics.evidence import EVERYONE, Access, Grant, Offsets

_ACTIONS: dict[tuple[ResourceType, AclOperation], Literal["write", "read", "join"]] = {
    (ResourceType.TOPIC, AclOperation.WRITE): "write",
    (ResourceType.TOPIC, AclOperation.READ): "read",
    (ResourceType.GROUP, AclOperation.READ): "join",
}
_GROUPS_AT_ONCE = 200  # each takes a request of its own


class KafkaAccess:
    def __init__(self, section: ClusterSection) -> None:
        self._section = section
        self._admin: AdminClient | None = None

    def read(self) -> Access:
        if self._section.kind not in ("kafka", "google-managed"):
            return Access()  # there are no brokers to ask, so the policy's owners say it all
        try:
            if self._admin is None:
                self._admin = AdminClient(client_config(self._section))
            self._admin.poll(0)
            return Access([grant for acl in _acls(self._admin) for grant in _grants(acl)], _offsets(self._admin))
        except (KafkaException, ClusterError) as error:
            self.close()
            cause = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            raise SourceError(f"The brokers gave no ACLs or consumer groups: {cause.rstrip('.')}.") from None

    def close(self) -> None:
        self._admin = None


def _acls(admin: AdminClient) -> list[Any]:
    anything: Any = None
    everything = AclBindingFilter(
        ResourceType.ANY, anything, ResourcePatternType.ANY, anything, anything, AclOperation.ANY, AclPermissionType.ANY
    )
    try:
        return list(admin.describe_acls(everything, request_timeout=TIMEOUT).result())
    except KafkaException as error:
        if error.args[0].code() == KafkaError.SECURITY_DISABLED:
            return []
        raise


def _grants(acl: Any) -> Iterator[Grant]:
    kind, _, user = acl.principal.partition(":")
    allows = acl.permission_type == AclPermissionType.ALLOW
    if not allows and (kind != "User" or acl.host != "*"):
        return  # it denies only some connections, so it rules nobody out
    tenant = Entity(user).tenant if kind == "User" and user != "*" else EVERYONE  # a group could hold anyone
    is_prefix = acl.resource_pattern_type == ResourcePatternType.PREFIXED
    name, is_prefix = ("", True) if acl.name == "*" and not is_prefix else (acl.name, is_prefix)
    for (resource, operation), action in _ACTIONS.items():
        if acl.restype == resource and acl.operation in (operation, AclOperation.ALL):
            yield Grant(tenant, action, name, is_prefix, allows)


def _offsets(admin: AdminClient) -> Offsets:
    """Groups that the advisor may not describe are left out."""
    groups = [group.group_id for group in admin.list_consumer_groups(request_timeout=TIMEOUT).result().valid]
    offsets: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for first in range(0, len(groups), _GROUPS_AT_ONCE):
        replies: dict[str, Any] = {}
        for group in groups[first : first + _GROUPS_AT_ONCE]:
            replies |= admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)], request_timeout=TIMEOUT)
        for group, reply in replies.items():
            for partition in () if reply.exception() else reply.result().topic_partitions:
                if partition.offset >= 0:
                    offsets[partition.topic][group] += partition.offset
    return {topic: dict(committed) for topic, committed in offsets.items()}
