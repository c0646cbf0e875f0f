"""Refusing a run that would pass over test files, because no test target owns them."""

import glob
import posixpath
import re
from dataclasses import dataclass

from pants.backend.python.target_types import (
    PythonSourceField,
    PythonSourcesGeneratingSourcesField,
    PythonSourcesGeneratorTarget,
    PythonSourceTarget,
)
from pants.base.specs import Specs
from pants.build_graph.address import Address
from pants.engine.fs import PathGlobs
from pants.engine.rules import _uncacheable_rule, rule
from pants.engine.target import AllTargets

from gusset.backend import engine
from gusset.backend.inputs.pytest_config import PytestConfig, PytestConfigRequest, collection_for
from gusset.backend.versions import Get, MultiGet
from gusset.errors import GussetError
from gusset.inference.data import FileIndex
from gusset.inference.paths import ancestors, is_in_a_template, parent
from gusset.model.tests.collection import SETTINGS_FILES, Collection
from gusset.quoting import first_few

NOT_COLLECTED = "not_collected"  # The name of `tailor`'s target for files only named like tests.
_VIRTUALENV = "pyvenv.cfg"
_DOCTEST = re.compile(rb"(?m)^\s*([rR]?[\"']{3})?>>> ")

# `pants/specs.py` sets this, because Pants gives them only to the rules of its own goals.
specs_of_this_run: list[Specs] = []


@dataclass(frozen=True)
class UnownedRequest:
    globs: tuple[str, ...]
    ignored: tuple[str, ...] = ()


@dataclass(frozen=True)
class CommandLine:
    request: UnownedRequest


@dataclass(frozen=True)
class UnownedTests:
    paths: tuple[str, ...]


async def _collections(paths: set[str]) -> dict[str, Collection]:
    """Find the settings that apply to each file, unless it is in a virtualenv or a template."""
    names = (*SETTINGS_FILES, _VIRTUALENV)
    (found,) = await engine.matching_paths([PathGlobs(f"**/{name}" for name in names)])
    virtualenvs = {parent(path) for path in found.files if path.endswith(_VIRTUALENV)} - {""}
    above = {path: ancestors(path) for path in paths if not is_in_a_template(parent(path))}
    above = {path: each for path, each in above.items() if virtualenvs.isdisjoint(each)}
    directories = sorted({"", *map(parent, found.files)} & set().union(*above.values()))
    configs = await MultiGet(Get(PytestConfig, PytestConfigRequest(each)) for each in directories)
    by_directory = {}
    for directory, config in zip(directories, configs):
        if not config.problem:  # pytest reads malformed settings only if it is run there.
            by_directory[directory] = await collection_for(directory)
    nearest = {
        path: next(filter(None, map(by_directory.get, each)), None) for path, each in above.items()
    }
    return {path: collection for path, collection in nearest.items() if collection}


async def _with_cases(paths: set[str]) -> set[str]:
    """Select the files that pytest would take for tests, or in which it would find doctests."""
    tests, modules = set(), []
    for path, collection in (await _collections(paths)).items():
        is_default = collection.python_files == Collection.python_files
        passed_over = ("__init__.py", "tests.py") if is_default else ("__init__.py",)
        if collection.collects(path) and posixpath.basename(path) not in passed_over:
            tests.add(path)
        elif collection.runs_doctests_of(path):
            modules.append(path)
    contents = await engine.contents(await engine.globbed(map(glob.escape, modules)))
    return tests.union(path for path, content in contents.items() if _DOCTEST.search(content))


async def _is_owned_by_default(module: Address) -> bool:
    """Say whether only Pants's default `sources` took a file, or `tailor` under other settings."""
    owner = await engine.target(module.maybe_convert_to_target_generator(), module.spec)
    sources = owner.get(PythonSourcesGeneratingSourcesField)
    return isinstance(owner, PythonSourcesGeneratorTarget) and (
        sources.value == sources.default or module.target_name.startswith(NOT_COLLECTED)
    )


@rule
async def find_unowned_tests(
    request: UnownedRequest, index: FileIndex, targets: AllTargets
) -> UnownedTests:
    named, ignored = await engine.matching_paths(map(PathGlobs, (request.globs, request.ignored)))
    paths, modules = set(index.python.intersection(named.files).difference(ignored.files)), {}
    for target in targets:
        if isinstance(target, PythonSourceTarget):
            modules[target[PythonSourceField].file_path] = target.address
        elif target.has_field(PythonSourceField):
            paths.discard(target[PythonSourceField].file_path)
    collected = await _with_cases(paths) if paths else set()
    unowned = collected.difference(modules)
    if unowned:  # A files() target may own one, as data.
        unowned -= await engine.owned_files()
    for path in collected.intersection(modules):
        if await _is_owned_by_default(modules[path]):
            unowned.add(path)
    return UnownedTests(tuple(sorted(unowned)))


@_uncacheable_rule
def find_command_line() -> CommandLine:
    (specs,) = specs_of_this_run
    parts = (specs.includes, specs.ignores)
    return CommandLine(UnownedRequest(*(part.to_specs_paths_path_globs().globs for part in parts)))


async def check_all_are_owned() -> None:
    request = (await Get(CommandLine)).request
    if paths := (await Get(UnownedTests, UnownedRequest, request)).paths:
        raise GussetError(
            f"pytest would run {first_few(paths, 5)}, but no test target owns "
            f"{'them' if paths[1:] else 'it'}.\nRun ./pants tailor :: to add targets. If that is "
            "no test, then set `skip_tests` on its target, or leave it out in pytest's settings, "
            "as with `norecursedirs`."
        )
