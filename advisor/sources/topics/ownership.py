"""Who may be behind a topic's bytes, from the policy's owners and the ACLs. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from advisor.domain.quota import Resource
from advisor.policy.history import Owners
from advisor.policy.matching import FirstMatch
from advisor.sources.topics.evidence import EVERYONE, Access, Grant


@dataclass(frozen=True, slots=True)
class Claim:
    """The tenants that use one topic in one direction."""

    likely: tuple[str, ...] = ()  # those with the narrowest ACL, who share the bytes if nothing else tells
    possible: frozenset[str] = frozenset()  # all who are allowed
    is_open: bool = False  # others may use it too
    groups: Mapping[str, str | None] = field(default_factory=dict)  # who runs each group that reads it, if known

    @property
    def is_certain(self) -> bool:
        return len(self.possible) == 1 and not self.is_open

    @property
    def is_measurable(self) -> bool:
        """Whether the groups' progress accounts for everyone who could be reading."""
        return not self.is_open and set(self.groups.values()) == self.possible


class Ownership:
    def __init__(self, owners: Owners, access: Access) -> None:
        self._acls = _Acls(access.grants)
        self._offsets = access.offsets
        self._writers = _Named((owner.match, owner.writer) for owner in owners.topics)
        self._readers = _Named((owner.match, owner.reader) for owner in owners.topics)
        self._runners = _Named((owner.match, owner.reader) for owner in owners.groups)

    def claim(self, direction: Resource, topic: str) -> Claim:
        is_ingress = direction is Resource.INGRESS
        if owner := (self._writers if is_ingress else self._readers).get(topic):
            return Claim((owner,), frozenset([owner]))
        if topic.startswith("__"):  # the brokers' own, although an ACL on every topic covers them
            return Claim()
        allowed = self._acls.claim("write" if is_ingress else "read", topic)
        if is_ingress:
            return allowed
        groups = {group: self._runner(group, allowed) for group in self._offsets.get(topic, ())}
        possible = allowed.possible | {runner for runner in groups.values() if runner}
        return Claim(allowed.likely, possible, allowed.is_open, groups)

    def _runner(self, group: str, readers: Claim) -> str | None:
        if owner := self._runners.get(group):
            return owner
        if readers.is_certain:
            return readers.likely[0]
        members = self._acls.claim("join", group).likely
        runners = [tenant for tenant in members if readers.is_open or tenant in readers.possible]
        return runners[0] if len(runners) == 1 else None


class _Named:
    def __init__(self, owners: Iterable[tuple[str, str | None]]) -> None:
        named = [(pattern, tenant) for pattern, tenant in owners if tenant]
        self._tenants = [*(tenant for _, tenant in named), None]
        self._first_match = FirstMatch([pattern for pattern, _ in named])

    def get(self, name: str) -> str | None:
        return self._tenants[self._first_match(name, None)]


class _Acls:
    """Looked up by name and by prefix, since a large cluster has tens of thousands of both topics and ACLs."""

    def __init__(self, grants: Iterable[Grant]) -> None:
        self._grants: dict[tuple[str, str, bool], list[Grant]] = defaultdict(list)
        for grant in grants:
            self._grants[grant.action, grant.name, grant.is_prefix].append(grant)
        self._prefix_lengths = sorted({len(name) for _, name, is_prefix in self._grants if is_prefix}, reverse=True)

    def claim(self, action: str, name: str) -> Claim:
        keys = [(action, name, False), *((action, name[:length], True) for length in self._prefix_lengths)]
        levels = [self._grants[key] for key in keys if key in self._grants]  # narrowest first
        denied = {grant.tenant for level in levels for grant in level if not grant.allows}
        if EVERYONE in denied:
            return Claim(is_open=True)  # any bytes are a super user's
        allowed = [{grant.tenant for grant in level if grant.allows} - denied for level in levels]
        named = [tenants for level in allowed if (tenants := sorted(filter(None, level)))]
        is_open = not named or any(EVERYONE in level for level in allowed)
        return Claim(tuple(named[0]) if named else (), frozenset().union(*named), is_open)
