"""Reading locks. Nothing here uses the network."""

from __future__ import annotations

from collections.abc import Iterable

from pants.engine.fs import Digest
from pants.engine.rules import Rule, collect_rules, rule

from gusset.backend import engine
from gusset.backend.products import LockedStack, LockedStackRequest
from gusset.errors import GussetError
from gusset.platforms import Platform
from gusset.stacks.inheritance import check_pins
from gusset.stacks.lockfile import Lock, check_size
from gusset.stacks.slices import Slicer
from gusset.stacks.spec import Lockable


async def read_lock(owner: Lockable) -> tuple[Lock, Digest]:
    digest = await engine.globbed([f"{owner.lock_directory}/**"])
    for path, file in (await engine.file_digests(digest)).items():
        check_size(owner, path, file.serialized_bytes_length)
    files = await engine.contents(digest)
    start = len(owner.lock_directory) + 1
    return Lock(owner, {path[start:]: content for path, content in files.items()}), digest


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
    for parent in stack.parents:
        parent_lock, _ = await read_lock(parent)
        check_pins(stack, packages, parent_lock.packages(platform))
    return LockedStack(stack, platform, lock.interpreter(platform), digest, Slicer(packages))


def rules() -> Iterable[Rule]:
    return collect_rules()
