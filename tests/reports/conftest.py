import pytest

from tests.support.reports import simulated, stored


@pytest.fixture
def daemon(tmp_path):
    """What a daemon has stored of the troubled cluster."""
    subject = stored(tmp_path / "quota-advisor.db", simulated())
    yield subject
    subject.store.close()
