"""Whether something runs in a sandbox, and on which pins."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule
from pants.engine.target import AllTargets, Target

from gusset.backend import code, engine, processes
from gusset.backend.notices import post
from gusset.backend.options import GussetOptions, SandboxMode
from gusset.backend.stacks.locks import read_lock
from gusset.backend.targets.bases import DebianBaseTarget
from gusset.backend.targets.builds import BuildsField
from gusset.backend.targets.stacks import StackPlatformsField
from gusset.backend.targets.tests import NetworkField, SandboxField, TestSystemPackagesField
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.model import sandboxes
from gusset.model.bases import DebianBase, DebianPins, debian_pins_file
from gusset.model.platforms import AMD64, PLATFORMS, host_platform
from gusset.model.sandboxes import BUBBLEWRAP_FILE, Obstacle, Sandbox, SandboxProbeRequest
from gusset.model.stacks import own_locks
from gusset.model.stacks.lockfile import Lock
from gusset.model.stacks.pins import CondaPackage

_PINS_FILE = debian_pins_file(host_platform())
_FORBIDDEN = (
    "This machine allows no sandbox, so tests and builds ran without one. Their results are kept "
    "apart from those of sandboxes."
)


@dataclass(frozen=True)
class SandboxRequest:
    packages: tuple[str, ...] = ()
    network: bool = False


@dataclass(frozen=True)
class ChosenSandbox:
    sandbox: Sandbox | None = None


@dataclass(frozen=True)
class SandboxBase:
    spec: DebianBase


@dataclass(frozen=True)
class Probed:
    obstacle: Obstacle | None


@rule
async def find_sandbox_base(options: GussetOptions, targets: AllTargets) -> SandboxBase:
    bases = [each for each in targets if isinstance(each, DebianBaseTarget)]
    if options.sandbox_base:
        address = await engine.root_address(options.sandbox_base)
        if not (bases := [each for each in bases if each.address == address]):
            raise GussetError(
                f"[gusset].sandbox_base is {options.sandbox_base}, which is no `debian_base`. "
                "Give the address of one."
            )
    spec = sandboxes.lockable()
    if len(bases) == 1:
        spec = sandboxes.lockable(bases[0].spec().suite, bases[0].spec().packages)
    return SandboxBase(replace(spec, platforms=(host_platform().name,)))


def wanted_packages(targets: Iterable[Target]) -> set[str]:
    """Name all the `system_packages` of tests and builds."""
    names: set[str] = set()
    for target in targets:
        names.update(target.get(TestSystemPackagesField).value or ())
        for settings in target.get(BuildsField).value.values():
            names.update(settings.get("system_packages", ()))
    return names


async def sandbox_to_lock(
    targets: Iterable[Target], root: Path, *, asked: bool
) -> DebianBase | None:
    """Describe the sandbox, if it needs locking. Gusset's own pins serve while they fit.

    This asks the disk, since a rule that had read the lock through Pants would run again once it is
    written.
    """
    spec = (await Get(SandboxBase)).spec
    spec = replace(spec, optional=tuple(sorted({*spec.optional, *wanted_packages(targets)})))
    named = {name for target in targets for name in target.get(StackPlatformsField).value or ()}
    to_lock = replace(spec, platforms=(AMD64.name, *sorted(named & PLATFORMS.keys())))
    own = Lock.read(spec, root)
    if own.files and asked:
        return to_lock
    lock = own if own.files else Lock.read(spec, own_locks.home())
    try:
        _sandbox_from(replace(lock, must_be_fresh=True), SandboxRequest(spec.optional))
    except GussetError:
        return to_lock
    return None


def _bubblewrap(lock: Lock) -> tuple[CondaPackage, ...]:
    """On arm64 there are none, since Gusset brings Debian's."""
    return lock.json(BUBBLEWRAP_FILE, tuple[CondaPackage, ...]) if host_platform() == AMD64 else ()


def _sandbox_from(lock: Lock, request: SandboxRequest) -> Sandbox:
    pins = lock.json(_PINS_FILE, DebianPins)
    for name in sorted(set(request.packages) - dict(pins.choices).keys()):
        raise lock.unusable(_PINS_FILE, f"lacks {name}, which is in `system_packages`")
    return Sandbox(
        _bubblewrap(lock),
        pins.packages,
        pins.added_by(request.packages),
        code.key("gusset.sandboxes.roots"),
        request.network,
    )


async def _lock() -> Lock:
    spec = (await Get(SandboxBase)).spec
    lock, _ = await read_lock(spec)
    return lock if lock.files else replace(Lock.read(spec, own_locks.home()), must_be_fresh=True)


@rule(desc="Try the sandbox")
async def try_sandbox() -> Probed:
    lock = replace(await _lock(), must_be_fresh=False)
    request = SandboxProbeRequest(_bubblewrap(lock))
    scope = ProcessCacheScope.PER_RESTART_SUCCESSFUL
    call = await processes.prepare(request, "Try the sandbox", cache_scope=scope)
    obstacles, _ = await processes.run_for_any_result(call)
    return Probed(next(iter(obstacles), None))


async def obstacle() -> Obstacle | None:
    return (await Get(Probed)).obstacle


async def _pinned(request: SandboxRequest, *, flagged: bool) -> Sandbox:
    try:
        return _sandbox_from(await _lock(), request)
    except GussetError as error:
        flag = " --gusset-sandbox=auto" if flagged else ""
        raise GussetError(str(error).replace("Run ./pants", f"Run ./pants{flag}")) from None


async def pinned_system(names: tuple[str, ...]) -> tuple[Sandbox, DebianPins]:
    """Pin the system of a sandbox with these packages, whether or not this machine makes one."""
    sandbox = await _pinned(SandboxRequest(names), flagged=True)
    choices = tuple((name, tuple(pin.name for pin in sandbox.added)) for name in names)
    suite = (await Get(SandboxBase)).spec.suite
    return sandbox, DebianPins(suite, sandbox.base, sandbox.added, choices)


@rule
async def choose_sandbox(request: SandboxRequest, options: GussetOptions) -> ChosenSandbox:
    if options.sandbox is SandboxMode.OFF:
        return ChosenSandbox()
    # First, so that a stale lock is an error on every machine.
    sandbox = await _pinned(request, flagged=options.options.is_flagged("sandbox"))
    if not (found := await obstacle()):
        return ChosenSandbox(sandbox)
    if options.sandbox is SandboxMode.STRICT:
        raise GussetError(
            f"[gusset].sandbox is `strict`, and this machine allows no sandbox: {found.cause}.\n"
            f"{found.fix}"
        )
    await post(_FORBIDDEN, f"- {found.cause}. {found.fix}")
    return ChosenSandbox()


async def sandbox_with(packages: Iterable[str], *, network: bool = False) -> Sandbox | None:
    request = SandboxRequest(tuple(sorted(set(packages))), network)
    return (await Get(ChosenSandbox, SandboxRequest, request)).sandbox


async def sandbox_of(target: Target, always: Iterable[str] = ()) -> Sandbox | None:
    if not target[SandboxField].value:
        return None
    packages = (*always, *(target[TestSystemPackagesField].value or ()))
    return await sandbox_with(packages, network=target[NetworkField].value)
