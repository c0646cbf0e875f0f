"""An edit to one module of a real project, and the cost of files that git ignores."""

from __future__ import annotations

import shutil
import statistics
import tarfile
import time
from collections.abc import Sequence

from adoption import OPTAX
from against_release import TEST, after_editing, beside_the_release, compare
from gusset.launcher.install import outside_pants
from harness import Checkout, median, row

MODULE = "optax/losses/_regression.py"
# It depends on the module without importing JAX, so that its time is Gusset's.
CASE = "optax/losses/start_test.py"
TEXT = "def never_called():\n    import optax\n\n\ndef test_it():\n    pass\n"
IMAGE = ("./pants", "package", "images:app")
IGNORED = 100_000


def _adopt(repo: Checkout) -> None:
    """Put optax in the checkout's place, and adopt it with that checkout's Gusset."""
    gusset = repo.root.rename(repo.scratch / "gusset")
    with tarfile.open(outside_pants().package(OPTAX)) as archive:
        archive.extractall(repo.scratch, filter="data")
    (repo.scratch / OPTAX.filename.removesuffix(".tar.gz")).rename(repo.root)
    (repo.root / CASE).write_text(TEXT)
    (repo.root / ".gitignore").unlink(missing_ok=True)
    repo.run(gusset / "gusset", "init", ".")
    repo.run("./pants", "generate-lockfiles")
    repo.commit()


def _ignored(repo: Checkout, directories: int) -> None:
    """Move a directory that ignores itself in and out, and add a file before each run."""
    outside, inside = repo.scratch / "outputs", repo.root / "outputs"
    for number in range(IGNORED):
        path = outside / (str(number % directories) if directories > 1 else "") / f"{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (outside / ".gitignore").write_text("*\n")

    def after_a_new_file() -> float:
        (inside if inside.exists() else outside).joinpath(f"{time.time_ns()}.log").touch()
        return repo.run(*TEST, CASE)  # It is cached, or its own time would drown the difference.

    costs = []
    for _ in range(3):
        without = median(after_a_new_file, 7)
        outside.rename(inside)
        costs.append(median(after_a_new_file, 7) - without)
        inside.rename(outside)
    shutil.rmtree(outside)
    name = f"{IGNORED:,} ignored files, {IGNORED // directories:,} to a directory, add to a run"
    row(name, statistics.median(costs), at_most=0.1)


def _measure(repos: Sequence[Checkout]) -> None:
    for repo in repos:
        _adopt(repo)
    compare("A test after editing a module", repos, after_editing(MODULE, *TEST, CASE), 0.5)
    repo = repos[-1]
    repo.run(*IMAGE)
    row("The image after that edit", median(lambda: after_editing(MODULE, *IMAGE)(repo)), at_most=3)
    for directories in (1000, 1):
        _ignored(repo, directories)


def measure(repo: Checkout) -> None:
    """A test and an image after editing a module of optax, and 100,000 ignored files"""
    beside_the_release(repo, _measure)
