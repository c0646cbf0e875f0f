"""Refusing a stack of which two projects would install the same module."""

import zipfile
from collections.abc import Mapping
from functools import cache
from itertools import combinations
from pathlib import Path

from gusset.model.platforms import AMD64
from gusset.model.projects import ProjectTree, shared_module_error
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import Environment
from gusset.model.stacks.stack import Stack
from gusset.stacks.projects.checkouts import working_copy
from gusset.store.context import Context

_NOT_SHIPPED = ("benchmarks", "docs", "examples", "scripts", "test", "tests")


def refuse_shared_modules(
    context: Context, stack: Stack, locked: Mapping[ProjectTree, Lock]
) -> None:
    """Only projects whose layouts overlap are built, to ask. Any other clash shows at first use."""
    listed = {project.directory for project in stack.choice.projects}
    trees = [tree for tree in locked if tree.project.directory in listed]

    @cache
    def modules(tree: ProjectTree) -> list[str]:
        lock = locked[tree]
        environment = Environment(
            tree.project.address, lock.interpreter(AMD64), lock.packages(AMD64)
        )
        with working_copy(context, Path(context.machine.build_root), tree, environment) as copy:
            name = copy.build.hooks().build_wheel(str(copy.build.output))
            with zipfile.ZipFile(copy.build.output / name) as wheel:
                return wheel.namelist()

    likely = {tree: _likely_modules(tree) for tree in trees}
    for one, other in (
        pair for pair in combinations(trees, 2) if likely[pair[0]] & likely[pair[1]]
    ):
        if error := shared_module_error(one.project, modules(one), other.project, modules(other)):
            raise error


def _likely_modules(tree: ProjectTree) -> set[str]:
    start = f"{tree.project.directory}/".lstrip("/")
    own = (path.removeprefix(start) for path in tree.paths if path.startswith(start))
    names = {path.removeprefix("src/") for path in own if path.endswith(".py")}
    names = {
        n
        for n in names
        if n.partition("/")[0] not in _NOT_SHIPPED and n not in ("setup.py", "conftest.py")
    }
    # A shared namespace has nothing else at its top.
    occupied = {n.rpartition("/")[0] for n in names if not n.endswith("__init__.py")}
    with_more = {n.rpartition("/")[0].rpartition("/")[0] for n in names}
    return {n for n in names if (d := n.rpartition("/")[0]) in occupied or d not in with_more}
