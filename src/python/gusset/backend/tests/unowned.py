"""Refusing a run that would pass over test files, because no test target owns them."""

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
from gusset.inference.paths import ancestors, parent
from gusset.model.tests.collection import SETTINGS_FILES
from gusset.quoting import first_few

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


async def _collected(paths: set[str]) -> list[str]:
    """Select the files that pytest collects. Malformed settings, as a template's, do not count."""
    (settings,) = await engine.matching_paths([PathGlobs(f"**/{name}" for name in SETTINGS_FILES)])
    above = {directory for path in paths for directory in ancestors(path)}
    directories = sorted(above & {"", *map(parent, settings.files)})
    configs = await MultiGet(Get(PytestConfig, PytestConfigRequest(each)) for each in directories)
    collections = {}
    for directory, config in zip(directories, configs):
        if not config.problem:
            collections[directory] = await collection_for(directory)
    collected = []
    for path in sorted(paths):
        collection = next(filter(None, map(collections.get, ancestors(path))), None)
        if collection and collection.collects(path):
            collected.append(path)
    return collected


async def _has_default_sources(module: Address) -> bool:
    owner = await engine.target(module.maybe_convert_to_target_generator(), module.spec)
    sources = owner.get(PythonSourcesGeneratingSourcesField)
    return isinstance(owner, PythonSourcesGeneratorTarget) and sources.value == sources.default


@rule
async def find_unowned_tests(
    request: UnownedRequest, index: FileIndex, targets: AllTargets
) -> UnownedTests:
    """A bare `python_sources()` is no owner of the tests that pytest's `python_files` adds."""
    named, ignored = await engine.matching_paths(map(PathGlobs, (request.globs, request.ignored)))
    paths, modules = set(index.python.intersection(named.files).difference(ignored.files)), {}
    for target in targets:
        if isinstance(target, PythonSourceTarget):
            modules[target[PythonSourceField].file_path] = target.address
        elif target.has_field(PythonSourceField):
            paths.discard(target[PythonSourceField].file_path)
    collected = await _collected(paths) if paths else []
    unowned = set(collected).difference(modules)
    if unowned:  # A files() target may own one, as data.
        unowned -= await engine.owned_files()
    for path in filter(modules.__contains__, collected):
        if not path.endswith("__init__.py") and await _has_default_sources(modules[path]):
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
            "no test, leave it out in pytest's settings, as with `norecursedirs`."
        )
