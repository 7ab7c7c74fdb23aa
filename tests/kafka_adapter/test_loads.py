"""The producers with which other tests show that no message is lost must be able to see a loss."""

import pytest

from tests.support.programs import wait_until

pytestmark = [pytest.mark.kafka, pytest.mark.usefixtures("cluster")]


@pytest.fixture(params=["java", "librdkafka"])
def producer(request, kafka):
    if request.param == "java":
        return lambda *arguments, **more: kafka.java_producer(*arguments, producers=2, **more)
    return lambda *arguments, **more: kafka.producer(*arguments, defaults=True, **more)


def test_a_job_follows_its_rate_and_counts_its_bytes_and_its_throttling(kafka, producer, request):
    client = request.node.callspec.id
    kafka.set_quota("etl", client, producer_byte_rate=10_000)
    with producer("etl", kafka.create_topic(f"job-{client}"), rate=0, size=55_000, client=client, total=110_000) as job:
        assert (job.measure(0.1), job.sent, job.done) == (0, 0, False)
        job.rate = None
        wait_until(lambda: job.done)
    assert (job.sent, job.messages, job.bytes, job.errors) == (2, 2, 110_000, [])
    assert 0 < job.longest_throttle < 2  # 110 kB take 11 s at this quota, of which the window covers 10


def test_a_message_that_is_not_stored_is_an_error(kafka, producer, request):
    topic = kafka.create_topic(f"small-{request.node.callspec.id}", config={"max.message.bytes": "1000"})
    with producer("etl", topic, size=20_000, total=60_000) as job:
        wait_until(lambda: job.done)
    assert (job.sent, job.messages, len(job.errors), job.longest_throttle) == (3, 0, 3, 0)
