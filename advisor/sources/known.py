"""What a source is told of the cluster, to hold the metrics against."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from advisor.domain.clock import Clock, SystemClock
from advisor.domain.metering import Measured, measured
from advisor.domain.quota import Quota, Resource


@dataclass(frozen=True)
class KnownCluster:
    """Asked at each read, since both change while the daemon runs. None is unknown."""

    brokers: Callable[[], int | None] = lambda: None  # how many it has now, missing ones included
    quotas: Callable[[], Mapping[str, Quota] | None] = lambda: None  # raw, as last seen
    clock: Clock = field(default_factory=SystemClock)

    def measures_nobody(self, resource: Resource) -> bool:
        quotas = self.quotas()
        return quotas is not None and measured(quotas, resource) is Measured.NOBODY


UNKNOWN_CLUSTER = KnownCluster()
