"""Leases and the remote cache. Run as: python3 benchmarks/devices.py"""

from __future__ import annotations

import random
import socket
import subprocess
import sys
import time
from pathlib import Path

from harness import REPOSITORY, Checkout, checkout, disk_usage, median, row

sys.path.insert(0, str(REPOSITORY))

from tests.support.gpus import gpus, nvidia_smi

GPUS, TESTS, SECONDS = 8, 64, (4, 12)
SIZES = [0.25, 0.25, 0.5, 1, 1, 1, 2, 4]
SLEEPER = """\
import time
def test_it():
    start = time.time()
    time.sleep({seconds})
    with open({log!r}, "a") as log:
        print({size}, start, time.time(), file=log)
"""


def declare(repo: Checkout, name: str, tests: list[tuple[float, float]]) -> Path:
    """Tests of (devices, seconds), and the file in which they note when they ran."""
    directory, log = repo.root / name, repo.scratch / f"{name}.log"
    directory.mkdir()
    overrides = {f"test_{n}.py": {"devices": size} for n, (size, _) in enumerate(tests)}
    build = f"accelerator_tests(stacks=['3rdparty:jax-cuda'], {overrides=})"
    (directory / "BUILD").write_text(build)
    for file, (size, seconds) in zip(overrides, tests):
        (directory / file).write_text(SLEEPER.format(seconds=seconds, size=size, log=str(log)))
    return log


def leases(repo: Checkout) -> None:
    program = repo.scratch / "nvidia-smi"
    program.write_text(f"#!/bin/sh\n{nvidia_smi(gpus(*['H100'] * GPUS))}\n")
    program.chmod(0o755)
    repo.environ["PATH"] = f"{repo.scratch}:{repo.environ['PATH']}"
    repo.environ["GUSSET_LEASES"] = str(repo.scratch / "leases")
    test = ("./pants", f"--process-execution-local-parallelism={TESTS}", "test", "--force")

    declare(repo, "pair", [(0, 0), (1, 0)])
    repo.run(*test, "pair:")
    added = median(lambda: repo.run(*test, "pair/test_1.py") - repo.run(*test, "pair/test_0.py"), 9)
    row("Probing and leasing, for a run of one test", added, "s", at_most=0.3)

    chance = random.Random(0)
    sizes = SIZES * (TESTS // len(SIZES))
    chance.shuffle(sizes)
    log = declare(repo, "mixed", [(size, chance.uniform(*SECONDS)) for size in sizes])
    repo.run(*test, "mixed:")
    ran = [tuple(map(float, line.split())) for line in log.read_text().splitlines()]
    busy = sum(size * (end - start) for size, start, end in ran)
    span = max(end for _, _, end in ran) - min(start for _, start, _ in ran)
    row(f"{GPUS} GPUs busy with {TESTS} tests", 100 * busy / (GPUS * span), "%", at_least=85)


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
        stacks = ("cpu", "cuda", "tpu")
        repo.run(
            "./pants", "test", *(f"tests/stacks/test_jax_on_cpu.py@stack=jax-{s}" for s in stacks)
        )
        return disk_usage(store / "v1/blobs") + loopback_bytes() - before


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/rx_bytes").read_text())


def remote_cache(repo: Checkout) -> None:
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


if __name__ == "__main__":
    with checkout() as copy:
        for part in (leases, remote_cache):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(copy)
