"""No quota of the advisor's loses a message. `benchmarks/lost_messages.py` runs these scenes at full length."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from advisor.domain.units import MB
from tests.support.kafka import Kafka
from tests.support.lost_messages import BRONZE, JAVA, LIBRDKAFKA, Job, Sender, advised

pytestmark = pytest.mark.kafka

WINDOW = 3  # seconds. A cut from 17 to 1 MB/s in one write would mute a sender for 48.
SENDERS = [Sender("billing", JAVA), Sender("search", LIBRDKAFKA, client="indexer")]
# A third of the bytes and of the time to deliver them. At 1 MB/s, each would lose over half its messages.
JOBS = [
    Job("reindex", JAVA, 100 * MB, producers=8, delivery_timeout=40),
    Job("export", LIBRDKAFKA, 100 * MB, delivery_timeout=40),
]
READER = "archive"


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Each scene's result or error, by its user. They run side by side, since they mostly wait."""
    with (
        Kafka(brokers=3, settings={"quota.window.num": WINDOW}, rules=None) as kafka,
        advised(tmp_path_factory.mktemp("advisor"), kafka, SENDERS, JOBS, [READER], default=30 * MB) as scenes,
        ThreadPoolExecutor(max_workers=5) as pool,
    ):

        def run_capped(job):
            return scenes.approve(job.user), scenes.run(job)

        def read_capped():
            return scenes.approve(READER, "egress"), scenes.delivers(READER, size=900_000)

        return {
            READER: pool.submit(read_capped),
            **{job.user: pool.submit(run_capped, job) for job in JOBS},
            **{s.user: pool.submit(scenes.expire, s, lasts=12, lead=WINDOW, stays=WINDOW) for s in SENDERS},
        }


@pytest.mark.parametrize("sender", SENDERS, ids=["a user on Java", "a user and client id on librdkafka"])
def test_an_override_that_ends_just_after_a_sender_wakes_mutes_it_only_briefly(played, sender):
    _, cut, outcome = played[sender.user].result()

    assert cut.steps[-1] == BRONZE
    assert 0 < outcome.longest_mute <= 30
    assert outcome.sent > 0
    assert outcome.lost == 0


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.library)
def test_a_job_at_its_floor_drains_its_buffers_in_time(played, job):
    cut, outcome = played[job.user].result()

    assert cut.steps[-1] == 3.4 * MB  # 100 MB in three quarters of 40 s, though the cluster has less than 1 MB/s free
    assert outcome.longest_mute > 0
    assert (outcome.sent, outcome.lost) == (1000, 0)


def test_a_large_message_passes_the_least_quota_in_a_short_window(played):
    cut, delivered = played[READER].result()

    # More than a third of its 1 MB/s, since the message must fit in the window's two full seconds.
    assert 900_000 / 2 < cut.steps[-1] < 1 * MB
    assert delivered
