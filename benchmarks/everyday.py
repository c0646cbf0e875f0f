"""Testing and packaging with a warm daemon."""

from __future__ import annotations

import shutil
import statistics
from pathlib import Path

from floor import floor
from harness import STORE, Checkout, disk_usage, median, peak_memory, row
from wheels import link_wheels

TEST = "tests/stacks/test_collective.py"
IMAGE = ("./pants", "package", "images:jax-cuda")


def _edited_test(repo: Checkout) -> None:
    repo.run("./pants", "export", "--resolve=jax-cpu")
    pytest = (repo.root / "dist/export/python/virtualenvs/jax-cpu/bin/python", "-m", "pytest", TEST)

    def overhead() -> float:
        repo.edit(TEST)
        through_pants = repo.run("./pants", "test", f"{TEST}@stack=jax-cpu")
        return through_pants - repo.run(*pytest, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")

    row("An edited test, beyond bare pytest", median(overhead), at_most=0.4)


def _image(repo: Checkout) -> None:
    before = disk_usage(repo.pants_store)
    repo.run(*IMAGE)  # Downloads whatever the store lacks.
    link_wheels(repo, "3rdparty", "jax-cuda", STORE)

    def forget_the_image() -> Path:
        shutil.rmtree(repo.root / "dist/images")
        return repo.keep_only_downloads()

    floors, builds = [], []
    for _ in range(3):
        store = forget_the_image()
        floors.append(floor((repo.scratch / "wheels").iterdir()))
        builds.append(repo.run(*IMAGE))
        shutil.rmtree(store)
    least, seconds = statistics.median(floors), statistics.median(builds)
    row("Only reading, inflating and hashing the wheels", least)
    row("`package images:jax-cuda` from downloaded wheels", seconds, at_most=45)
    row("As a multiple of that least", seconds / least, "times", at_most=2)

    # Apart from the timed builds, since watching it takes some of their CPU.
    forget_the_image()
    with peak_memory(repo.daemon) as peaks:
        repo.run(*IMAGE)
    row("Its largest process", max(peaks) / 1e6, "MB", at_most=250)

    def after_edit() -> float:
        repo.edit("src/python/models/train.py")
        return repo.run(*IMAGE)

    row("The same after a source edit", median(after_edit), at_most=3)
    growth = (disk_usage(repo.pants_store) - before) / 1e6
    row("Growth of Pants's store over those builds", growth, "MB", at_most=50)


def measure(repo: Checkout) -> None:
    """An edited test beside bare pytest, and an image beside only reading its wheels"""
    _edited_test(repo)
    _image(repo)
