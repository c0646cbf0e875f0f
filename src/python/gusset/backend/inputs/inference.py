"""What a Python file needs: the modules that it imports or names, and its data."""

import posixpath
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
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule
from pants.engine.target import FieldSet, InferDependenciesRequest, InferredDependencies, Target
from pants.engine.unions import UnionRule

from gusset.backend import engine, processes, versions
from gusset.backend.beside_pants import BesidePants
from gusset.backend.inputs.data_files import DataRequest, data_at
from gusset.backend.inputs.projects import OwnProject, Projects
from gusset.backend.targets.fields import invalid
from gusset.backend.targets.projects import PackagesField, PythonProject
from gusset.backend.targets.tests import TestSourceField
from gusset.backend.versions import Get, MultiGet, UnownedDependencyUsage
from gusset.inference import mentions
from gusset.inference.data import Anchor, FileIndex
from gusset.inference.modules import Modules, nearest
from gusset.inference.paths import is_within, parent
from gusset.inference.projects import is_product
from gusset.model.mentions import SOURCE, Mentions, ParseRequest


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
class MentionsRequest:
    source: PythonSourceField


@dataclass(frozen=True)
class NamedByData:
    """The files of the modules that some configuration files name."""

    paths: frozenset[str]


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
    is_third_party: bool  # Neither ours, nor the standard library's, nor excused by an option.


@dataclass(frozen=True)
class Uses:
    """What one Python file needs."""

    imports: tuple[Import, ...]
    named: frozenset[Address]  # Other first-party modules that it may load.
    anchors: tuple[Anchor, ...]

    @property
    def addresses(self) -> frozenset[Address]:
        return self.named.union(*(each.owners for each in self.imports))


async def mentions_of(sources: Iterable[PythonSourceField]) -> tuple[Mentions, ...]:
    return await MultiGet(Get(Mentions, MentionsRequest(source)) for source in sources)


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
        names = project.declaration.entry_point_modules
        named = (ours.modules.named(name, origin) for name in names)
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
    directory = target.spec().directory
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
async def find_mentions(request: MentionsRequest) -> Mentions:
    source = b"".join((await engine.contents(await engine.sources(request.source))).values())
    name = await engine.path_from_source_root(request.source.file_path)
    package = parent(name).replace("/", ".")
    if found := mentions.in_python(source, package) or await processes.run(
        ParseRequest(package),
        f"Parse {request.source.file_path}",
        inputs=await engine.created({SOURCE: source}),
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    ):
        return found
    # Pants's own parser reads on past a syntax error, and gives the imports alone.
    text = source.decode("ascii", "ignore").encode()
    imports = await versions.imports_in(await engine.created({name: text}))
    return Mentions(tuple((module, *imports[module]) for module in sorted(imports)))


@rule
async def find_named_by_data(anchor: Anchor, ours: FirstParty) -> NamedByData:
    (data,) = await data_at([DataRequest(anchor)])
    found = {path for file, name in data.modules for path in ours.modules.named(name, file)}
    return NamedByData(frozenset(found - ours.modules.tests))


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
    parsed = await Get(Mentions, MentionsRequest(source))
    names = [name for name, _, _ in parsed.imports]
    excused = tuple(
        f"{name}." for name in (*DEFAULT_UNOWNED_DEPENDENCIES, *options.ignored_unowned_imports)
    )
    imports, named = [], set[str]()
    found = await engine.module_owners(names, request.resolve.normalized_value(python))
    if python.enable_resolves:  # A stack stands in for all of them, so any code will do.
        found = tuple(
            own if own.unambiguous or own.ambiguous else other
            for own, other in zip(found, await engine.module_owners(names))
        )
    for (module, line, optional), owners in zip(parsed.imports, found):
        chosen = owners.unambiguous
        if owners.ambiguous:
            chosen = await _chosen(owners.ambiguous, source, ours)
        is_ours = any(owner in ours.paths for owner in (*chosen, *owners.ambiguous))
        is_third_party = not (is_ours or f"{module}.".startswith(excused))
        imports.append(Import(module, f"{path}:{line}", optional, chosen, is_third_party))
        if is_third_party and not chosen:
            named.update(modules.off_the_path(module, path) or modules.package_of(module, path))

    anchors = layout.anchors(path, parsed)
    if path in modules.names:
        named |= modules.mentioned(parsed, path)
        for by_data in await MultiGet(Get(NamedByData, Anchor, anchor) for anchor in anchors):
            named |= by_data.paths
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
