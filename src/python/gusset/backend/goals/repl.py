"""`./pants repl`."""

from __future__ import annotations

from collections.abc import Sequence

from pants.backend.python.target_types import PythonSourceField
from pants.build_graph.address import Address
from pants.core.goals.repl import ReplImplementation, ReplRequest, ReplSubsystem
from pants.engine.rules import rule
from pants.engine.target import Target
from pants.engine.unions import UnionRule

from gusset.backend import engine
from gusset.backend.options import GussetOptions
from gusset.backend.stacks.choice import (
    DEFAULT_OPTION,
    declared_stack,
    default_stack,
    runs_with_pex,
)
from gusset.backend.stacks.locks import host_lock
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.tools.programs import ProgramRequest, command_for, with_pex
from gusset.errors import GussetError


class PythonOnAStack(ReplImplementation):
    name = "python"


class IPythonOnAStack(ReplImplementation):
    name = "ipython"


async def _stack_for(targets: Sequence[Target], options: GussetOptions) -> Address:
    """Choose the one stack that the targets are, or else name, or else the default."""
    stacks = {target.address for target in targets if isinstance(target, AcceleratorStack)}
    for target in targets if len(stacks) != 1 else ():
        if stack := await declared_stack(target):
            stacks.add(stack)
    if len(stacks) == 1:
        return stacks.pop()
    if stacks and not options.default_stack:
        raise GussetError(
            f"These targets are on several stacks: {', '.join(sorted(map(str, stacks)))}.\n"
            f"Add the address of one to the command line, or set {DEFAULT_OPTION}."
        )
    return await default_stack(options, "This repl")


async def _repl(
    targets: Sequence[Target], stack: Address, arguments: tuple[str, ...], options: ReplSubsystem
) -> ReplRequest:
    has_code = any(target.has_field(PythonSourceField) for target in targets)
    code = tuple(target.address for target in targets) if has_code else ()
    command = await command_for(
        ProgramRequest("the repl", stack, code, arguments, restartable=options.restartable)
    )
    return ReplRequest(digest=command.digest, args=command.arguments)


@rule
async def python(
    repl: PythonOnAStack, gusset: GussetOptions, options: ReplSubsystem
) -> ReplRequest:
    if await runs_with_pex(repl.targets, gusset):
        return await with_pex(await engine.repl_with_pex(repl.targets))
    return await _repl(repl.targets, await _stack_for(repl.targets, gusset), (), options)


@rule
async def ipython(
    repl: IPythonOnAStack, gusset: GussetOptions, options: ReplSubsystem
) -> ReplRequest:
    if await runs_with_pex(repl.targets, gusset):
        return await with_pex(await engine.ipython_with_pex(repl.targets))
    address = await _stack_for(repl.targets, gusset)
    locked = await host_lock(address)
    if "ipython" not in locked.slicer.packages:
        raise GussetError(
            f"--repl-shell=ipython needs IPython, which {locked.stack.address} lacks.\n"
            f'Add "ipython" to its `test_requirements`, then run {locked.stack.lock_command}'
        )
    return await _repl(repl.targets, address, ("-m", "IPython"), options)


EXTRA_RULES = [UnionRule(ReplImplementation, shell) for shell in (PythonOnAStack, IPythonOnAStack)]
