"""The bytes that a new checkout moves, with and without results in a remote cache."""

from __future__ import annotations

import socket
import subprocess
import time
from pathlib import Path

from harness import Checkout, checkout, disk_usage, row

TESTS = ("tests/stacks:on-cpu", "tests/stacks/test_jax_on_cpu.py:on-cpu-nightly@stack=jax-tpu")


def bytes_moved(port: int) -> int:
    """By a new checkout with an empty store, the launcher's downloads aside."""
    with checkout() as repo:
        store = repo.scratch / "store"
        repo.environ |= {
            "GUSSET_CACHE": str(store),
            "PANTS_REMOTE_CACHE_READ": "true",
            "PANTS_REMOTE_CACHE_WRITE": "true",
            "PANTS_REMOTE_STORE_ADDRESS": f"grpc://127.0.0.1:{port}",
            "PANTS_REMOTE_INSTANCE_NAME": "main",
        }
        repo.run("./pants", "--version")
        before = disk_usage(store / "v1/blobs") + loopback_bytes()
        repo.run("./pants", "--gusset-nightly", "test", *TESTS)
        return disk_usage(store / "v1/blobs") + loopback_bytes() - before


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/rx_bytes").read_text())


def measure(repo: Checkout) -> None:
    """What a run moves when its results are in a remote cache"""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["./gusset", "cache", "serve", f"--port={port}", f"--directory={repo.scratch}/server"]
    with subprocess.Popen(command, cwd=repo.root, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.5)
            cold, cached = bytes_moved(port), bytes_moved(port)
        finally:
            server.kill()
    row("Moved by a cold run of a test on three stacks", cold / 1e6, "MB")
    row("Moved by the same run, cached remotely", cached / 1e6, "MB")
    row("As a part of the cold run", 100 * cached / cold, "%", at_most=1)
