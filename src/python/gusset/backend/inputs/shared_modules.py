"""Refusing tests on a stack of which two projects have come to install the same module."""

from __future__ import annotations

from dataclasses import dataclass

from pants.engine.rules import rule

from gusset.backend.inputs.project_builds import built
from gusset.backend.inputs.projects import all_projects, tree_of
from gusset.backend.versions import Get
from gusset.model.projects import overlapping, shared_module_error
from gusset.model.stacks.stack import Stack


@dataclass(frozen=True)
class _Projects:
    directories: frozenset[str]
    stack: Stack


@dataclass(frozen=True)
class _NoSharedModule:
    pass


@rule
async def compare_modules(request: _Projects) -> _NoSharedModule:
    listed = [p for p in (await all_projects()).built if p.spec.directory in request.directories]
    by_tree = {}
    for project in listed:
        by_tree[await tree_of(project.spec)] = project
    for pair in overlapping(by_tree):
        one, other = await built((by_tree[tree] for tree in pair), request.stack)
        if error := shared_module_error(one.project, one.members, other.project, other.members):
            raise error
    return _NoSharedModule()


async def refuse_shared_modules(stack: Stack) -> None:
    """A test gets only the projects that it imports, so it would not meet the clash by itself."""
    directories = frozenset(each.directory for each in stack.choice.projects)
    if len(directories) > 1:
        await Get(_NoSharedModule, _Projects(directories, stack))
