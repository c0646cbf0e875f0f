"""Testing and packaging with a warm daemon. Run as: python3 benchmarks/everyday.py"""

from __future__ import annotations

import os
import shutil

from harness import STORE, Checkout, checkout, disk_usage, median, peak_memory, row

TEST = "tests/stacks/test_collective.py"
IMAGE = ("./pants", "package", "images:jax-cuda")


def tests(repo: Checkout) -> None:
    # The machine's own Pants store, which spares the first run the tests that have passed here.
    del repo.environ["PANTS_LOCAL_STORE_DIR"]
    repo.run("./pants", "test", "::")
    row(
        "`test ::`, nothing changed",
        median(lambda: repo.run("./pants", "test", "::")),
        "s",
        at_most=1,
    )

    repo.run("./pants", "export", "--resolve=jax-cpu")
    pytest = (repo.root / "dist/export/python/virtualenvs/jax-cpu/bin/python", "-m", "pytest", TEST)

    def overhead() -> float:
        repo.edit(TEST)
        through_pants = repo.run("./pants", "test", f"{TEST}@stack=jax-cpu")
        return through_pants - repo.run(*pytest, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")

    row("An edited test, beyond bare pytest", median(overhead), "s", at_most=1.5)


def images(repo: Checkout) -> None:
    repo.environ["PANTS_LOCAL_STORE_DIR"] = str(repo.pants_store)
    repo.run(*IMAGE)
    shutil.rmtree(repo.root / "dist/images")

    # A store with the downloads and what the launcher installed, and nothing made from the stack.
    cold = repo.scratch / "cold/v1"
    (cold / "blobs").mkdir(parents=True)
    (cold / "runtimes").symlink_to(STORE / "v1/runtimes")
    locks = "".join(path.read_text() for path in repo.root.glob("*/locks/*/*.*"))
    for blob in (STORE / "v1/blobs").iterdir():
        if blob.name in locks:
            os.link(blob, cold / "blobs" / blob.name)
    repo.environ["GUSSET_CACHE"] = str(cold.parent)
    before = disk_usage(repo.pants_store)
    with peak_memory(repo.daemon) as peaks:
        row("`package images:jax-cuda` from downloaded wheels", repo.run(*IMAGE), "s", at_most=45)
    row("Its largest process", max(peaks) / 1e6, "MB", at_most=500)

    def after_edit() -> float:
        repo.edit("src/python/models/train.py")
        return repo.run(*IMAGE)

    row("The same after a source edit", median(after_edit), "s", at_most=3)
    growth = (disk_usage(repo.pants_store) - before) / 1e6
    row("Growth of Pants's store over those builds", growth, "MB", at_most=50)


if __name__ == "__main__":
    with checkout() as copy:
        tests(copy)
        images(copy)
