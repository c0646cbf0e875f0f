"""Reading locks. Nothing here uses the network."""

import glob
from collections.abc import Iterable
from dataclasses import dataclass, field

from pants.build_graph.address import Address
from pants.engine.fs import Digest
from pants.engine.rules import rule

from gusset.backend import engine
from gusset.backend.stacks.declarations import stack_at
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.model.platforms import AMD64, Platform, host_platform
from gusset.model.stacks.inheritance import check_pins
from gusset.model.stacks.lock_directories import is_lock_name
from gusset.model.stacks.lockfile import Lock, check_size
from gusset.model.stacks.pins import Interpreter
from gusset.model.stacks.project_pins import ProjectPins, with_git_sources
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Lockable, Stack


@dataclass(frozen=True)
class LockedStackRequest:
    stack: Stack
    platform: Platform


@dataclass(frozen=True)
class LockedStack:
    """A fresh lock, parsed once for all the targets that use it."""

    stack: Stack
    platform: Platform
    interpreter: Interpreter
    lock_digest: Digest
    slicer: Slicer = field(compare=False)
    of_projects: ProjectPins


async def locked_stack(stack: Stack, platform: Platform) -> LockedStack:
    return await Get(LockedStack, LockedStackRequest(stack, platform))


async def host_lock(address: Address) -> LockedStack:
    """Read the lock of the stack at an address, for this machine's platform."""
    return await locked_stack(await stack_at(address), host_platform())


async def read_lock(owner: Lockable) -> tuple[Lock, Digest]:
    digest = await engine.globbed([f"{owner.lock_directory}/**"])
    start = len(owner.lock_directory) + 1
    found = await engine.file_digests(digest)
    paths = [path for path in found if is_lock_name(path[start:])]
    for path in paths:
        check_size(owner, path, found[path].serialized_bytes_length)
    digest = await engine.subset(digest, [glob.escape(path) for path in paths])
    files = await engine.contents(digest)
    return Lock(owner, {path[start:]: content for path, content in files.items()}), digest


async def is_an_unlocked_tpu_stack(stack: Stack) -> bool:
    """Say whether locking has left a stack out. That stops only what asks for it by name."""
    return stack.accelerator == "tpu" and not (await read_lock(stack))[0].files


async def host_interpreter(stack: Stack) -> Interpreter:
    """Read the stack's Python for this machine, which writes the bytecode of any platform."""
    require_platform(stack, (AMD64.name, *stack.platforms), host_platform())
    return (await read_lock(stack))[0].interpreter(host_platform())


def require_platform(owner: Lockable, platforms: Iterable[str], platform: Platform) -> None:
    if platform.name not in platforms:
        raise GussetError(
            f"{owner.address} is not locked for {platform.name}.\n"
            f"Add it to the target's `platforms`, then run {owner.lock_command}"
        )


@rule
async def read_locked_stack(request: LockedStackRequest) -> LockedStack:
    stack, platform = request.stack, request.platform
    require_platform(stack, stack.platforms, platform)
    lock, digest = await read_lock(stack)
    packages = lock.packages(platform)
    if parent := stack.parent:
        parent_lock, _ = await read_lock(parent)
        check_pins(stack, packages, parent_lock.packages(platform))
    of_projects = lock.of_projects()
    if of_projects.git_sources:
        stack = with_git_sources(stack, of_projects.git_sources)
    interpreter = lock.interpreter(platform)
    return LockedStack(stack, platform, interpreter, digest, Slicer(packages), of_projects)
