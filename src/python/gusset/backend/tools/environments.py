"""The pins of ruff and mypy: Gusset's own, or those in a stack of the user's."""

from dataclasses import dataclass

from pants.engine.fs import EMPTY_DIGEST
from pants.engine.rules import rule

from gusset.backend.stacks.builds import Installable, installable_of
from gusset.backend.stacks.choice import known_stacks
from gusset.backend.stacks.locks import host_lock
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.model.stacks import own_locks


@dataclass(frozen=True)
class ToolRequest:
    package: str
    stack: str  # The tool's `stack` option.


async def tool_of(package: str, stack: str) -> Installable:
    """Find a tool with what it needs, and nothing else of its lock."""
    return await Get(Installable, ToolRequest(package, stack))


@rule
async def find_tool(request: ToolRequest) -> Installable:
    package, option = request.package, f"[gusset-{request.package}].stack"
    if not request.stack:
        return Installable(own_locks.environment("gusset", [package]), EMPTY_DIGEST)
    locked = await host_lock((await known_stacks()).named(request.stack, option))
    if package not in locked.slicer.packages:
        raise GussetError(
            f"{option} names {locked.stack.address}, whose lock has no {package}.\n"
            f'Add "{package}" to its `test_requirements`, then run {locked.stack.lock_command}'
        )
    return await installable_of(locked, locked.slicer.of([package]))
