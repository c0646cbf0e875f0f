"""What a `python_project` is built with, for a stack: its packages, toolchain and sandbox."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pants.engine.fs import EMPTY_DIGEST, Digest
from pants.engine.rules import rule
from pants.engine.target import Target

from gusset.backend import engine, processes
from gusset.backend.inputs.projects import tree_of
from gusset.backend.references import referenced
from gusset.backend.stacks.builds import installable_of, toolchain_for
from gusset.backend.stacks.choice import known_stacks
from gusset.backend.stacks.declarations import stack_at
from gusset.backend.stacks.locks import LockedStack, locked_stack, read_lock
from gusset.backend.stacks.sandboxes import sandbox_of
from gusset.backend.targets.projects import BuildStackField
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.tests import SandboxField
from gusset.backend.versions import Get, MultiGet
from gusset.model import toolchains
from gusset.model.builds import PACKAGING_TOOLS, ToolchainRequest
from gusset.model.platforms import host_platform
from gusset.model.projects import Project
from gusset.model.sandboxes import BUILD_PACKAGES, Sandbox
from gusset.model.stacks.pins import REQUIRED, Environment, Package
from gusset.model.stacks.slices import Slicer
from gusset.model.stacks.stack import Stack
from gusset.model.toolchains import CUDA, FRAMEWORKS, NO_TOOLCHAIN, Tool, Toolchain


@dataclass(frozen=True)
class SetupRequest:
    project: Project
    stack: str  # Its address, or "" for the project's `build_stack`.


@dataclass(frozen=True)
class Setup:
    """It does not name its stack, so stacks that agree on all of this share one build."""

    environment: Environment
    wheels: Digest = EMPTY_DIGEST  # Those of the environment that were built from source.
    toolchain: Toolchain = NO_TOOLCHAIN
    sandbox: Sandbox | None = None


async def setups_of(projects: Iterable[Project], stack: Stack | None) -> tuple[Setup, ...]:
    address = stack.address if stack else ""
    return await MultiGet(Get(Setup, SetupRequest(project, address)) for project in projects)


async def _build_stack(target: Target, project: Project) -> Stack | None:
    if spec := target[BuildStackField].value:
        named = await referenced(spec, target.address, BuildStackField.alias, AcceleratorStack)
        return await stack_at(named.address)
    stacks = []
    for address in (await known_stacks()).addresses:
        stacks.append(await stack_at(address))
    listing = [s for s in stacks if project.directory in (p.directory for p in s.choice.projects)]
    candidates = listing or (stacks if len(stacks) == 1 else [])
    return min(candidates, key=lambda stack: "cuda" not in stack.accelerator, default=None)


def _runs_on_any_python(pins: Sequence[Package]) -> bool:
    return all("-none-" in pin.filename for pin in pins)


async def _on_stack(own: Environment, locked: LockedStack, against: list[str]) -> Setup:
    """Put a stack's frameworks, with all that they need, in the place of the project's own."""
    others = [pin for pin in own.packages if pin.name not in against]
    kept = Slicer(others).of([pin.name for pin in others if REQUIRED in pin.via])
    theirs = await installable_of(locked, locked.slicer.of(against))
    pins = {pin.name: replace(pin, via=()) for pin in theirs.environment.packages}
    kept = tuple(pin for pin in kept if pin.name not in pins or pin.name in PACKAGING_TOOLS)
    pins.update((pin.name, replace(pin, via=(REQUIRED,))) for pin in kept)
    is_same = locked.interpreter.minor_version == own.interpreter.minor_version
    if not (is_same or _runs_on_any_python(kept)):
        return Setup(own)  # `check_fit` refuses its wheel, if that has compiled code.
    python = own.interpreter if is_same and not against else locked.interpreter
    packages = tuple(pins[name] for name in sorted(pins)) if against else own.packages
    return Setup(Environment(own.stack, python, packages), theirs.wheels)


async def _cuda_of(locked: LockedStack, own: Tool, against: list[str]) -> tuple[Tool, ...]:
    if not toolchains.cuda_series(locked.slicer.packages.values(), locked.stack.accelerator):
        return () if "torch" in against else (own,)  # A torch for the CPU compiles no CUDA.
    lock, _ = await read_lock(locked.stack)
    return lock.json(toolchains.file_for(), tuple[Tool, ...])


@rule
async def find_setup(request: SetupRequest) -> Setup:
    project, tree = request.project, await tree_of(request.project)
    lock, _ = await read_lock(project)
    name, host = f"the build of {project.address}", host_platform()
    setup = Setup(Environment(name, lock.interpreter(host), lock.packages(host)))
    pins = setup.environment.packages
    against = [pin.name for pin in pins if pin.name in FRAMEWORKS and REQUIRED in pin.via]
    compiles = any(map(toolchains.is_compiled, tree.paths))
    if not (compiles or against):
        return setup

    tools = toolchains.tools_in(lock)
    cuda = next((tool for tool in tools if tool.name == CUDA), None)
    has_cuda_sources = any(map(toolchains.is_cuda_source, tree.own_paths))
    if has_cuda_sources and not cuda and toolchains.file_for() in lock.files:
        raise lock.unusable(toolchains.file_for(), "is stale: the project now has CUDA sources")
    target = await engine.target(await engine.root_address(project.address), project.address)
    stack = None
    if request.stack:
        stack = await stack_at(await engine.root_address(request.stack))
    elif against or cuda or target[BuildStackField].value:
        stack = await _build_stack(target, project)
    if stack and host.name in stack.platforms:
        locked = await locked_stack(stack, host)
        against = [name for name in against if name in locked.slicer.packages]
        setup = await _on_stack(setup.environment, locked, against)
        if cuda:
            others = (tool for tool in tools if tool != cuda)
            tools = (*others, *await _cuda_of(locked, cuda, against))
    if not compiles:  # It is not worth the download of a compiler.
        return setup
    sandbox = await sandbox_of(target, BUILD_PACKAGES)
    toolchain = toolchain_for(stack, tools) if target[SandboxField].value else Toolchain()
    if not sandbox:
        compilers = await processes.run(ToolchainRequest((), ()), "Find compilers")
        toolchain = replace(toolchain, of_machine=compilers)
    return replace(setup, toolchain=toolchain, sandbox=sandbox)
