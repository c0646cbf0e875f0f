"""What the sandbox costs."""

from __future__ import annotations

import shutil

from harness import Checkout, median, row

TEST = "tests/empty/test_nothing.py"


def measure(repo: Checkout) -> None:
    """The sandbox's cost for each test, and once for each machine"""
    (repo.root / TEST).parent.mkdir()
    (repo.root / TEST).write_text("def test_it(): pass\n")
    (repo.root / TEST).with_name("BUILD").write_text(
        'accelerator_tests(stacks=["3rdparty:jax-cpu"])'
    )

    def edited(mode: str) -> float:
        repo.edit(TEST)
        return repo.run("./pants", f"--gusset-sandbox={mode}", "test", TEST)

    def settled(mode: str) -> float:
        edited(mode)  # A change of option makes Pants plan again.
        return median(lambda: edited(mode), 9)

    row(
        "More for an edited test",
        1000 * median(lambda: settled("strict") - settled("off"), 3),
        "ms",
        at_most=50,
    )

    store = repo.keep_only_downloads()
    pins = "".join(path.read_text() for path in repo.root.glob("*/locks/gusset-sandbox/*"))
    for blob in (blob for blob in store.glob("v1/blobs/*") if blob.name in pins):
        blob.unlink()
    without = settled("off")
    row(
        "More for the first test on a machine, downloads included",
        edited("strict") - without,
        at_most=15,
    )
    shutil.rmtree(store)
