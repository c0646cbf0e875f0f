"""The README's two commands, each in a new checkout with empty caches."""

from __future__ import annotations

from harness import Checkout, checkout, disk_usage, median, row


def _empty_caches(repo: Checkout) -> None:
    repo.environ["GUSSET_CACHE"] = str(repo.scratch / "caches/gusset")
    repo.environ["XDG_CACHE_HOME"] = str(repo.scratch / "caches")


def measure(repo: Checkout) -> None:
    """The README's commands with empty caches, and a test run with nothing changed"""
    with checkout() as other:
        _empty_caches(other)
        row("`./pants package images:jax-cuda`", other.run("./pants", "package", "images:jax-cuda"))

    _empty_caches(repo)
    test = ("./pants", "test", "::")
    row("`./pants test ::`", repo.run(*test) / 60, "min", at_most=10)
    row("What it leaves on disk", disk_usage(repo.scratch) / 1e9, "GB", at_most=8)
    repo.run(*test)
    row("The same again, with nothing changed", median(lambda: repo.run(*test)), at_most=1)
