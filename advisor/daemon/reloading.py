"""Follows the policy file. A bad edit is refused, and the policy that was running stays."""

from datetime import datetime
from pathlib import Path

from advisor.changes.ledger import Ledger
from advisor.daemon.troubles import Troubles, log
from advisor.domain.errors import InputError
from advisor.domain.journal import Happening
from advisor.policy.loading import load_policy
from advisor.store.database import Store


class PolicyFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._read = self._noticed = self._stamp()
        self._is_asked = False
        self.policy = load_policy(path)

    def ask_for_reload(self) -> None:
        """Safe in a signal handler."""
        self._is_asked = True

    def follow(self, store: Store, troubles: Troubles, now: datetime) -> None:
        stamp, noticed = self._stamp(), self._noticed
        self._noticed = stamp
        # Half a file can be a valid policy, so wait until it has stood still from one look to the next.
        if not self._is_asked and (stamp == self._read or stamp != noticed):
            return
        self._read, self._is_asked = stamp, False
        try:
            policy = load_policy(self._path)
            store.belong_to(policy.cluster.name)
        except InputError as error:
            kind, text = Happening.POLICY_REFUSED, f"The new policy is refused, and the old one stays. {error}"
            troubles.set("policy", text)
        else:
            kind, text, self.policy = Happening.POLICY, "The policy was reloaded.", policy
            troubles.set("policy", None)
        log.info("%s", text)
        with store.transaction():
            Ledger(store, now).note(kind, text)

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
