"""Programs that some tests need and that a machine may lack."""

import os
import shutil
import socket
import subprocess
import time

import pytest


def unavailable(reason):
    """Skip, except under .ci/run, which installs everything and so must run everything."""
    if os.environ.get("GUSSET_REQUIRE_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)


def require(program):
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    return shutil.which(program, path=path) or unavailable(f"{program} is not installed")


def require_namespaces():
    """Returns bubblewrap, if this machine lets it work."""
    command = [require("bwrap"), "--unshare-all", "--dev-bind", "/", "/", "--proc", "/proc", "true"]
    if subprocess.run(command, capture_output=True).returncode:
        unavailable("bubblewrap cannot make namespaces here")
    return command[0]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.3)
    return value
