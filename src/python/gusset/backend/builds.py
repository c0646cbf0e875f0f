"""Wheels built from source, as outputs that Pants caches and shares."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace

from pants.engine.fs import Digest
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import Rule, collect_rules, rule
from pants.util.logging import LogLevel

from gusset import codec
from gusset.backend import engine, programs
from gusset.backend.locks import read_lock
from gusset.backend.options import GussetOptions
from gusset.backend.products import BuiltWheel, Installable, InstallableRequest, WheelRequest
from gusset.backend.run import NOT_AS_LOCKED
from gusset.backend.targets.sources import GitSourceTarget, ProjectSourcesField
from gusset.errors import GussetError, choices
from gusset.platforms import AMD64
from gusset.processes.requests import OverrideRequest, ToolchainRequest
from gusset.stacks.builds.spec import (
    COMPILERS,
    LOCAL_SOURCES,
    OUTPUT,
    BuildRequest,
    Recipe,
    requirements_file,
)
from gusset.stacks.lockfile import Lock
from gusset.stacks.preloads import preload_wheel
from gusset.stacks.sources.patch_files import as_written
from gusset.stacks.sources.spec import PINS_FILE, GitPins, Tree, patch_text
from gusset.stacks.spec import GitSource, LocalSource
from gusset.store.pins import Environment


async def _check_overrides(options: GussetOptions) -> None:
    """A misspelt name must not give a green run of the locked commit."""
    for name, value in options.source_overrides.items():
        targets = await engine.all_targets()
        known = {each.address.target_name for each in targets if isinstance(each, GitSourceTarget)}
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


async def git_tree(lock: Lock, source: GitSource, options: GussetOptions) -> Tree:
    pin = {pin.name: pin for pin in lock.json(PINS_FILE, GitPins).sources}.get(source.name)
    if not pin:
        raise lock.unusable(PINS_FILE, f"is damaged: it has no commit of {source.name}")
    patches = []
    for patch in pin.patches:
        content = lock.files.get(patch.file, b"")
        hashes = {hashlib.sha256(each).hexdigest(): each for each in (content, as_written(content))}
        if patch.sha256 not in hashes:
            raise lock.unusable(patch.file, "is missing or was edited")
        patches.append(patch_text(patch.origin, hashes[patch.sha256]))
    tree = Tree.at(source, pin.commit, tuple(patches))
    if value := options.source_overrides.get(source.name):
        request = OverrideRequest(tree, value)
        result = await programs.succeed(
            await programs.process("override_source", request, f"Fetch {source.name}")
        )
        tree = codec.loads(Tree, result.stdout)
        what = f"commit {tree.commit[:12]}" if tree.commit else "a local checkout"
        await engine.post(NOT_AS_LOCKED, f"- {source.name} is {what}")
    return tree


@rule
async def make_installable(request: InstallableRequest, options: GussetOptions) -> Installable:
    """Build whatever in a slice has no wheel, and pin the wheels that result."""
    await _check_overrides(options)
    stack, platform = request.stack, request.platform
    wanted = [pin for pin in request.packages if pin.needs_build]
    built = await engine.wheels(WheelRequest(stack, replace(pin, via=())) for pin in wanted)
    pins = {pin.name: pin for pin in request.packages}
    for pin, wheel in zip(wanted, built):
        if platform != AMD64 and not wheel.filename.endswith("-any.whl"):
            raise GussetError(
                f"{stack.address}: {pin} has compiled code, and Gusset cannot compile for "
                f"{platform.name} on {AMD64.name}. Build {AMD64.name} alone, or put a wheel for "
                f"{platform.name} on an index and name it in `package_indexes`."
            )
        version = wheel.filename.split("-")[1]
        pins[pin.name] = replace(
            pin, version=version, filename=wheel.filename, sha256=wheel.sha256, source="", index=""
        )
    for name, glob in stack.omit_files:
        if name in pins:
            pins[name] = replace(pins[name], omitted=(*pins[name].omitted, glob))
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
    pins = lock.pins(requirements_file(package.name))
    needs = await engine.installable(stack, AMD64, lock.interpreter(AMD64), pins)

    trees = {}
    for source in stack.all_git_sources:
        if source.name == package.source or source in settings.sources:
            trees[source.name] = await git_tree(lock, source, options)
    local = [source for source in stack.local_sources if source.name == package.source]
    for each in local:
        trees[each.name] = Tree(each.name, directory=f"{LOCAL_SOURCES}/{each.directory}")
    recipe = Recipe(
        trees[package.source] if package.source else Tree(package.name, archive=package.sha256),
        # Not the stack's name: stacks that build the same thing share the wheel.
        replace(needs.environment, stack=f"the build of {package.name}"),
        settings.env,
        settings.config_settings,
        settings.command,
        tuple(trees[source.name] for source in settings.sources),
    )
    compilers = tuple(item for item in settings.env if item[0] in COMPILERS)
    toolchain = await programs.succeed(
        await programs.process(
            "describe_toolchain", ToolchainRequest(compilers, settings.tools), "Find compilers"
        )
    )
    result = await programs.succeed(
        await programs.process(
            "build_wheel",
            BuildRequest(package, recipe, tuple(map(tuple, json.loads(toolchain.stdout)))),
            f"Build {package} from source",
            inputs=await local_sources(local),
            wheels=needs.wheels,
            output_directories=[OUTPUT],
            cache_scope=ProcessCacheScope.SUCCESSFUL,
            level=LogLevel.INFO,
        )
    )
    digest = await engine.unprefixed(result.output_digest, OUTPUT)
    ((filename, file),) = (await engine.file_digests(digest)).items()
    return BuiltWheel(filename, file.fingerprint, digest)


def rules() -> Iterable[Rule]:
    return collect_rules()
