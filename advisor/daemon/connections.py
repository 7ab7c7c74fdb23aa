"""Opens what a policy names, ready for the cycle, and closes it afterwards."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from advisor.clusters.connect import open_cluster
from advisor.daemon.collector import Collector
from advisor.daemon.executor import Executor
from advisor.daemon.troubles import Troubles
from advisor.domain.clock import Clock
from advisor.policy.schema import Policy
from advisor.sources.connect import open_source
from advisor.store.database import Store


@contextmanager
def executing(store: Store, policy: Policy, clock: Clock, troubles: Troubles) -> Iterator[Executor | None]:
    if cluster := open_cluster(policy, clock):
        with closing(cluster):
            yield Executor(store, cluster, clock, troubles)
    else:
        yield None


@contextmanager
def collecting(store: Store, policy: Policy, clock: Clock) -> Iterator[Collector | None]:
    if source := open_source(policy, clock, store):
        with closing(source):
            yield Collector(store, source)
    else:
        yield None
