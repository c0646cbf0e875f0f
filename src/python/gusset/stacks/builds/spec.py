"""One wheel to build. All of it is the cache key, and nothing else is but the builder's code."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.stacks.sources.spec import Tree
from gusset.stacks.spec import Pairs
from gusset.store.pins import Environment, Package

# Where a process finds this repository's projects, and where it leaves the wheel.
LOCAL_SOURCES = "sources"
OUTPUT = "wheel"


def requirements_file(package: str) -> str:
    """The file in a lock that pins a package's build environment."""
    return f"builds/{package}.txt"


@dataclass(frozen=True)
class Recipe:
    tree: Tree
    environment: Environment
    env: Pairs = ()
    config_settings: Pairs = ()
    command: tuple[str, ...] = ()
    other_trees: tuple[Tree, ...] = ()


@dataclass(frozen=True)
class BuildRequest:
    package: Package
    recipe: Recipe
    toolchain: Pairs


COMPILERS = ("CC", "CXX", "CUDACXX")  # The variables with which a build chooses them.
