"""From what a test looked for to the globs that its next attempt gets."""

from dataclasses import replace

import pytest
from hypothesis import given as for_all
from hypothesis import settings
from hypothesis import strategies as st

from gusset.inference.data import Anchor
from gusset.inference.misses import Given, Repository, find_misses
from gusset.model.execution.findings import Lookups
from gusset.model.stacks.contents import Provider

HAD = ["tests/test_a.py", "src/lab/__init__.py"]
OTHERS = [
    *(".project-root", "README.md", "configs/a.json", "configs/b.json", "configs/deep/c.json"),
    *("odd [1]/x", "models/big.bin", "models/small.bin", "out/.gitkeep", "docker/Dockerfile"),
    *("src/lab/heavy.py", "src/space/part.py", "tools/convert.py", "b/src/other.py"),
    "tests/test_b.py",
]
REPOSITORY = Repository(
    frozenset(HAD + OTHERS),
    frozenset(["models/big.bin"]),
    frozenset(["", "src", "b/src"]),
    frozenset(["models/big.bin"]),
)
GIVEN = Given(("tests/test_a.py",), (".", "src"))


@pytest.mark.parametrize(
    ("lookups", "expected"),
    [
        (Lookups(paths=("tests/test_a.py", "src", "absent", "configs/absent.json")), []),
        (Lookups(paths=("README.md", ".project-root")), [".project-root", "README.md"]),
        (Lookups(paths=("configs", "configs/a.json")), ["configs/*.json"]),
        (Lookups(paths=("configs",)), ["configs/**"]),
        (Lookups(paths=("odd [1]/x",)), ["odd [[]1]/x"]),
        (Lookups(paths=("models/small.bin",)), ["models/small.bin"]),
        (Lookups(paths=("models",)), ["models"]),
        (Lookups(directories=("out",)), ["out"]),
        (Lookups(globs=("*/*.json", "*.absent")), ["*/*.json"]),
        (Lookups(globs=("configs/*",)), ["configs/**"]),
        (Lookups(globs=("*",)), ["*"]),
        (Lookups(globs=(".project-root",)), [".project-root"]),
        (Lookups(globs=("README.md/**",), paths=("README.md",)), ["README.md"]),
        (Lookups(collected=("", "tests")), []),
        (Lookups(collected=("tools",)), ["tools/**"]),
        (Lookups(modules=("lab.heavy", "numpy", "docker")), ["src/lab/heavy.py"]),
        (Lookups(modules=("space",)), ["src/space/**"]),
        (Lookups(modules=("other",)), ["b/src/other.py"]),
        (Lookups(imports=("tools/convert", "tools/json")), ["tools/convert.py"]),
    ],
)
def test_globs(lookups, expected):
    assert list(find_misses(lookups, GIVEN, HAD, REPOSITORY).inputs) == expected


@pytest.mark.parametrize(
    ("lookups", "expected"),
    [
        (Lookups(paths=("models/big.bin",)), True),
        (Lookups(modules=("other",)), True),
        (Lookups(paths=("README.md",), modules=("lab.heavy",)), False),
    ],
)
def test_what_all_the_small_files_would_not_supply(lookups, expected):
    assert find_misses(lookups, GIVEN, HAD, REPOSITORY).needs_more_than_files == expected


def test_globs_whose_next_match_would_select_no_test():
    globs = ("*/*/*.yaml", "tests/*.json", "src/lab/*", "src/lab/**", "configs/*.x", "absent/**")
    given = replace(
        GIVEN, inputs=("configs/**",), anchors=(Anchor("tests", True), Anchor("src/lab"))
    )
    missed = find_misses(Lookups(globs=globs), given, HAD + OTHERS, REPOSITORY)
    assert not missed and missed.unwatched == ("*/*/*.yaml", "src/lab/**")


def test_a_slice():
    sliced = replace(GIVEN, outside_the_slice=(Provider("far-away", ("exotic",)),))
    assert (
        "far-away" in find_misses(Lookups(modules=("exotic.x",)), sliced, HAD, REPOSITORY).package
    )
    assert not find_misses(Lookups(modules=("other_one",)), sliced, HAD, REPOSITORY)


PATHS = st.lists(st.sampled_from(sorted({*REPOSITORY.files, *REPOSITORY.directories})), max_size=4)
GLOBS = st.lists(st.sampled_from(["*", "**", "*/*", "configs/*", "**/*.py", "src/*"]), max_size=2)
MODULES = st.lists(st.sampled_from(["lab.heavy", "space", "space.part", "other"]), max_size=2)


@settings(derandomize=True, database=None, deadline=None)
@for_all(PATHS, GLOBS, MODULES)
def test_the_answer_supplies_all_that_was_looked_for(paths, globs, modules):
    lookups = Lookups(paths=tuple(paths), globs=tuple(globs), modules=tuple(modules))
    inputs = find_misses(lookups, GIVEN, HAD, REPOSITORY).inputs
    had = REPOSITORY.matching_any(inputs).union(HAD)
    for path in {*paths, *REPOSITORY.matching_any(globs)}:
        assert any(f"{each}/".startswith(f"{path}/") for each in had)
    assert not find_misses(lookups, replace(GIVEN, inputs=inputs), HAD, REPOSITORY)
