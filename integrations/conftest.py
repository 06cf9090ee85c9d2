"""The outside trainers' tests run the examples, and hold them to one process with no network."""

import os
import socket
import sys
from pathlib import Path

import pytest

# Before anything imports Ray: no call may start it, and it must not look for this machine's address.
os.environ.update(RAY_ENABLE_AUTO_CONNECT="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

NETWORK_EVENTS = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"}
attempts = []


def refuse_the_network(event, arguments):
    if event == "socket.connect" and arguments[0].family == socket.AF_UNIX:
        return  # a file on this machine: wandb talks to its own helper process through one
    if event in NETWORK_EVENTS:
        attempts.append(f"{event}{arguments}")
        raise PermissionError(f"these tests use no network: {attempts[-1]}")


sys.addaudithook(refuse_the_network)


@pytest.fixture(autouse=True)
def no_network_was_tried():
    yield
    assert not attempts
