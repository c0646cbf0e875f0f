"""Probing and leasing, on scripted GPUs."""

from __future__ import annotations

import random
from pathlib import Path

from harness import Checkout, median, row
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
    build = f"accelerator_tests(stacks=['3rdparty:jax-cuda'], sandbox=False, {overrides=})"
    (directory / "BUILD").write_text(build)
    for file, (size, seconds) in zip(overrides, tests):
        (directory / file).write_text(SLEEPER.format(seconds=seconds, size=size, log=str(log)))
    return log


def measure(repo: Checkout) -> None:
    """The cost of a lease, and how busy 64 tests keep 8 GPUs"""
    program = repo.scratch / "nvidia-smi"
    program.write_text(f"#!/bin/sh\n{nvidia_smi(gpus(*['H100'] * GPUS))}\n")
    program.chmod(0o755)
    repo.environ["PATH"] = f"{repo.scratch}:{repo.environ['PATH']}"
    repo.environ["GUSSET_LEASES"] = str(repo.scratch / "leases")
    test = ("./pants", "test", "--force")

    declare(repo, "pair", [(0, 0), (1, 0)])
    repo.run(*test, "pair:")
    added = median(lambda: repo.run(*test, "pair/test_1.py") - repo.run(*test, "pair/test_0.py"), 9)
    row("Probing and leasing, for a run of one test", added, at_most=0.3)

    chance = random.Random(0)
    sizes = SIZES * (TESTS // len(SIZES))
    chance.shuffle(sizes)
    log = declare(repo, "mixed", [(size, chance.uniform(*SECONDS)) for size in sizes])
    repo.run(*test, "mixed:")
    ran = [tuple(map(float, line.split())) for line in log.read_text().splitlines()]
    busy = sum(size * (end - start) for size, start, end in ran)
    span = max(end for _, _, end in ran) - min(start for _, start, _ in ran)
    row(f"{GPUS} GPUs busy with {TESTS} tests", 100 * busy / (GPUS * span), "%", at_least=85)
