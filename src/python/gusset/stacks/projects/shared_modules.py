"""Refusing a stack of which two projects would install the same module."""

import zipfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from gusset.model.platforms import host_platform
from gusset.model.projects import ProjectTree, overlapping, shared_module_error
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import Environment
from gusset.model.stacks.stack import Stack
from gusset.model.toolchains import Toolchain, own_tools, tools_in
from gusset.stacks.projects.checkouts import working_copy
from gusset.store.context import Context


def refuse_shared_modules(
    context: Context, stack: Stack, locked: Mapping[ProjectTree, Lock]
) -> None:
    """Only projects whose layouts overlap are built, to ask. Any other clash shows at first use."""
    listed = {project.directory for project in stack.choice.projects}
    trees = [tree for tree in locked if tree.project.directory in listed]

    @cache
    def modules(tree: ProjectTree) -> list[str]:
        lock, host = locked[tree], host_platform()
        environment = Environment(tree.project.address, lock.interpreter(host), lock.packages(host))
        toolchain = Toolchain((*own_tools(context.machine.gusset_home), *tools_in(lock)))
        root = Path(context.machine.build_root)
        with working_copy(context, root, tree, environment, toolchain) as copy:
            name = copy.build.hooks().build_wheel(str(copy.build.output))
            with zipfile.ZipFile(copy.build.output / name) as wheel:
                return wheel.namelist()

    for one, other in overlapping(trees):
        if error := shared_module_error(one.project, modules(one), other.project, modules(other)):
            raise error
