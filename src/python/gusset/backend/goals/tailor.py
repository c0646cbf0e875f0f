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
from pants.core.goals.tailor import (
    AllOwnedSources,
    PutativeTarget,
    PutativeTargets,
    PutativeTargetsRequest,
)
from pants.engine.rules import rule
from pants.engine.target import AllTargets, Tags, Target
from pants.engine.unions import UnionRule
from pants.util.dirutil import group_by_dir
from pants.util.logging import LogLevel

from gusset.backend import engine
from gusset.backend.inputs.pytest_config import collection_for
from gusset.backend.notices import post
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.targets.fields import StackField
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.tests import AcceleratorTest, AcceleratorTests
from gusset.backend.tests.unowned import NOT_COLLECTED, UnownedRequest, UnownedTests
from gusset.backend.versions import Get, classify_source_files
from gusset.inference.paths import is_in_a_template
from gusset.model.tests.collection import NEVER_IMPORTED

_PASSED_OVER = "Named like tests, but taken for modules, since pytest's settings pass them over:"
_TEXT_DOCTESTS = (
    "Warning: pytest runs the doctests in these text files, and Gusset runs only Python files. To "
    "have them, call doctest.testfile() in a test, with a files() target in its `dependencies`:"
)
_NO_STACK = "Tests need a stack, so none were proposed here. Declare an `accelerator_stack`."


@dataclass(frozen=True)
class PutativeGussetTargets(PutativeTargetsRequest):
    pass


async def _stacks_for(directory: str, targets: AllTargets) -> tuple[str, ...]:
    """Choose the stacks of the nearest tests that run by default, or all if there is no test."""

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


async def _proposals(
    directory: str, names: set[str], owned: set[str], python: PythonSetup, targets: AllTargets
) -> list[PutativeTarget]:
    """Propose a directory's targets. Its tests are the files that bare pytest collects.

    Those of `names` that are `owned` lack only a test target.
    """
    collection = await collection_for(directory)
    kinds = classify_source_files(names)
    by_name, helpers = kinds[PythonTestsGeneratorTarget], kinds[PythonTestUtilsGeneratorTarget]
    tests = {name for name in names - helpers if collection.collects(os.path.join(directory, name))}
    modules, proposed = kinds[PythonSourcesGeneratorTarget] - tests - owned, []

    def propose(kind: type[Target], name: str | None, files: set[str], **fields: Any) -> None:
        if files:
            proposed.append(
                PutativeTarget.for_target_type(kind, directory, name, sorted(files), fields)
            )

    def listed(files: set[str]) -> dict[str, tuple[str, ...]]:
        return {"sources": tuple(map(glob.escape, sorted(files)))}

    if not (
        python.tailor_ignore_empty_init_files and await _is_only_an_empty_init(directory, modules)
    ):
        propose(
            PythonSourcesGeneratorTarget,
            None,
            modules,
            **listed(modules) if tests - by_name else {},
        )
    propose(PythonTestUtilsGeneratorTarget, "test_utils", helpers)
    if others := by_name - tests - owned:
        propose(PythonSourcesGeneratorTarget, NOT_COLLECTED, others, **listed(others))
        await post(_PASSED_OVER, f"- {directory or '.'}: {', '.join(sorted(others))}")
    doctests = {
        name for name in names - tests if collection.runs_doctests_of(os.path.join(directory, name))
    }
    for pattern in collection.doctest_texts:
        await post(_TEXT_DOCTESTS, f"- {os.path.join(collection.root, pattern)}")
    stacks = await _stacks_for(directory, targets) if tests or doctests else ()
    if stacks:
        sources = {} if tests == by_name else listed(tests)
        propose(AcceleratorTests, "tests", tests, stacks=stacks, **sources)
        # Any module may gain a doctest later. Together they start pytest only once.
        passed_over = sorted({*NEVER_IMPORTED, *(n for n in names - doctests if n.endswith(".py"))})
        globs = ("*.py", "!test_*.py", "!*_test.py", *(f"!{glob.escape(n)}" for n in passed_over))
        sharing = {"batch_compatibility_tag": f"doctests in {directory or '.'}"}
        propose(AcceleratorTests, "doctests", doctests, stacks=stacks, sources=globs, **sharing)
    elif tests or doctests:
        await post(_NO_STACK, f"- {directory or '.'}")
    return proposed


@rule(level=LogLevel.DEBUG, desc="Propose targets for Python files")
async def propose_targets(
    request: PutativeGussetTargets, owned: AllOwnedSources, python: PythonSetup, targets: AllTargets
) -> PutativeTargets:
    if python.tailor_source_targets:  # Pants proposes its own for the same files.
        return PutativeTargets()
    globs = request.path_globs("*.py", "*.pyi")
    (paths,) = await engine.matching_paths([globs])
    proposed = []
    tests = set((await Get(UnownedTests, UnownedRequest(globs.globs))).paths)
    modules = group_by_dir(tests.intersection(owned))
    for directory, names in group_by_dir(tests | (set(paths.files) - set(owned))).items():
        if not is_in_a_template(directory):
            taken = modules.get(directory, set())
            proposed += await _proposals(directory, names, taken, python, targets)
    return PutativeTargets(proposed)


EXTRA_RULES = [UnionRule(PutativeTargetsRequest, PutativeGussetTargets)]
