"""The goal behind `./gusset why`."""

from dataclasses import replace

from pants.engine.console import Console
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.rules import goal_rule
from pants.option.option_types import StrListOption, StrOption

from gusset.backend import processes
from gusset.backend.stacks.choice import known_stacks
from gusset.backend.stacks.declarations import stack_at
from gusset.backend.stacks.locks import LockedStack, locked_stack
from gusset.errors import GussetError
from gusset.model import codec
from gusset.model.platforms import PLATFORMS, host_platform
from gusset.model.queries import Reasons, SizesRequest, WhyInputs
from gusset.model.stacks.chains import chains_to
from gusset.model.stacks.pins import name_of
from gusset.model.stacks.stack import Stack


class WhyQueryOptions(GoalSubsystem):
    name = "gusset-why"
    help = "Print what brings a package into each stack as JSON, for `./gusset why`."

    package = StrOption(default="", help="The package's name.")
    stacks = StrListOption(help="The names or addresses of the stacks. By default, all.")


class WhyQuery(Goal):
    subsystem_cls = WhyQueryOptions
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


async def _locks(stack: Stack) -> list[LockedStack]:
    """Read a stack's lock for each of its platforms, this machine's first."""
    locks = []
    for name in sorted(stack.platforms, key=lambda name: name != host_platform().name):
        locks.append(await locked_stack(stack, PLATFORMS[name]))
    return locks


def _kept_out_by(stack: Stack, name: str) -> str:
    if substitute := dict(stack.substitutes).get(name):
        return f"`substitutes` puts {name_of(substitute)} in its place"
    return "it is in `excludes`" if name in stack.excludes else ""


@goal_rule
async def print_reasons(console: Console, options: WhyQueryOptions) -> WhyQuery:
    name, known = name_of(options.package), await known_stacks()
    addresses = [known.named(text, "--stack") for text in options.stacks] or known.addresses
    having, lacking, unreadable, names = [], [], [], set[str]()
    for address in sorted(set(addresses)):
        try:
            locks = await _locks(await stack_at(address))
        except GussetError as error:
            unreadable.append(str(error))
            continue
        names.update(*(lock.slicer.packages for lock in locks))
        if locked := next((lock for lock in locks if name in lock.slicer.packages), None):
            having.append(locked)
        else:
            lacking.append((locks[0].stack.address, _kept_out_by(locks[0].stack, name)))

    pins = [replace(lock.slicer.packages[name], via=()) for lock in having]
    files = tuple(dict.fromkeys(pins))
    sizes = await processes.run(SizesRequest(files), f"Measure {name}") if files else ()
    reasons = tuple(
        Reasons(
            locked.stack.address,
            locked.platform.name,
            pin,
            sizes[files.index(pin)],
            chains_to(name, locked.slicer.packages),
        )
        for locked, pin in zip(having, pins)
    )
    inputs = WhyInputs(reasons, tuple(lacking), tuple(unreadable), tuple(sorted(names)))
    console.print_stdout(codec.dumps(inputs))
    return WhyQuery(0)
