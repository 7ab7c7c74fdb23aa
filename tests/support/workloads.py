"""Clients that produce or consume in the background, at a chosen rate, and count what they did."""

import threading
import time

from confluent_kafka import Consumer, Producer


class _Load:
    """Runs inside a `with` block. `rate` is in bytes per second, may change meanwhile, and is flat out when None."""

    def __init__(self, topic, rate):
        self.topic, self.rate = topic, rate
        self.messages = self.bytes = 0  # acknowledged or received
        self.errors = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._due = 0.0

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stopping.set()
        self._thread.join()

    def measure(self, seconds):
        """Bytes per second over the coming seconds."""
        before, start = self.bytes, time.monotonic()
        time.sleep(seconds)
        return (self.bytes - before) / (time.monotonic() - start)

    def _is_due(self):
        return self.rate is None or (self.rate > 0 and time.monotonic() >= self._due)

    def _spend(self, size):
        if rate := self.rate:
            self._due = max(self._due, time.monotonic() - 1) + size / rate  # makes up for a stall of a second at most


class ProducerLoad(_Load):
    """Sends to each partition in turn. Leaving the block waits for what is still queued."""

    def __init__(self, config, topic, rate=None, size=10_000):
        super().__init__(topic, rate)
        self.sent = 0
        self.latencies = []  # seconds, in order of delivery
        self._value = bytes(size)
        self._producer = Producer({"queue.buffering.max.kbytes": 2000, "linger.ms": 5} | config)

    def _run(self):
        partitions = len(self._producer.list_topics(self.topic, timeout=60).topics[self.topic].partitions)
        self._due = time.monotonic()
        while not self._stopping.is_set():
            self._producer.poll(0 if self._is_due() and self._send(self.sent % partitions) else 0.005)
        self._producer.flush(120)

    def _send(self, partition):
        try:
            self._producer.produce(self.topic, self._value, partition=partition, on_delivery=self._delivered)
        except BufferError:
            return False
        self.sent += 1
        self._spend(len(self._value))
        return True

    def _delivered(self, error, message):
        if error:
            self.errors.append(error)
            return
        self.messages += 1
        self.bytes += len(self._value)
        self.latencies.append(message.latency())


class ConsumerLoad(_Load):
    """Reads from the start of the topic, and commits its group's offsets twice a second."""

    def __init__(self, config, topic, rate=None):
        super().__init__(topic, rate)
        prompt = {"queued.max.messages.kbytes": 2000, "fetch.queue.backoff.ms": 10, "auto.commit.interval.ms": 500}
        self._consumer = Consumer({"auto.offset.reset": "earliest"} | prompt | config)

    def _run(self):
        self._consumer.subscribe([self.topic])
        self._due = time.monotonic()
        while not self._stopping.is_set():
            if not self._is_due():
                time.sleep(0.005)
            elif (message := self._consumer.poll(0.1)) is not None:
                self._received(message)
        self._consumer.close()

    def _received(self, message):
        if message.error():
            self.errors.append(message.error())
            return
        self.messages += 1
        self.bytes += len(message)
        self._spend(len(message))
