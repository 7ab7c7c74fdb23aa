"""What tests that run real programs share: finding them, giving them ports, and waiting for them."""

import os
import shutil
import socket
import time
from contextlib import ExitStack

import pytest


def require(program, package):
    """The program's path. Without it the test is skipped, or fails if CI=true."""
    if not (path := shutil.which(program)):
        stop = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        stop(f"{program} is missing; install it, on Debian with `apt-get install {package}`")
    return path


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, what="the condition", timeout=120, every=0.1):
    """Polls until `condition()` is truthy, and returns it."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what}")
        time.sleep(every)
    return result
