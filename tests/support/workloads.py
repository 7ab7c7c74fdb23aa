"""Clients that produce or consume in the background, at a chosen rate, and count what they did."""

import subprocess
import threading
import time
from contextlib import suppress
from math import ceil
from pathlib import Path

from confluent_kafka import Consumer, Producer

from tests.support.programs import wait_until

_JAVA_SOURCE = Path(__file__).with_name("ProducerLoad.java")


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


class _Producing(_Load):
    """Sends to each partition in turn. A job stops by itself after `total` bytes.

    Leaving the block waits until each message that was sent is acknowledged or in `errors`. `longest_throttle` is the
    longest time, in seconds, for which a broker muted the client.
    """

    def __init__(self, topic, rate, size, total):
        super().__init__(topic, rate)
        self.sent = 0
        self._size = size
        self._count = None if total is None else ceil(total / size)
        self._abandoned = False

    @property
    def done(self):
        """Whether each message of a job is acknowledged or lost."""
        return self.messages + len(self.errors) == self._count

    def abandon(self):
        """Stops at once. What is still queued is neither waited for nor counted as an error."""
        self._abandoned = True
        self._stopping.set()


class ProducerLoad(_Producing):
    def __init__(self, config, topic, rate=None, size=10_000, total=None, defaults=False):
        super().__init__(topic, rate, size, total)
        self.latencies = []  # seconds, in order of delivery
        self._value = bytes(size)
        self._throttles = throttles = []  # a callback that held `self` would keep the client connected after the test
        ours = {"throttle_cb": lambda event: throttles.append(event.throttle_time)}
        self._producer = Producer(ours | ({} if defaults else {"queue.buffering.max.kbytes": 2000}) | config)

    @property
    def longest_throttle(self):
        return max(self._throttles, default=0.0)

    def _run(self):
        partitions = len(self._producer.list_topics(self.topic, timeout=60).topics[self.topic].partitions)
        self._due = time.monotonic()
        while not self._stopping.is_set() and self.sent != self._count:
            self._producer.poll(0 if self._is_due() and self._send(self.sent % partitions) else 0.005)
        while not self._abandoned and self._producer.flush(0.1):  # a message times out after five minutes
            pass
        self._producer.purge()
        self._producer.poll(0)

    def _send(self, partition):
        try:
            self._producer.produce(self.topic, self._value, partition=partition, on_delivery=self._delivered)
        except BufferError:
            return False
        self.sent += 1
        self._spend(len(self._value))
        return True

    def _delivered(self, error, message):
        if not error:
            self.latencies.append(message.latency())
            self.bytes += self._size
            self.messages += 1
        elif not self._abandoned:
            self.errors.append(error)


class JavaProducerLoad(_Producing):
    """Entering the block waits until the producers have logged in. The counts are renewed every 20 ms."""

    def __init__(self, jvm, properties, topic, rate=None, size=10_000, total=None, producers=1):
        self._process = None
        super().__init__(topic, rate, size, total)
        self.longest_throttle = 0.0
        self._command = [*jvm, _JAVA_SOURCE, properties, topic, producers, size, _or_no_limit(self._count)]
        self._log = properties.with_suffix(".log")
        self._started = threading.Event()

    @property
    def rate(self):
        return self._rate

    @rate.setter
    def rate(self, rate):
        self._rate = rate
        if self._process:
            with suppress(BrokenPipeError):  # a job may be over
                self._process.stdin.write(f"{_or_no_limit(rate)}\n".encode())

    def __enter__(self):
        command = [*map(str, self._command), str(_or_no_limit(self.rate))]
        with self._log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self._process = subprocess.Popen(command, bufsize=0, **pipes)
        super().__enter__()
        wait_until(lambda: self._started.is_set() or not self._thread.is_alive(), "the Java producers", every=0.01)
        if not self._started.is_set():
            self.__exit__(None)
        return self

    def __exit__(self, *error):
        if any(error):
            self.abandon()
        self._process.stdin.close()
        super().__exit__()
        assert self._process.wait() == 0 or self._abandoned, self._log.read_text()[-4000:]

    def abandon(self):
        super().abandon()
        self._process.kill()

    def _run(self):
        with self._process.stdout as pipe, open(pipe.fileno(), closefd=False) as lines:
            for line in lines:
                kind, _, rest = line.strip().partition(" ")
                if kind == "error":
                    self.errors.append(rest)
                elif kind == "counts":
                    sent, acknowledged, throttle = rest.split()
                    self.sent, self.longest_throttle = int(sent), float(throttle)
                    self.bytes, self.messages = int(acknowledged) * self._size, int(acknowledged)
                    self._started.set()


def _or_no_limit(amount):
    return -1 if amount is None else amount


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
