"""Whom Kafka's brokers measure, which the stored quotas decide, for each key apart.

| Quotas with this key                   | The brokers measure                                 |
|----------------------------------------|-----------------------------------------------------|
| none                                   | nobody                                              |
| a default for users                    | every user                                          |
| only for users, or only for pairs      | every user                                          |
| for users and for pairs                | those users; everyone else only as a client id      |
| any for a client id alone              | client ids, whose quotas a default would switch off |

Until it restarts, a Kafka 3.9 broker also counts the kinds of quota that have been removed.
"""

from collections.abc import Mapping
from enum import Enum, auto

from advisor.domain.quota import Quota, Resource
from advisor.domain.tenant import Default, Entity


class Measured(Enum):
    NOBODY = auto()
    EVERY_USER = auto()
    SOME_USERS = auto()
    CLIENT_IDS = auto()


def measured(quotas: Mapping[str, Quota], resource: Resource) -> Measured:
    entities = {Entity.of(tenant) for tenant, quota in quotas.items() if quota[resource] is not None}
    if not entities:
        return Measured.NOBODY
    if entities & {Entity(Default.ANY), Entity(Default.ANY, Default.ANY)}:
        return Measured.EVERY_USER
    if any(entity.user is None for entity in entities):
        return Measured.CLIENT_IDS
    return Measured.EVERY_USER if len({entity.client is None for entity in entities}) == 1 else Measured.SOME_USERS
