"""What building a `python_project` adds to its code: metadata, scripts and generated files."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pants.base.build_root import BuildRoot
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.fs import Digest
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import _uncacheable_rule, rule
from pants.engine.target import Target
from pants.source.source_root import AllSourceRoots
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.backend.builds import Installable
from gusset.backend.locks import read_lock
from gusset.backend.notices import post
from gusset.backend.projects import OwnProject, all_projects, tree_of
from gusset.backend.sandboxes import sandbox_of
from gusset.backend.versions import Get, MultiGet
from gusset.errors import GussetError
from gusset.git import GitError, git
from gusset.inference.paths import is_within
from gusset.inference.projects import is_compiled
from gusset.model.builds import ToolchainRequest
from gusset.model.codec import Pairs
from gusset.model.pins import REQUIRED, Environment, Package, canonical_name
from gusset.model.platforms import AMD64, Platform
from gusset.model.projects import (
    FILES,
    GENERATED,
    TAGS_FROM,
    WHEEL,
    MetadataRequest,
    Project,
    ProjectMetadata,
    ProjectTree,
    Tags,
)
from gusset.model.sandboxes import BUILD_PACKAGES, Sandbox

_NEEDS_MORE = (
    "Warning: these projects' builds read more files than Gusset expected. So they are built again "
    "after every edit, and --changed-since may miss a change to their metadata. List those files "
    "in `metadata_files`:"
)
_NEAREST_TAGS = 200


@dataclass(frozen=True)
class BuiltProject:
    project: Project
    pin: Package
    wheel: Digest
    source_root: str
    generated: Digest  # By their paths from the source root.
    modules: tuple[str, ...]  # Those of the repository that its own wheel has.


@dataclass(frozen=True)
class _History:
    tags: Tags | None


@_uncacheable_rule
def read_tags(root: BuildRoot, environ: CompleteEnvironmentVars) -> _History:
    directory = environ.get(TAGS_FROM, root.path)
    try:
        prefix = git(directory, environ, "rev-parse", "--show-prefix").rstrip("/\n")
    except GitError:
        return _History(None)
    flags = ("--simplify-by-decoration", "--decorate-refs=refs/tags", "--topo-order", "--format=%D")
    lines = git(directory, environ, "log", *flags, "--ignore-missing", "HEAD").splitlines()
    names = [tuple(sorted(re.findall(r"tag: ([^\s,]+)", line))) for line in lines if line]
    if names:  # After a merge, the log's first tag need not be the nearest.
        nearest = git(directory, environ, "describe", "--tags", "--abbrev=0").strip()
        names.sort(key=lambda each: nearest not in each)
    return _History(Tags(prefix, tuple(reversed(names[:_NEAREST_TAGS]))))


async def build_environment(project: Project) -> Environment:
    lock, _ = await read_lock(project)
    name = f"the build of {project.address}"
    return Environment(name, lock.interpreter(AMD64), lock.packages(AMD64))


async def sandbox_to_compile(tree: ProjectTree) -> Sandbox | None:
    """Only a project with code to compile is worth the download of a compiler."""
    if not any(map(is_compiled, tree.paths)):
        return None
    address = tree.project.address
    return await sandbox_of(
        await engine.target(await engine.root_address(address), address), BUILD_PACKAGES
    )


async def _built_from(
    request: MetadataRequest, paths: Iterable[str]
) -> tuple[ProjectMetadata, Digest]:
    call = await processes.prepare(
        request,
        f"Build the metadata of {request.tree.project.address}",
        inputs=await engine.prefixed(await engine.globbed(map(glob.escape, paths)), FILES),
        output_directories=[WHEEL, GENERATED],
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    )
    return await processes.run_for_files(call)


async def _directory(outputs: Digest, name: str) -> Digest:
    return await engine.unprefixed(await engine.subset(outputs, [f"{name}/**"]), name)


@rule(desc="Build a project's metadata", level=LogLevel.DEBUG)
async def build_project(own: OwnProject, roots: AllSourceRoots) -> BuiltProject:
    project, tree = own.spec, await tree_of(own.spec)
    toolchain: Pairs = ()
    sandbox = await sandbox_to_compile(tree)
    if any(map(is_compiled, tree.paths)) and not sandbox:
        toolchain = await processes.run(ToolchainRequest((), ()), "Find compilers")
    request = MetadataRequest(
        tree,
        await build_environment(project),
        tuple(
            root
            for root in ("" if each.path == "." else each.path for each in roots)
            if is_within(root, project.directory) or is_within(project.directory, root)
        ),
        (await Get(_History)).tags if own.may_ask_git else None,
        toolchain,
        sandbox,
    )
    metadata, outputs = await _built_from(request, own.read_by_its_build(tree.paths))
    if not metadata.wheel:
        needs = ", ".join(metadata.needs[:5]) or "it is not known which"
        metadata, outputs = await _built_from(request, tree.paths)
        await post(_NEEDS_MORE, f"- {project.address}: {needs}")
    wheel = await _directory(outputs, WHEEL)
    sha256 = (await engine.file_digests(wheel))[metadata.wheel].fingerprint
    name, version, *_ = metadata.wheel.split("-")
    pin = Package(canonical_name(name), version, metadata.wheel, sha256, (REQUIRED,))
    generated = await _directory(outputs, GENERATED)
    return BuiltProject(project, pin, wheel, metadata.source_root, generated, metadata.modules)


async def built(projects: Iterable[OwnProject]) -> tuple[BuiltProject, ...]:
    return await MultiGet(Get(BuiltProject, OwnProject, each) for each in projects)


async def built_for(closure: Iterable[Target]) -> tuple[BuiltProject, ...]:
    projects = await all_projects()
    return await built(projects.installed_with(closure))


def check_fit(project: BuiltProject, environment: Environment, platform: Platform) -> None:
    """Raise if a project has code that was compiled for another Python or processor."""
    filename, python = project.pin.filename, environment.interpreter.minor_version
    if platform != AMD64 and not filename.endswith("-any.whl"):
        raise GussetError(
            f"{project.project.address} has compiled code, and Gusset cannot compile for "
            f"{platform.name}. Build {AMD64.name} alone."
        )
    if (abi := filename.split("-")[-2]).startswith("cp") and abi != f"cp{python.replace('.', '')}":
        raise GussetError(
            f"{project.project.address} is compiled for Python {project.project.python}, and "
            f'{environment.stack} has {python}.\nGive the project python="{python}", then run '
            f"{project.project.lock_command}"
        )


async def with_metadata(
    installable: Installable, projects: Iterable[BuiltProject], platform: Platform = AMD64
) -> Installable:
    """Add projects to an environment, each in the place of any package of its name."""
    environment, wheels = installable.environment, [installable.wheels]
    pins = {pin.name: pin for pin in environment.packages}
    for project in projects:
        check_fit(project, environment, platform)
        pins[project.pin.name] = project.pin
        wheels.append(project.wheel)
    if len(wheels) == 1:
        return installable
    packages = tuple(pins.values())
    return Installable(replace(environment, packages=packages), await engine.merged(*wheels))


async def generated_files(projects: Iterable[BuiltProject]) -> Digest:
    """Gather the files that builds made within packages, by their paths from the build root."""
    digests = []
    for each in projects:
        root = each.source_root
        digests.append(await engine.prefixed(each.generated, root) if root else each.generated)
    return await engine.merged(*digests)


async def generated_modules(projects: Iterable[BuiltProject]) -> set[str]:
    """Name the modules that only a build makes, such as `lab._version`."""
    found = set[str]()
    for each in projects:
        paths = [*(await engine.snapshot(each.generated)).files]
        found.update(path.partition(".")[0].replace("/", ".") for path in paths)
    return found
