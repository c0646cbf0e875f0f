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
from gusset.backend.notices import post
from gusset.backend.stacks.builds import Installable, installable_of
from gusset.backend.stacks.locks import LockedStack, locked_stack
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.model.codec import Pairs
from gusset.model.platforms import Platform, host_glibc
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.contents import Contents, ContentsRequest, Provider
from gusset.model.stacks.pins import Environment, Package, check_glibc
from gusset.model.stacks.stack import Stack

_INCOMPLETE = (
    "Warning: these stacks cannot be installed whole, so each test runs without those of the "
    "packages at fault that it does not import. That is not what an image or an export would have:"
)


@dataclass(frozen=True)
class WholeStack:
    """What it takes to test on all of a stack on this machine."""

    contents: Contents = field(default_factory=Contents)
    shadows: Shadows = field(default_factory=Shadows)
    problems: Pairs = ()  # The packages that cannot be installed with the rest, and why.
    error: str | None = None  # Why its wheels could not be read.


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


async def _unusable(locked: LockedStack, request: WholeStackRequest) -> dict[str, str]:
    """The packages that this machine cannot have, and why."""
    found = {}
    for pin in locked.slicer.packages.values():
        try:
            alone = Environment(locked.stack.address, locked.interpreter, (pin,))
            check_glibc(alone, request.glibc, request.where)
            if pin.needs_build:
                await installable_of(locked, [pin])
        except GussetError as error:
            found[pin.name] = str(error)
    return found


@rule
async def examine_stack(request: WholeStackRequest) -> WholeStack:
    locked = await locked_stack(request.stack, request.platform)
    pins, problems = locked.slicer.packages, {}
    try:
        installable = await installable_of(locked, pins.values())
        check_glibc(installable.environment, request.glibc, request.where)
    except GussetError:
        problems = await _unusable(locked, request)
        installable = await installable_of(locked, (pins[n] for n in pins if n not in problems))
    try:
        contents = await contents_of(installable)
    except GussetError as error:
        return WholeStack(error=str(error))
    problems |= {name: clash.message for clash in contents.clashes for name in clash.packages}
    return WholeStack(contents, await shadows_of(contents), tuple(sorted(problems.items())))


async def packages_for(
    closure: Sequence[Target], locked: LockedStack, whole: WholeStack, *, sliced: bool
) -> Packages:
    pins = locked.slicer.packages
    if not (sliced or whole.problems):
        return Packages(tuple(pins.values()))
    imported = await imported_packages(closure, locked.stack, whole.contents)
    needed = {pin.name for pin in locked.slicer.for_test(imported)}
    dropped = {name for name, _ in whole.problems} - needed
    while (
        users := {cause for name in dropped for cause in pins[name].via if cause in pins} - dropped
    ):
        dropped |= users
    if dropped:
        for _, problem in whole.problems:
            await post(_INCOMPLETE, f"- {problem}")
    if not sliced:
        return Packages(tuple(pins[name] for name in pins if name not in dropped))
    providers = [each for each in whole.contents.providers if each.package in pins.keys() - dropped]
    # These act without being imported.
    imported |= {
        each.package for each in providers if each.has_path_file or "pytest11" in each.groups
    }
    chosen = tuple(pin for pin in locked.slicer.for_test(imported) if pin.name not in dropped)
    names = {pin.name for pin in chosen}
    return Packages(chosen, tuple(each for each in providers if each.package not in names))
