"""Calls of Pants's own rules, as plain functions. Those of Gusset's rules are beside each rule.

Pants finds the `Get`s of a rule when it is defined, so any async function that a rule awaits must
stand above it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from pants.backend.project_info.dependents import Dependents, DependentsRequest
from pants.backend.python.dependency_inference.module_mapper import (
    PythonModuleOwners,
    PythonModuleOwnersRequest,
)
from pants.backend.python.dependency_inference.rules import (
    InferConftestDependencies,
    InferPythonImportDependencies,
    PythonImportDependenciesInferenceFieldSet,
    ResolvedParsedPythonDependencies,
    ResolvedParsedPythonDependenciesRequest,
    _collect_imports_info,
    _exec_parse_deps,
)
from pants.backend.python.goals.repl import IPythonRepl, PythonRepl
from pants.backend.python.goals.run_python_source import PythonSourceFieldSet
from pants.backend.python.subsystems.setup import PythonSetup
from pants.backend.python.util_rules.python_sources import (
    PythonSourceFiles,
    PythonSourceFilesRequest,
)
from pants.build_graph.address import Address, AddressInput
from pants.core.goals.repl import ReplRequest
from pants.core.goals.run import RunDebugAdapterRequest, RunInSandboxRequest, RunRequest
from pants.core.util_rules.config_files import ConfigFiles, ConfigFilesRequest
from pants.core.util_rules.stripped_source_files import StrippedFileName, StrippedFileNameRequest
from pants.engine.addresses import Addresses
from pants.engine.env_vars import EnvironmentVars, EnvironmentVarsRequest
from pants.engine.fs import (
    AddPrefix,
    CreateDigest,
    Digest,
    DigestContents,
    DigestEntries,
    DigestSubset,
    Directory,
    FileContent,
    FileDigest,
    FileEntry,
    MergeDigests,
    PathGlobs,
    Paths,
    RemovePrefix,
    Snapshot,
)
from pants.engine.process import FallibleProcessResult, Process
from pants.engine.target import (
    AllTargets,
    Dependencies,
    DependenciesRequest,
    ExplicitlyProvidedDependencies,
    HydratedSources,
    HydrateSourcesRequest,
    InferredDependencies,
    MultipleSourcesField,
    SourcesField,
    SourcesPaths,
    SourcesPathsRequest,
    Target,
    Targets,
    TransitiveTargets,
    TransitiveTargetsRequest,
    UnexpandedTargets,
    WrappedTarget,
    WrappedTargetRequest,
)
from pants.vcs.changed import ChangedAddresses, ChangedRequest, DependentsOption

from gusset.backend import versions
from gusset.backend.versions import Get, MultiGet

# Targets


async def address(spec: str, relative_to: Address, origin: str) -> Address:
    parsed = AddressInput.parse(
        spec, relative_to=relative_to.spec_path, description_of_origin=origin
    )
    return await Get(Address, AddressInput, parsed)


async def root_address(spec: str) -> Address:
    return await Get(Address, AddressInput, AddressInput.parse(spec, description_of_origin=spec))


async def target(at: Address, origin: str) -> Target:
    wrapped = await Get(WrappedTarget, WrappedTargetRequest(at, description_of_origin=origin))
    return wrapped.target


async def targets(addresses: Iterable[Address]) -> list[Target]:
    return list(await Get(UnexpandedTargets, Addresses(addresses)))


async def all_targets() -> AllTargets:
    return await Get(AllTargets)


async def expanded(generator: Address) -> Targets:
    return await Get(Targets, Addresses([generator]))


async def closure(roots: Iterable[Address]) -> tuple[Target, ...]:
    transitive = await Get(TransitiveTargets, TransitiveTargetsRequest(roots))
    return tuple(transitive.closure)


async def explicit_dependencies(of: Target) -> ExplicitlyProvidedDependencies:
    return await Get(ExplicitlyProvidedDependencies, DependenciesRequest(of.get(Dependencies)))


async def dependencies(of: Target) -> list[Address]:
    """Find a target's direct dependencies, with each generator replaced by its targets."""
    return [each.address for each in await Get(Targets, DependenciesRequest(of.get(Dependencies)))]


async def dependents(addresses: Iterable[Address]) -> Dependents:
    """Find these addresses and all that depend on them, at any depth."""
    return await Get(Dependents, DependentsRequest(addresses, transitive=True, include_roots=True))


async def changed_addresses(paths: tuple[str, ...], reach: DependentsOption) -> ChangedAddresses:
    return await Get(ChangedAddresses, ChangedRequest, versions.changed_request(paths, reach))


async def source_paths(field: MultipleSourcesField) -> tuple[str, ...]:
    paths = await Get(SourcesPaths, SourcesPathsRequest(field))
    return paths.files


async def sources(field: SourcesField) -> Digest:
    hydrated = await Get(HydratedSources, HydrateSourcesRequest(field))
    return hydrated.snapshot.digest


# Python


async def python_sources(targets: Iterable[Target]) -> PythonSourceFiles:
    return await Get(PythonSourceFiles, PythonSourceFilesRequest(targets, include_files=True))


async def path_from_source_root(path: str) -> str:
    return (await Get(StrippedFileName, StrippedFileNameRequest(path))).value


async def module_owners(
    modules: Iterable[str], resolve: str | None = None
) -> tuple[PythonModuleOwners, ...]:
    return await MultiGet(
        Get(PythonModuleOwners, PythonModuleOwnersRequest(module, resolve)) for module in modules
    )


async def inferred_by_pants(file: Target) -> InferredDependencies:
    request = InferPythonImportDependencies(PythonImportDependenciesInferenceFieldSet.create(file))
    return await Get(InferredDependencies, InferPythonImportDependencies, request)


async def inferred_by_pants_quietly(file: Target, python: PythonSetup) -> frozenset[Address]:
    """Infer the same, with no warning or error for an import that no target owns."""
    fields = PythonImportDependenciesInferenceFieldSet.create(file)
    parsed, resolve = (
        await _exec_parse_deps(fields, python),
        fields.resolve.normalized_value(python),
    )
    found = await Get(
        ResolvedParsedPythonDependencies,
        ResolvedParsedPythonDependenciesRequest(fields, parsed, resolve),
    )
    return _collect_imports_info(found.resolve_results)[0] | _collect_imports_info(found.assets)[0]


async def conftests(request: InferConftestDependencies) -> InferredDependencies:
    return await Get(InferredDependencies, InferConftestDependencies, request)


# Running Python as Pants does


async def run_with_pex(file: Target) -> RunRequest:
    return await Get(RunRequest, PythonSourceFieldSet, PythonSourceFieldSet.create(file))


async def run_in_sandbox_with_pex(file: Target) -> RunInSandboxRequest:
    return await Get(RunInSandboxRequest, PythonSourceFieldSet, PythonSourceFieldSet.create(file))


async def debug_with_pex(file: Target) -> RunDebugAdapterRequest:
    field_set = PythonSourceFieldSet.create(file)
    return await Get(RunDebugAdapterRequest, PythonSourceFieldSet, field_set)


async def repl_with_pex(code: Sequence[Target]) -> ReplRequest:
    return await Get(ReplRequest, PythonRepl, PythonRepl(code))


async def ipython_with_pex(code: Sequence[Target]) -> ReplRequest:
    return await Get(ReplRequest, IPythonRepl, IPythonRepl(code))


# Files


async def globbed(globs: Iterable[str]) -> Digest:
    return await Get(Digest, PathGlobs(globs))


async def matching_paths(globs: Iterable[PathGlobs]) -> tuple[Paths, ...]:
    return await MultiGet(Get(Paths, PathGlobs, glob) for glob in globs)


async def config_files(request: ConfigFilesRequest) -> Digest:
    files = await Get(ConfigFiles, ConfigFilesRequest, request)
    return files.snapshot.digest


async def created(files: Mapping[str, bytes]) -> Digest:
    return await Get(Digest, CreateDigest(FileContent(*item) for item in files.items()))


async def written(files: Iterable[FileContent | FileEntry | Directory]) -> Digest:
    return await Get(Digest, CreateDigest(files))


async def contents(digest: Digest) -> dict[str, bytes]:
    files = await Get(DigestContents, Digest, digest)
    return {file.path: file.content for file in files}


async def entries(digest: Digest) -> dict[str, FileEntry]:
    found = await Get(DigestEntries, Digest, digest)
    return {entry.path: entry for entry in found if isinstance(entry, FileEntry)}


async def file_digests(digest: Digest) -> dict[str, FileDigest]:
    return {path: entry.file_digest for path, entry in (await entries(digest)).items()}


async def merged(*digests: Digest) -> Digest:
    return await Get(Digest, MergeDigests(digests))


async def prefixed(digest: Digest, prefix: str) -> Digest:
    return await Get(Digest, AddPrefix(digest, prefix))


async def unprefixed(digest: Digest, prefix: str) -> Digest:
    return await Get(Digest, RemovePrefix(digest, prefix))


async def directory(path: str) -> Digest:
    return await Get(Digest, CreateDigest([Directory(path)]))


async def subset(digest: Digest, globs: Iterable[str]) -> Digest:
    return await Get(Digest, DigestSubset(digest, PathGlobs(globs)))


async def snapshot(digest: Digest) -> Snapshot:
    return await Get(Snapshot, Digest, digest)


# Processes


async def variables(names: Iterable[str]) -> dict[str, str]:
    return dict(await Get(EnvironmentVars, EnvironmentVarsRequest(tuple(names))))


async def execute(process: Process) -> FallibleProcessResult:
    return await Get(FallibleProcessResult, Process, process)


async def execute_all(processes: Iterable[Process]) -> tuple[FallibleProcessResult, ...]:
    return await MultiGet(Get(FallibleProcessResult, Process, each) for each in processes)
