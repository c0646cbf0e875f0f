"""Every `Get` in the backend.

Pants 2.32 replaces `Get` with calls by name. The rules call these helpers, so that this is the
only module which that change touches. Pants finds the `Get`s of a rule when it is defined, so any
async function that a rule awaits must stand above it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pants.backend.python.dependency_inference.module_mapper import (
    PythonModuleOwners,
    PythonModuleOwnersRequest,
)
from pants.backend.python.dependency_inference.rules import InferConftestDependencies
from pants.backend.python.util_rules.python_sources import (
    PythonSourceFiles,
    PythonSourceFilesRequest,
    StrippedPythonSourceFiles,
)
from pants.build_graph.address import Address, AddressInput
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
from pants.engine.internals.native_dep_inference import NativeParsedPythonDependencies
from pants.engine.process import FallibleProcessResult, Process
from pants.engine.rules import Get, MultiGet
from pants.engine.target import (
    AllTargets,
    HydratedSources,
    HydrateSourcesRequest,
    InferredDependencies,
    MultipleSourcesField,
    SingleSourceField,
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

from gusset.backend.entries import Entries, PostedEntries, Tested, TestedRequest
from gusset.backend.products import (
    BuiltWheel,
    Import,
    Imports,
    ImportsRequest,
    Installable,
    InstallableRequest,
    LockedStack,
    LockedStackRequest,
    Notice,
    PostedNotice,
    Program,
    ProgramRequest,
    StackRequest,
    WheelRequest,
)
from gusset.devices.inventory import Inventory
from gusset.platforms import Platform
from gusset.stacks.spec import Stack
from gusset.store.pins import Interpreter, Package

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


async def source_paths(field: MultipleSourcesField) -> tuple[str, ...]:
    paths = await Get(SourcesPaths, SourcesPathsRequest(field))
    return paths.files


async def sources(field: SourcesField) -> Digest:
    hydrated = await Get(HydratedSources, HydrateSourcesRequest(field))
    return hydrated.snapshot.digest


async def source_text(field: SingleSourceField) -> str:
    files = await Get(DigestContents, Digest, await sources(field))
    return "".join(file.content.decode(errors="replace") for file in files)


# Python


async def python_sources(targets: Iterable[Target]) -> PythonSourceFiles:
    return await Get(PythonSourceFiles, PythonSourceFilesRequest(targets, include_files=True))


async def without_source_roots(sources: PythonSourceFiles) -> Snapshot:
    stripped = await Get(StrippedPythonSourceFiles, PythonSourceFiles, sources)
    return stripped.stripped_source_files.snapshot


async def parsed_imports(source: SingleSourceField, text: str) -> dict[str, tuple[int, bool]]:
    """The line of each import, and whether it is guarded, if `source` held this text."""
    name = await Get(StrippedFileName, StrippedFileNameRequest(source.file_path))
    digest = await Get(Digest, CreateDigest([FileContent(name.value, text.encode())]))
    parsed = await Get(NativeParsedPythonDependencies, Digest, digest)
    return dict(parsed.imports)


async def module_owners(modules: Iterable[str]) -> tuple[PythonModuleOwners, ...]:
    return await MultiGet(
        Get(PythonModuleOwners, PythonModuleOwnersRequest(module, None, None)) for module in modules
    )


async def imports(sources: Iterable[SingleSourceField]) -> list[Import]:
    files = await MultiGet(Get(Imports, ImportsRequest(source)) for source in sources)
    return [each for file in files for each in file.imports]


async def conftests(request: InferConftestDependencies) -> InferredDependencies:
    return await Get(InferredDependencies, InferConftestDependencies, request)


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


async def contents(digest: Digest) -> dict[str, bytes]:
    files = await Get(DigestContents, Digest, digest)
    return {file.path: file.content for file in files}


async def file_digests(digest: Digest) -> dict[str, FileDigest]:
    entries = await Get(DigestEntries, Digest, digest)
    return {e.path: e.file_digest for e in entries if isinstance(e, FileEntry)}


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


# Gusset's own rules


async def program(module: str) -> Program:
    return await Get(Program, ProgramRequest(module))


async def stack(at: Address) -> Stack:
    return await Get(Stack, StackRequest(at))


async def locked(spec: Stack, platform: Platform) -> LockedStack:
    return await Get(LockedStack, LockedStackRequest(spec, platform))


async def installable(
    spec: Stack, platform: Platform, interpreter: Interpreter, packages: tuple[Package, ...]
) -> Installable:
    return await Get(Installable, InstallableRequest(spec, platform, interpreter, packages))


async def wheels(requests: Iterable[WheelRequest]) -> tuple[BuiltWheel, ...]:
    return await MultiGet(Get(BuiltWheel, WheelRequest, request) for request in requests)


async def inventory() -> Inventory:
    return await Get(Inventory)


async def tested(batch: object) -> Tested:
    return await Get(Tested, TestedRequest(batch))


async def record(entries: Entries) -> None:
    await Get(PostedEntries, Entries, entries)


async def post(heading: str, line: str) -> None:
    await Get(PostedNotice, Notice(heading, line))


async def show(text: str) -> None:
    """On standard output, at the end of the run."""
    await Get(PostedNotice, Notice("", text))
