"""How time and memory grow from a repository of 500 test files to one of 5,000."""

from __future__ import annotations

from dataclasses import dataclass

from harness import Checkout, checkout, high_water, median, row
from monorepo import generate

TEST = ("./pants", "test")


@dataclass(frozen=True)
class Figures:
    first: float
    unchanged: float
    memory: float


def _run_all(repo: Checkout, tests: int) -> Figures:
    # Past its default of 4 GiB, Pants would replace the daemon that is being measured.
    repo.environ["PANTS_PANTSD_MAX_MEMORY_USAGE"] = "16GiB"
    generate(repo, tests)
    first = repo.run(*TEST, "::")
    row(f"{tests:,} tests: the first `test ::`", first)
    unchanged = median(lambda: repo.run(*TEST, "::"), 3)
    figures = Figures(first, unchanged, high_water(repo.daemon) / 1e6)
    row("With nothing changed", figures.unchanged)
    row("The daemon's peak memory", figures.memory, "MB")
    return figures


def _edits(repo: Checkout) -> None:
    test = "tests/part0/test_0.py"
    repo.run("./pants", "export", "--resolve=stack0")
    pytest = (repo.root / "dist/export/python/virtualenvs/stack0/bin/python", "-m", "pytest", test)
    bare = median(lambda: repo.run(*pytest, PYTHONPATH="src/python"))
    row("Bare pytest on one file", bare)

    repo.commit()
    for arguments in ([*TEST, test], ["./pants", "--changed-since=HEAD", "test"], [*TEST, "::"]):

        def after_edit(command: list[str] = arguments) -> float:
            repo.edit(test)
            return repo.run(*command) - bare

        after_edit()  # The first of each kind works out what depends on what.
        row(f"Beyond that after an edit: `{' '.join(arguments)}`", median(after_edit, 3), at_most=5)


def measure(repo: Checkout) -> None:
    """Generated repositories of 500 and 5,000 test files over 10 stacks"""
    with checkout() as other:
        small = _run_all(other, 500)
    large = _run_all(repo, 5000)
    row("Growth of the first run", large.first / small.first, "times", at_most=12)
    row("Growth of the unchanged run", large.unchanged / small.unchanged, "times", at_most=12)
    row("Growth of memory", large.memory / small.memory, "times", at_most=12)
    _edits(repo)
