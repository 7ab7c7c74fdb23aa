"""Finds where the advisor is denied, which is also where a grant is safe. Nothing is created or changed.

With allow.everyone.if.no.acl.found=true, the first ACL on a resource closes it to everyone else, and the brokers do not
tell that setting. But a resource on which the advisor is denied is closed already, so one more ACL takes nothing away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import uuid4

from advisor.clusters.kafka.connection import CLIENT_ID, Connection
from advisor.clusters.kafka.wire import Kind, Operation, Pattern, Session, open_session

EVERY = Pattern("*")


@dataclass(frozen=True, slots=True)
class Denials:
    patterns: Sequence[Pattern]  # each is closed already
    lists_acls: bool  # if not, the advisor lacks Describe on the cluster, and may be denied on more patterns


def find_denials(connection: Connection, kind: Kind, operations: Sequence[Operation]) -> Denials:
    """Where the advisor lacks any of these: on every name, or else on those patterns that have ACLs."""
    unused = f"-{CLIENT_ID}-probe-{uuid4().hex}"  # a legal name, whose first character is unlikely to be a prefix
    with open_session(connection) as session:
        with_acls = session.acl_patterns(kind)
        # An ACL on a prefix may cover one of these two names, but no prefix covers both.
        if len(_denied(session, kind, operations, [unused, EVERY.name])) == 2:
            return Denials([EVERY], with_acls is not None)
        # kafka-acls.sh trims a name, so a grant for one with spaces around it would close another resource.
        usable = [
            each for each in sorted(with_acls or ()) if each.name.isprintable() and each.name == each.name.strip()
        ]
        examples = {pattern: pattern.name + unused * pattern.is_prefix for pattern in usable}
        denied = _denied(session, kind, operations, list(examples.values()))
    return Denials([pattern for pattern, name in examples.items() if name in denied], with_acls is not None)


def denied_on_topic(connection: Connection, topic: str) -> set[Operation]:
    """The topic need not exist."""
    with open_session(connection) as session:
        return session.denied("topic", [topic])[topic]


def _denied(session: Session, kind: Kind, operations: Sequence[Operation], names: Sequence[str]) -> set[str]:
    return {name for name, denied in session.denied(kind, names).items() if denied.intersection(operations)}
