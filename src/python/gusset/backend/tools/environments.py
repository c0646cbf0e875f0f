"""The pins of ruff and mypy: Gusset's own, or those in a stack of the user's."""

from dataclasses import dataclass

from pants.engine.fs import EMPTY_DIGEST
from pants.engine.rules import rule

from gusset.backend.stacks.builds import Installable, installable_of
from gusset.backend.stacks.choice import known_stacks
from gusset.backend.stacks.declarations import stack_at
from gusset.backend.stacks.locks import locked_stack
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.model.platforms import host_platform
from gusset.model.stacks import own_locks


@dataclass(frozen=True)
class ToolRequest:
    package: str
    stack: str  # The tool's `stack` option.


@dataclass(frozen=True)
class Tool:
    installable: Installable


async def tool_of(package: str, stack: str) -> Installable:
    """Find a tool with what it needs, and nothing else of its lock."""
    return (await Get(Tool, ToolRequest(package, stack))).installable


@rule
async def find_tool(request: ToolRequest) -> Tool:
    package, option = request.package, f"[gusset-{request.package}].stack"
    if not request.stack:
        return Tool(Installable(own_locks.environment("gusset", [package]), EMPTY_DIGEST))
    stack = await stack_at((await known_stacks()).named(request.stack, option))
    locked = await locked_stack(stack, host_platform())
    if package not in locked.slicer.packages:
        raise GussetError(
            f"{option} names {stack.address}, whose lock has no {package}.\n"
            f'Add "{package}" to its `test_requirements`, then run {stack.lock_command}'
        )
    return Tool(await installable_of(locked, locked.slicer.of([package])))
