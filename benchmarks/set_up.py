"""Getting to the first goal."""

from __future__ import annotations

import os
import shutil
import signal
from pathlib import Path

from harness import Checkout, median, row
from new_runner import new_machine


def measure(repo: Checkout) -> None:
    """From empty caches to the end of `./pants list`, and the same with only the daemon to start"""

    def restart() -> float:
        os.kill(repo.daemon, signal.SIGKILL)
        return repo.run("./pants", "list", "images:")

    def from_nothing() -> float:
        repo.run("sh", "-c", "find src -name __pycache__ -prune -exec rm -r {} +")
        seconds = new_machine(repo)[1]
        os.kill(repo.daemon, signal.SIGKILL)
        return seconds

    row("From nothing to the first goal", median(from_nothing, 3))
    variables, _ = new_machine(repo)
    store, archive = Path(variables["GUSSET_CACHE"]), repo.scratch / "saved.tar.zst"
    repo.run(
        "tar",
        "-C",
        store,
        "--zstd",
        *(f"--exclude=v1/{kind}" for kind in ("blobs", "wheels")),
        "-cf",
        archive,
        "v1",
    )
    row("What the workflows' step saves", archive.stat().st_size / 1e6, "MB")

    def restored() -> float:
        os.kill(repo.daemon, signal.SIGKILL)
        shutil.rmtree(store / "v1")
        script = 'tar -C "$0" -xf "$1" && ./pants list images:'
        return repo.run("sh", "-c", script, store, archive, **variables)

    row("From unpacking that to the first goal", median(restored, 3))
    repo.run("./pants", "list", "images:")
    row("The daemon's start alone", median(restart))
