"""`lint`, `run` and `check` after an edit to one file, each beside the bare tool."""

from __future__ import annotations

from pathlib import Path

from harness import Checkout, median, row

EDITED = "src/python/models/llama.py"
SCRIPT = "src/python/models/shapes.py"
VIRTUALENVS = "dist/export/python/virtualenvs"


def _compare(
    repo: Checkout,
    edited: str,
    ours: tuple[str, ...],
    bare: tuple[str | Path, ...],
    at_most: float,
    **variables: str,
) -> None:
    def overhead() -> float:
        repo.edit(edited)
        return repo.run("./pants", *ours) - repo.run(*bare, **variables)

    overhead()  # It fills both caches.
    row(f"`{' '.join(ours)}`, beyond the bare tool", median(overhead), at_most=at_most)


def measure(repo: Checkout) -> None:
    """`lint`, `run` and `check` after an edit, beside bare ruff, Python and incremental mypy"""
    (repo.root / SCRIPT).write_text("import models.llama\n\nprint(models.llama.__name__)\n\n")
    repo.commit()
    repo.run("./pants", "export", "--resolve=gusset", "--resolve=jax-cpu")
    tools, python = f"{VIRTUALENVS}/gusset/bin", f"{VIRTUALENVS}/jax-cpu/bin/python"

    ruff = ("sh", "-c", '"$0" check "$1" && "$0" format --check "$1"', f"{tools}/ruff")
    _compare(repo, SCRIPT, ("lint", SCRIPT), (*ruff, SCRIPT), 1)
    _compare(repo, SCRIPT, ("lint", "::"), (*ruff, "."), 1)
    _compare(repo, EDITED, ("run", SCRIPT), (python, "-B", SCRIPT), 1, JAX_PLATFORMS="cpu")
    mypy = (f"{tools}/mypy", f"--python-executable={python}", "src/python/models")
    _compare(repo, EDITED, ("check", "src/python/models::"), mypy, 2)
