import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# Every client in these tests talks to loopback. Slack's would follow a proxy even there.
for name in list(os.environ):
    if name.lower() in ("http_proxy", "https_proxy") or name.startswith(("QUOTA_ADVISOR_", "SLACK_", "GOOGLE_")):
        del os.environ[name]
os.environ["QUOTA_ADVISOR_LISTEN"] = "off"  # several daemons run at once


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests on real brokers mostly wait, so `make test` runs them in one process beside all the others."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("brokers" if item.get_closest_marker("kafka") else "others"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory, where commands find policy.yaml and keep their database."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def kafka():
    """One real broker, shared: use topics of your own, and leave no quota behind."""
    from tests.support.kafka import Kafka

    with Kafka() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def kafka3():
    """Three real brokers, shared: start again any that you stop."""
    from tests.support.kafka import Kafka

    with Kafka(brokers=3) as cluster:
        yield cluster
