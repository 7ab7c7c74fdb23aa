"""Loans on real brokers. `benchmarks/lending.py` measures the same scene with default timings."""

import pytest

from tests.support.brownfield import Timing
from tests.support.lending import BUSY_RATE, JOB, SURGE, shared_cluster

pytestmark = pytest.mark.kafka


def test_a_service_and_a_late_job_borrow_until_the_daemon_stops(tmp_path):
    with shared_cluster(tmp_path, Timing(window=2, interval=2, scrape=1)) as scene:
        advisor, service, job = scene.advisor, scene.clients["checkout"], scene.clients[JOB]
        service.rate, job.rate = SURGE, None
        advisor.wait_until(lambda: scene.is_borrowing("checkout") and scene.is_borrowing(JOB), "both loans")
        lent = advisor.proposals(state="lent")
        status = scene.terminate()
        service.rate, job.rate = BUSY_RATE, 0
        after = scene.kafka.quotas()

    assert {"checkout", JOB} <= {loan["tenant"] for loan in lent}
    assert (status, after) == (0, scene.base)
    assert {loan["state"] for loan in advisor.proposals(origin="loan")} == {"returned"}
    assert [client.errors for client in scene.clients.values()] == [[], [], []]
    assert all(client.messages == client.sent > 0 for client in scene.clients.values())
    assert "Traceback" not in advisor.log
