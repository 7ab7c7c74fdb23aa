"""What the advisor needs of a cluster. Every quota here is raw: in the cluster's own values."""

from collections.abc import Mapping
from typing import Protocol

from advisor.domain.platform import Health
from advisor.domain.quota import Quota


class Cluster(Protocol):
    """Each call raises ClusterError when the cluster does not answer, and a later call connects again."""

    def quotas(self) -> dict[str, Quota]:
        """Every stored entry, defaults included, by tenant. Just after a write, it may be stale."""

    def write(self, quotas: Mapping[str, Quota]) -> dict[str, str]:
        """Makes each tenant's entry exactly this; None removes a key. Writing the same again is harmless.

        Where the cluster can write keys apart, a quota's `untouched` keys are not sent.
        Returns why, for each tenant that was refused and left as it was. The others are written.
        """

    def health(self) -> Health: ...

    def close(self) -> None: ...
