"""Other people's suites under Gusset, with its sandbox, beside `pytest -n 2` on the same packages.

It empties the store's compilation cache first.
"""

from __future__ import annotations

import shutil
import statistics
import time
from collections.abc import Sequence

from adoption import CLICK, OPTAX, TOMLKIT, Trial, adopted, compare
from gusset.model.stacks.pins import Package
from harness import STORE, Checkout, row

FLAX = Package(
    "flax",
    "0.12.12",
    "flax-0.12.12.tar.gz",
    "103cc503c94219513b73027aa0e93aac408adfd3fcdfb1df85e9d147219e4896",
)
WORKERS = ("-n", "2")


def _edit(trial: Trial, path: str) -> None:
    """Add a line at the top of a file in both copies, which moves all of its code."""
    for file in (trial.adopted / path, trial.bare / path):
        file.write_text(f"# {time.time_ns()}\n{file.read_text()}")


def _ratio(name: str, ours: float, theirs: float, target: float = 0) -> None:
    row(f"{name}: {ours:.1f} s against {theirs:.1f} s", ours / theirs, "times", at_most=target)


def _jax_suite(
    trial: Trial, name: str, paths: Sequence[str], after_edit: float, first: float = 0
) -> None:
    trial.run("./pants", "test", *paths, "--", "--collect-only")  # It makes the environment.
    shutil.rmtree(STORE / "v1/compiled", ignore_errors=True)
    (trial.adopted / "dist/test-timings").unlink(missing_ok=True)
    cold_cases, cold = trial.with_gusset(paths)
    _edit(trial, f"{name}/__init__.py")
    warm_cases, warm = trial.with_gusset(paths)
    theirs, bare = trial.with_pytest(*WORKERS, *paths)
    _ratio(f"{name}, first run", cold, bare, first)
    _ratio(f"{name}, after an edit that every test sees", warm, bare, after_edit)

    by_hand = {
        "JAX_COMPILATION_CACHE_DIR": str(trial.gusset.scratch / f"{name}-cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    trial.with_pytest(*WORKERS, *paths, **by_hand)
    _edit(trial, f"{name}/__init__.py")
    _, cached = trial.with_pytest(*WORKERS, *paths, **by_hand)
    _ratio("The same, against pytest with JAX's cache turned on by hand", warm, cached)
    compare(f"{name}, compiling", cold_cases, trial.with_files_alone(cold_cases, theirs))
    compare(f"{name}, from the cache", warm_cases, cold_cases)


def measure_optax(repo: Checkout) -> None:
    """Eleven files of optax, compiling and after an edit, beside `pytest -n 2`"""
    with adopted(repo, OPTAX) as trial:
        paths = [f"optax/{each}" for each in ("losses", "projections", "schedules")]
        _jax_suite(trial, "optax", paths, after_edit=0.35, first=1)


def measure_flax(repo: Checkout) -> None:
    """The same for the 19 files of flax's tests/core and tests/linen"""
    with adopted(repo, FLAX) as trial:
        files = [f for d in ("core", "linen") for f in trial.bare.glob(f"tests/{d}/*_test.py")]
        _jax_suite(trial, "flax", sorted(str(f.relative_to(trial.bare)) for f in files), 0.5)


def _medians(trial: Trial, edited: str, specs: str, *arguments: str) -> tuple[float, ...]:
    """Time both tools in turns, each time after an edit. The first round is not counted."""
    rounds = []
    for _ in range(6):
        _edit(trial, edited)
        rounds.append((trial.with_gusset([specs])[1], trial.with_pytest(*arguments)[1]))
    return tuple(map(statistics.median, zip(*rounds[1:])))


def measure_small(repo: Checkout) -> None:
    """Suites whose tests take little time beside starting pytest, and one edited test"""
    for sdist, module, test in (
        (TOMLKIT, "tomlkit/__init__.py", "tests/test_utils.py"),
        (CLICK, "src/click/__init__.py", "tests/test_parser.py"),
    ):
        with adopted(repo, sdist) as trial:
            name = f"{sdist.name}, after an edit that every test sees"
            ours, theirs = _medians(trial, module, "::", *WORKERS)
            _ratio(name, ours, theirs, 1.5)
            ours, theirs = _medians(trial, test, test, test)
            row(f"{sdist.name}: one edited test, beyond bare pytest", ours - theirs, at_most=0.4)
