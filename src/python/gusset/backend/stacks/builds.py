"""Wheels built from source, as outputs that Pants caches and shares."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Optional

from pants.engine.fs import Digest
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule
from pants.util.logging import LogLevel

from gusset.backend import engine, processes
from gusset.backend.notices import post
from gusset.backend.options import GussetOptions
from gusset.backend.stacks.locks import LockedStack, read_lock
from gusset.backend.stacks.sandboxes import sandbox_with
from gusset.backend.targets.sources import GitSourceTarget, ProjectSourcesField
from gusset.backend.versions import Get, MultiGet
from gusset.errors import GussetError, choices
from gusset.model import toolchains
from gusset.model.builds import (
    COMPILERS,
    LOCAL_SOURCES,
    OUTPUT,
    BuildRequest,
    Recipe,
    ToolchainRequest,
    requirements_file,
)
from gusset.model.platforms import MACOS, Platform, host_platform
from gusset.model.sandboxes import BUILD_PACKAGES
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import Environment, Interpreter, Package
from gusset.model.stacks.sources import (
    PINS_FILE,
    Archive,
    GitCommit,
    GitPins,
    InputDirectory,
    OverrideRequest,
    SourceTree,
    as_written,
    patch_text,
)
from gusset.model.stacks.stack import GitSource, LocalSource, Stack
from gusset.model.toolchains import Tool, Toolchain
from gusset.stacks.preloads import preload_wheel

_NOT_AS_LOCKED = "Not as locked, because of --gusset-source:"


@dataclass(frozen=True)
class InstallableRequest:
    stack: Stack
    platform: Platform
    interpreter: Interpreter
    packages: tuple[Package, ...]


@dataclass(frozen=True)
class Installable:
    """An environment whose pins are all wheels, and the wheels that were built for it."""

    environment: Environment
    wheels: Digest
    # If the lock says what some projects required, to be held against their builds.
    locked: Optional[LockedStack] = None


@dataclass(frozen=True)
class WheelRequest:
    stack: Stack
    package: Package


@dataclass(frozen=True)
class BuiltWheel:
    filename: str
    sha256: str
    digest: Digest


async def installable_of(locked: LockedStack, packages: Iterable[Package]) -> Installable:
    request = InstallableRequest(locked.stack, locked.platform, locked.interpreter, tuple(packages))
    installable = await Get(Installable, InstallableRequest, request)
    return replace(installable, locked=locked) if locked.of_projects.requirements else installable


async def _check_overrides(stack: Stack, options: GussetOptions) -> None:
    """Refuse a misspelt `--gusset-source`, which would give a green run of the locked commit."""
    for name, value in options.source_overrides.items():
        targets = await engine.all_targets()
        known = {t.address.target_name for t in targets if isinstance(t, GitSourceTarget)}
        known.update(source.name for source in stack.package_sources)
        if not value:
            raise GussetError("--gusset-source takes NAME=URL#REF, NAME=#REF or NAME=PATH.")
        if name not in known:
            raise GussetError(
                f"--gusset-source names {name!r}, which is no git_source. {choices(name, known)}"
            )


async def local_sources(sources: Iterable[LocalSource]) -> Digest:
    digests = []
    for source in sources:
        target = await engine.target(await engine.root_address(source.address), source.address)
        digests.append(
            await engine.prefixed(await engine.sources(target[ProjectSourcesField]), LOCAL_SOURCES)
        )
    return await engine.merged(*digests)


async def git_tree(lock: Lock, source: GitSource, options: GussetOptions) -> SourceTree:
    pin = {pin.name: pin for pin in lock.json(PINS_FILE, GitPins).sources}.get(source.name)
    if not pin:
        raise lock.unusable(PINS_FILE, f"is damaged: it has no commit of {source.name}")
    patches = []
    for patch in pin.patches:
        content = lock.files.get(patch.file, b"")
        plain = as_written(content, f"{lock.owner.lock_directory}/{patch.file}")
        hashes = {hashlib.sha256(form).hexdigest(): form for form in (content, plain)}
        if patch.sha256 not in hashes:
            raise lock.unusable(patch.file, "is missing or was edited")
        patches.append(patch_text(patch.origin, hashes[patch.sha256]))
    tree = SourceTree(
        source.name, GitCommit(source.url, pin.commit), source.subdirectory, tuple(patches)
    )
    if value := options.source_overrides.get(source.name):
        tree = await processes.run(OverrideRequest(tree, value), f"Fetch {source.name}")
        what = "a local checkout"
        if isinstance(tree.origin, GitCommit):
            what = f"commit {tree.origin.commit[:12]}"
        await post(_NOT_AS_LOCKED, f"- {source.name} is {what}", source.name)
    return tree


def toolchain_for(stack: Optional[Stack], locked: tuple[Tool, ...]) -> Toolchain:
    tools = (*toolchains.own_tools(), *locked)
    if not stack or all(tool.name != toolchains.CUDA for tool in locked):
        return Toolchain(tools)
    return Toolchain(tools, stack.cuda_architectures, "cuda" in stack.accelerator)


def _cannot_build(request: InstallableRequest, cause: str) -> GussetError:
    name = request.platform.name
    other_fix = "drop that platform" if request.platform == MACOS else "run this on such a machine"
    return GussetError(
        f"{request.stack.address}: {cause}, and Gusset cannot compile for {name} on "
        f"{host_platform().name}.\nPut a wheel for {name} on an index and name it in "
        f"`package_indexes`, or {other_fix}."
    )


@rule
async def make_installable(request: InstallableRequest, options: GussetOptions) -> Installable:
    """Build whatever in a slice has no wheel, and pin the wheels that result."""
    await _check_overrides(request.stack, options)
    stack, platform = request.stack, request.platform
    wanted, host = [pin for pin in request.packages if pin.needs_build], host_platform()
    if wanted and platform != host:
        here = (await read_lock(stack))[0].packages(host) if host.name in stack.platforms else ()
        for pin in wanted:
            if (pin.sha256, pin.source) not in {(each.sha256, each.source) for each in here}:
                raise _cannot_build(request, f"{pin} has no wheel")
    built = await MultiGet(
        Get(BuiltWheel, WheelRequest(stack, replace(pin, via=()))) for pin in wanted
    )
    pins = {pin.name: pin for pin in request.packages}
    for pin, wheel in zip(wanted, built):
        if platform != host and not wheel.filename.endswith("-any.whl"):
            raise _cannot_build(request, f"{pin} has compiled code")
        version = wheel.filename.split("-")[1]
        pins[pin.name] = replace(
            pin, version=version, filename=wheel.filename, sha256=wheel.sha256, source="", index=""
        )
    pins = {name: stack.trimmed(pin) for name, pin in pins.items()}
    digests = [wheel.digest for wheel in built]
    if preload := preload_wheel(pins, request.interpreter):
        pin, content = preload
        pins[pin.name] = pin
        digests.append(await engine.created({pin.filename: content}))
    environment = Environment(stack.address, request.interpreter, tuple(pins.values()))
    return Installable(environment, await engine.merged(*digests))


@rule(desc="Build a wheel from source", level=LogLevel.DEBUG)
async def build_wheel(request: WheelRequest, options: GussetOptions) -> BuiltWheel:
    stack, package = request.stack, request.package
    lock, _ = await read_lock(stack)
    settings = stack.build_settings(package.name, package.source)
    pins, host = lock.pins(requirements_file(package.name)), host_platform()
    needs = await Get(Installable, InstallableRequest(stack, host, lock.interpreter(host), pins))

    trees = {}
    for source in stack.all_git_sources:
        if source.name == package.source or source in settings.sources:
            trees[source.name] = await git_tree(lock, source, options)
    local = [source for source in stack.local_sources if source.name == package.source]
    for project in local:
        trees[project.name] = SourceTree(
            project.name, InputDirectory(f"{LOCAL_SOURCES}/{project.directory}")
        )
    sandbox, toolchain = None, Toolchain()
    if not settings.unsandboxed:
        packages = (*BUILD_PACKAGES, *settings.system_packages)
        sandbox = await sandbox_with(packages, network=settings.network)
        toolchain = toolchain_for(
            stack, toolchains.tools_in(lock, toolchains.file_for(package.name))
        )
    if not sandbox:
        compilers = tuple(item for item in settings.env if item[0] in COMPILERS)
        found = await processes.run(ToolchainRequest(compilers, settings.tools), "Find compilers")
        toolchain = replace(toolchain, of_machine=found)
    recipe = Recipe(
        trees[package.source]
        if package.source
        else SourceTree(package.name, Archive(package.sha256)),
        # Not the stack's name: stacks that build the same thing share the wheel.
        replace(needs.environment, stack=f"the build of {package.name}"),
        settings.env,
        settings.config_settings,
        settings.command,
        tuple(trees[source.name] for source in settings.sources),
        toolchain,
    )
    call = await processes.prepare(
        BuildRequest(package, recipe, sandbox),
        f"Build {package} from source",
        inputs=await local_sources(local),
        wheels=needs.wheels,
        output_directories=[OUTPUT],
        cache_scope=ProcessCacheScope.SUCCESSFUL,
        level=LogLevel.INFO,
    )
    _, outputs = await processes.run_for_files(call)
    digest = await engine.unprefixed(outputs, OUTPUT)
    ((filename, file),) = (await engine.file_digests(digest)).items()
    return BuiltWheel(filename, file.fingerprint, digest)
