from contextlib import closing

import pytest

from advisor.clusters.kafka import KafkaCluster
from advisor.policy.cluster import ClusterSection
from tests.support.google_tokens import TokenServer
from tests.support.kafka import Kafka


@pytest.fixture
def cluster(kafka):
    """The adapter on the shared broker, which has no quota before or after."""
    kafka.clear_quotas()
    with closing(KafkaCluster(ClusterSection(**kafka.cluster_section()))) as adapter:
        yield adapter
    kafka.clear_quotas()


@pytest.fixture(scope="session")
def unusual():
    """A second cluster, with Strimzi's quota plugin and a window of three samples of two seconds."""
    with Kafka(settings={"quota.window.num": 3, "quota.window.size.seconds": 2}, plugin=True, rules=None) as kafka:
        yield kafka


@pytest.fixture
def token_server(tmp_path):
    with TokenServer(tmp_path) as server:
        yield server
