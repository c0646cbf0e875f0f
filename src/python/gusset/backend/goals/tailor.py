"""`./pants tailor`. Pants would propose `python_tests`, and has one switch for all Python files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass

from pants.backend.python.goals.tailor import classify_source_files
from pants.backend.python.subsystems.setup import PythonSetup
from pants.backend.python.target_types import (
    PythonSourcesGeneratorTarget,
    PythonTestsGeneratorTarget,
    PythonTestUtilsGeneratorTarget,
)
from pants.core.goals.tailor import (
    AllOwnedSources,
    PutativeTarget,
    PutativeTargets,
    PutativeTargetsRequest,
)
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import AllTargets, Tags, Target
from pants.engine.unions import UnionRule
from pants.util.dirutil import group_by_dir
from pants.util.logging import LogLevel

from gusset.backend import engine
from gusset.backend.stacks import stack_of
from gusset.backend.targets.fields import StackField
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.tests import AcceleratorTest, AcceleratorTests

_NO_STACK = "Tests need a stack, so none were proposed here. Declare an `accelerator_stack`."


@dataclass(frozen=True)
class PutativeGussetTargets(PutativeTargetsRequest):
    pass


async def _stacks_for(directory: str, targets: AllTargets) -> tuple[str, ...]:
    """Those of the nearest tests that run by default, or with no test yet, all."""

    def distance(test: Target) -> tuple[int, int]:
        shared = len(os.path.commonpath([f"/{directory}", f"/{test.residence_dir}"]).rstrip("/"))
        return -shared, test.residence_dir.count("/")

    tests = [each for each in targets if isinstance(each, AcceleratorTest)]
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


@rule(level=LogLevel.DEBUG, desc="Propose targets for Python files")
async def propose_targets(
    request: PutativeGussetTargets, owned: AllOwnedSources, python: PythonSetup, targets: AllTargets
) -> PutativeTargets:
    if python.tailor_source_targets:  # Pants proposes its own for the same files.
        return PutativeTargets()
    (paths,) = await engine.matching_paths([request.path_globs("*.py", "*.pyi")])
    kinds = classify_source_files(set(paths.files) - set(owned))
    propose, proposed = PutativeTarget.for_target_type, []
    for directory, names in group_by_dir(kinds[PythonSourcesGeneratorTarget]).items():
        empty = await _is_only_an_empty_init(directory, names)
        if not (empty and python.tailor_ignore_empty_init_files):
            proposed.append(propose(PythonSourcesGeneratorTarget, directory, None, sorted(names)))
    for directory, names in group_by_dir(kinds[PythonTestUtilsGeneratorTarget]).items():
        proposed.append(
            propose(PythonTestUtilsGeneratorTarget, directory, "test_utils", sorted(names))
        )
    for directory, names in group_by_dir(kinds[PythonTestsGeneratorTarget]).items():
        if stacks := await _stacks_for(directory, targets):
            fields = {"stacks": stacks}
            proposed.append(propose(AcceleratorTests, directory, "tests", sorted(names), fields))
        else:
            await engine.post(_NO_STACK, f"- {directory or '.'}")
    return PutativeTargets(proposed)


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(PutativeTargetsRequest, PutativeGussetTargets)]
