"""`./pants tailor`. Pants would propose `python_tests`, and has one switch for all Python files."""

from __future__ import annotations

import glob
import os
from dataclasses import dataclass
from typing import Any

from pants.backend.python.subsystems.setup import PythonSetup
from pants.backend.python.target_types import (
    PythonSourcesGeneratorTarget,
    PythonTestsGeneratorTarget,
    PythonTestUtilsGeneratorTarget,
)
from pants.base.build_root import BuildRoot
from pants.core.goals.tailor import (
    AllOwnedSources,
    PutativeTarget,
    PutativeTargets,
    PutativeTargetsRequest,
)
from pants.engine.rules import rule
from pants.engine.target import AllTargets, SingleSourceField, SourcesField, Tags, Target
from pants.engine.unions import UnionRule
from pants.util.dirutil import group_by_dir
from pants.util.logging import LogLevel

from gusset.backend import engine
from gusset.backend.inputs.file_names import FileNames
from gusset.backend.notices import post
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.targets.fields import StackField
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.tests import AcceleratorTests, TestSourceField
from gusset.backend.tests.discovery import NOT_COLLECTED, Discovery
from gusset.backend.versions import classify_source_files
from gusset.inference.data import PYTHON
from gusset.inference.paths import ancestors, is_in_a_template

_PASSED_OVER = "Named like tests, but taken for modules, since pytest's settings pass them over:"
_NO_STACK = "Tests need a stack, so none were proposed here. Declare an `accelerator_stack`."


@dataclass(frozen=True)
class PutativeGussetTargets(PutativeTargetsRequest):
    pass


async def _stacks_for(directory: str, targets: AllTargets) -> tuple[str, ...]:
    """Choose the stacks of the nearest tests that run by default, or all if there is no test."""

    def distance(test: Target) -> tuple[int, int]:
        shared = len(os.path.commonpath([f"/{directory}", f"/{test.residence_dir}"]).rstrip("/"))
        return -shared, test.residence_dir.count("/")

    tests = [each for each in targets if each.has_field(TestSourceField)]
    tests = [each for each in tests if "nightly" not in (each[Tags].value or ())]
    nearest = min(map(distance, tests), default=None)
    stacks = set()
    for test in tests:
        if distance(test) == nearest:
            stacks.add((await stack_of(test[StackField])).address)
    declared = (each.address for each in targets if isinstance(each, AcceleratorStack))
    return tuple(sorted(stacks or (f"{a.spec_path or '//'}:{a.target_name}" for a in declared)))


async def _is_only_an_empty_init(directory: str, names: set[str]) -> bool:
    if names - {"__init__.py", "__init__.pyi"}:
        return False
    files = await engine.globbed(os.path.join(directory, name) for name in names)
    return not any(content.strip() for content in (await engine.contents(files)).values())


async def _for_modules(
    directory: str, names: set[str], python: PythonSetup
) -> list[PutativeTarget]:
    kinds = classify_source_files(names)
    modules, passed_over = kinds[PythonSourcesGeneratorTarget], kinds[PythonTestsGeneratorTarget]
    if python.tailor_ignore_empty_init_files and await _is_only_an_empty_init(directory, modules):
        modules = set()
    if passed_over:
        await post(_PASSED_OVER, f"- {directory or '.'}: {', '.join(sorted(passed_over))}")
    wanted: list[tuple[type[Target], str | None, set[str], dict[str, Any]]] = [
        (PythonSourcesGeneratorTarget, None, modules, {}),
        (PythonTestUtilsGeneratorTarget, "test_utils", kinds[PythonTestUtilsGeneratorTarget], {}),
        (PythonSourcesGeneratorTarget, NOT_COLLECTED, passed_over, _listed(passed_over)),
    ]
    return [
        PutativeTarget.for_target_type(kind, directory, name, sorted(files), fields)
        for kind, name, files, fields in wanted
        if files
    ]


def _is_in_a_submodule(root: str, directory: str) -> bool:
    inner = (directory, *ancestors(directory))[:-1]
    return any(os.path.lexists(os.path.join(root, each, ".git")) for each in inner)


def _listed(names: set[str]) -> dict[str, Any]:
    return {"sources": tuple(map(glob.escape, sorted(names)))}


async def _for_tests(
    directory: str, tests: set[str], others: set[str], targets: AllTargets
) -> list[PutativeTarget]:
    """Propose a target for some tests. `others` are the other files of their directory."""
    if not (stacks := await _stacks_for(directory, targets)):
        await post(_NO_STACK, f"- {directory or '.'}")
        return []
    # Without `sources` it would take every file here that is named like a test.
    would_take_more = classify_source_files(others)[PythonTestsGeneratorTarget]
    fields = {"stacks": stacks, **(_listed(tests) if would_take_more else {})}
    return [PutativeTarget(directory, "tests", AcceleratorTests.alias, tests, (), kwargs=fields)]


@rule(level=LogLevel.DEBUG, desc="Propose targets for Python files")
async def propose_targets(
    request: PutativeGussetTargets,
    owned: AllOwnedSources,
    python: PythonSetup,
    targets: AllTargets,
    discovery: Discovery,
    names: FileNames,
    root: BuildRoot,
) -> PutativeTargets:
    if python.tailor_source_targets:  # Pants proposes its own for the same files.
        return PutativeTargets()
    # Without `sources`, a target has more than its globs say.
    files = (each.get(SourcesField) for each in targets)
    taken = {
        *owned,
        *(each.file_path for each in files if isinstance(each, SingleSourceField) and each.value),
    }
    by_directory, proposed = group_by_dir(names.paths), []
    unowned = group_by_dir(discovery.unowned)
    for directory in sorted(by_directory.keys() & set(request.dirs)):
        if is_in_a_template(directory) or _is_in_a_submodule(root.path, directory):
            continue
        own = by_directory[directory]
        free = {n for n in own if n.endswith(PYTHON) and os.path.join(directory, n) not in taken}
        # pytest runs a tests.py only if it is named, and Pants runs it always.
        tests = unowned.get(directory, set()) | (free & {"tests.py"})
        by_name = classify_source_files(tests)[PythonTestsGeneratorTarget]
        proposed += await _for_modules(directory, free - by_name, python)
        proposed += await _for_tests(directory, tests, own - tests, targets) if tests else ()
    return PutativeTargets(proposed)


EXTRA_RULES = [UnionRule(PutativeTargetsRequest, PutativeGussetTargets)]
