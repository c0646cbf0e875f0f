"""What a Python file needs: the modules that it imports or names, and its data."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pants.backend.python.dependency_inference.default_unowned_dependencies import (
    DEFAULT_UNOWNED_DEPENDENCIES,
)
from pants.backend.python.dependency_inference.module_mapper import (
    AllPythonTargets,
    FirstPartyPythonModuleMapping,
)
from pants.backend.python.dependency_inference.subsystem import PythonInferSubsystem
from pants.backend.python.subsystems.setup import PythonSetup
from pants.backend.python.target_types import (
    PythonDependenciesField,
    PythonResolveField,
    PythonSourceField,
    PythonTestSourceField,
)
from pants.build_graph.address import Address
from pants.engine.rules import rule
from pants.engine.target import FieldSet, InferDependenciesRequest, InferredDependencies, Target
from pants.engine.unions import UnionRule

from gusset.backend import engine
from gusset.backend.beside_pants import BesidePants
from gusset.backend.inputs.data_files import DataRequest, data_at
from gusset.backend.inputs.projects import OwnProject, Projects
from gusset.backend.targets.fields import invalid
from gusset.backend.targets.projects import PackagesField, PythonProject
from gusset.backend.targets.tests import TestSourceField
from gusset.backend.versions import Get, MultiGet, UnownedDependencyUsage
from gusset.inference import mentions
from gusset.inference.data import Anchor, FileIndex
from gusset.inference.mentions import Mentions
from gusset.inference.modules import Modules, nearest
from gusset.inference.paths import is_within
from gusset.inference.projects import is_product

# Pants 2.17's parser sees only the first name of `import a, b`, and does not know `importorskip`. A
# list is only rewritten here, and the parser then decides whether it is code, and if it is guarded.
_LIST = re.compile(
    r"((?:^|[:;])[ \t]*import[ \t])((?:[\w. \t]|\\\n)+,(?:[\w., \t]|\\\n)+)", re.MULTILINE
)
_OR_SKIP = re.compile(r"""^[^#\n]*\bimportorskip\(\s*["']([\w.]+)["']""", re.MULTILINE)


@dataclass(frozen=True)
class FirstParty:
    modules: Modules
    owners: Mapping[str, Address]  # One for each path.
    paths: Mapping[Address, str]


@dataclass(frozen=True)
class EntryPoints:
    """The files that hold each project's scripts and entry points. They go with its metadata."""

    by_project: Mapping[str, frozenset[str]]


@dataclass(frozen=True)
class ProjectCode:
    addresses: tuple[Address, ...]


@dataclass(frozen=True)
class ProjectCodeRequest:
    project: PythonProject


@dataclass(frozen=True)
class ParseRequest:
    source: PythonSourceField


@dataclass(frozen=True)
class Parsed:
    imports: Mapping[str, tuple[int, bool]]  # The line of each, and whether it is guarded.
    mentions: Mentions


@dataclass(frozen=True)
class UsesRequest:
    source: PythonSourceField
    resolve: PythonResolveField


@dataclass(frozen=True)
class Import:
    module: str
    origin: str  # FILE:LINE
    optional: bool  # Guarded by `except ImportError`, or by `importorskip`.
    owners: tuple[Address, ...]
    unowned: bool  # Neither a target's, nor the standard library's, nor excused by an option.


@dataclass(frozen=True)
class Uses:
    """What one Python file needs."""

    imports: tuple[Import, ...]
    named: frozenset[Address]  # Other first-party modules that it may load.
    anchors: tuple[Anchor, ...]

    @property
    def addresses(self) -> frozenset[Address]:
        return self.named.union(*(each.owners for each in self.imports))


async def parse_all(sources: Iterable[PythonSourceField]) -> tuple[Parsed, ...]:
    return await MultiGet(Get(Parsed, ParseRequest(source)) for source in sources)


async def code_of(project: PythonProject) -> tuple[Address, ...]:
    return (await Get(ProjectCode, ProjectCodeRequest(project))).addresses


async def uses_of(targets: Iterable[Target]) -> dict[Target, Uses]:
    """Find what each Python file among these targets needs."""
    files = [each for each in targets if each.has_fields((PythonSourceField, PythonResolveField))]
    found = await MultiGet(
        Get(Uses, UsesRequest(each[PythonSourceField], each[PythonResolveField])) for each in files
    )
    return dict(zip(files, found))


@rule
def index_first_party(
    targets: AllPythonTargets, mapping: FirstPartyPythonModuleMapping
) -> FirstParty:
    paths = {each.address: each[PythonSourceField].file_path for each in targets.first_party}
    tests = {
        each.address
        for each in targets.first_party
        if each.has_field(TestSourceField) or each.has_field(PythonTestSourceField)
    }
    names: dict[str, str] = {}
    owners: dict[str, Address] = {}
    for modules in mapping.resolves_to_modules_to_providers.values():
        for module, providers in modules.items():
            # A test has a target for each stack, and a module with doctests is a test as well.
            for address in sorted((each.addr for each in providers), key=tests.__contains__):
                if (path := paths.get(address, "")).endswith(".py"):
                    names[path] = module
                    owners.setdefault(path, address)
    only_tests = (paths[each] for each in tests if owners.get(paths[each], each) in tests)
    return FirstParty(Modules(names, only_tests), owners, paths)


@rule
def find_entry_points(projects: Projects, ours: FirstParty) -> EntryPoints:
    def files(project: OwnProject) -> set[str]:
        origin = posixpath.join(project.spec.directory, "setup.py")
        named = (ours.modules.named(name, origin) for name in project.entry_point_modules)
        return {path for paths in named for path in paths} - ours.modules.tests

    return EntryPoints(
        {
            project.spec.directory: frozenset().union(*map(files, projects.with_siblings(project)))
            for project in projects.built
        }
    )


@rule
def find_project_code(
    request: ProjectCodeRequest, projects: Projects, ours: FirstParty
) -> ProjectCode:
    target, modules = request.project, ours.modules
    directory = target.address.spec_path
    project = projects.by_directory[directory]
    own = [path for path in modules.below(directory) if projects.holding(path) == project]
    chosen = []
    for name in target[PackagesField].value:
        top = posixpath.normpath(posixpath.join(directory, name))
        if not (found := [path for path in own if top == "." or is_within(path, top)]):
            problem = f"names {name}, where no target owns a module. Run ./pants tailor ::"
            raise invalid(PackagesField.alias, target.address, problem)
        chosen += found
    chosen = chosen or [path for path in own if is_product(path, directory)]
    return ProjectCode(tuple(ours.owners[path] for path in chosen))


@rule
async def parse(request: ParseRequest) -> Parsed:
    text = await engine.source_text(request.source)
    found = await engine.parsed_imports(
        request.source, _LIST.sub(lambda match: match[1] + match[2].replace(",", "; import "), text)
    )
    for match in _OR_SKIP.finditer(text) if "importorskip" in text else ():
        found.setdefault(match[1], (text.count("\n", 0, match.end()) + 1, True))
    return Parsed(dict(sorted(found.items())), mentions.in_python(text))


async def _chosen(
    candidates: tuple[Address, ...], source: PythonSourceField, ours: FirstParty
) -> tuple[Address, ...]:
    """Choose among several owners of a module. First-party code comes before a package."""
    importer = await engine.target(source.address, str(source.address))
    explicit = await engine.explicit_dependencies(importer)
    declared = tuple(each for each in candidates if explicit.any_are_covered_by_includes((each,)))
    left = explicit.remaining_after_disambiguation(candidates, owners_must_be_ancestors=False)
    by_path = {ours.paths[each]: each for each in sorted(left, reverse=True) if each in ours.paths}
    if declared or not by_path:
        return declared or (tuple(left) if len(left) == 1 else ())
    by_path |= {path: ours.owners[path] for path in by_path if ours.owners.get(path) in left}
    return tuple(by_path[path] for path in nearest(by_path, source.file_path))


@rule
async def find_uses(
    request: UsesRequest,
    ours: FirstParty,
    layout: FileIndex,
    projects: Projects,
    entry_points: EntryPoints,
    options: PythonInferSubsystem,
    python: PythonSetup,
) -> Uses:
    source, modules, path = request.source, ours.modules, request.source.file_path
    parsed = await Get(Parsed, ParseRequest(source))
    excused = tuple(
        f"{name}." for name in (*DEFAULT_UNOWNED_DEPENDENCIES, *options.ignored_unowned_imports)
    )
    imports, named = [], set[str]()
    found = await engine.module_owners(parsed.imports, request.resolve.normalized_value(python))
    if python.enable_resolves:  # A stack stands in for all of them, so any code will do.
        found = tuple(
            own if own.unambiguous or own.ambiguous else other
            for own, other in zip(found, await engine.module_owners(parsed.imports))
        )
    for (module, (line, optional)), owners in zip(parsed.imports.items(), found):
        chosen = owners.unambiguous
        if owners.ambiguous:
            chosen = await _chosen(owners.ambiguous, source, ours)
        unowned = not (chosen or owners.ambiguous or f"{module}.".startswith(excused))
        imports.append(Import(module, f"{path}:{line}", optional, chosen, unowned))
        if unowned:
            named.update(modules.off_the_path(module, path) or modules.package_of(module, path))

    anchors = layout.anchors(path, parsed.mentions)
    if path in modules.names:
        named |= modules.mentioned(parsed.mentions, parsed.imports, path)
        for data in await data_at(DataRequest(anchor) for anchor in anchors):
            configured = {each for name in data.modules for each in modules.named(name, path)}
            named |= configured - modules.tests
    if project := projects.holding(path):
        named.update(entry_points.by_project.get(project.spec.directory, ()))
    owned = {owner for each in imports for owner in each.owners}
    return Uses(
        tuple(imports), frozenset(map(ours.owners.__getitem__, named - {path})) - owned, anchors
    )


@dataclass(frozen=True)
class PythonFileFieldSet(FieldSet):
    required_fields = (PythonSourceField, PythonDependenciesField, PythonResolveField)

    source: PythonSourceField
    resolve: PythonResolveField


class InferPythonFile(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = PythonFileFieldSet


@rule
async def infer_python_file(
    request: InferPythonFile,
    options: PythonInferSubsystem,
    python: PythonSetup,
    beside: BesidePants,
) -> InferredDependencies:
    file, found = request.field_set, set[Address]()
    target = await engine.target(file.address, str(file.address))
    if options.imports and not beside.infers(target):
        found.update((await Get(Uses, UsesRequest(file.source, file.resolve))).addresses)
    checks_owners = not (
        options.options.is_default("unowned_dependency_behavior")
        or options.unowned_dependency_behavior is UnownedDependencyUsage.DoNothing
    )
    if beside.runs(target) or (checks_owners and not beside.value):
        found.update((await engine.inferred_by_pants(target)).include)
    elif beside.infers(target) or options.assets or options.string_imports:
        found.update(await engine.inferred_by_pants_quietly(target, python))
    return InferredDependencies(sorted(found))


EXTRA_RULES = [UnionRule(InferDependenciesRequest, InferPythonFile)]
