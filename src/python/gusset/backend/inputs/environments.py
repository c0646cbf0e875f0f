"""Which of its stack's packages a test gets: all of them, unless it asks for a slice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule
from pants.engine.target import Target

from gusset.backend import processes
from gusset.backend.inputs.imports import imported_packages
from gusset.backend.inputs.shadows import Shadows, shadows_of
from gusset.backend.stacks.builds import Installable, installable_of
from gusset.backend.stacks.locks import LockedStack, locked_stack
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.model.platforms import Platform, host_glibc
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.contents import Contents, ContentsRequest, Provider
from gusset.model.stacks.pins import Package, check_glibc
from gusset.model.stacks.stack import Stack


@dataclass(frozen=True)
class WholeStack:
    """What it takes to test on all of a stack on this machine."""

    contents: Contents = field(default_factory=Contents)
    shadows: Shadows = field(default_factory=Shadows)
    error: str | None = None  # Why it cannot be installed whole, with the fix.


@dataclass(frozen=True)
class WholeStackRequest:
    stack: Stack
    platform: Platform
    glibc: str
    where: str  # What has that glibc.


async def whole_stack(locked: LockedStack, sandbox: Sandbox | None = None) -> WholeStack:
    system = (sandbox.glibc, "the sandbox") if sandbox else (host_glibc(), "this machine")
    return await Get(WholeStack, WholeStackRequest(locked.stack, locked.platform, *system))


async def contents_of(installable: Installable) -> Contents:
    return await Get(Contents, Installable, installable)


@dataclass(frozen=True)
class Packages:
    pins: tuple[Package, ...] = ()
    outside: tuple[Provider, ...] = ()  # What the stack has and a slice lacks.


@rule(desc="Read what a stack's wheels provide")
async def read_contents(installable: Installable) -> Contents:
    """List what the wheels provide. It is cached, so a cached test downloads nothing."""
    environment = installable.environment
    return await processes.run(
        ContentsRequest(environment),
        f"List the modules of {environment.stack}",
        wheels=installable.wheels,
        cache_scope=ProcessCacheScope.SUCCESSFUL,
    )


@rule
async def examine_stack(request: WholeStackRequest) -> WholeStack:
    locked = await locked_stack(request.stack, request.platform)
    try:
        installable = await installable_of(locked, locked.slicer.packages.values())
        check_glibc(installable.environment, request.glibc, request.where)
        contents = await contents_of(installable)
    except GussetError as error:
        return WholeStack(error=str(error))
    if contents.clashes:
        return WholeStack(error="\n".join(clash.message for clash in contents.clashes))
    return WholeStack(contents, await shadows_of(contents))


async def slice_for(closure: Sequence[Target], locked: LockedStack, contents: Contents) -> Packages:
    """Choose the packages that some code imports, and those that act without an import."""
    imported = await imported_packages(closure, locked.stack, contents)
    providers = [each for each in contents.providers if each.package in locked.slicer.packages]
    imported |= {p.package for p in providers if p.has_path_file or "pytest11" in p.groups}
    chosen = locked.slicer.for_test(imported)
    names = {pin.name for pin in chosen}
    return Packages(chosen, tuple(each for each in providers if each.package not in names))
