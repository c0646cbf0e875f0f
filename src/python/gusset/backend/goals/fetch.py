"""The goal behind `./gusset cache fetch`."""

from __future__ import annotations

from collections.abc import Iterable

from pants.engine.console import Console
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.rules import Rule, collect_rules, goal_rule
from pants.engine.target import AllTargets
from pants.option.option_types import StrListOption

from gusset.backend import engine, programs
from gusset.backend.builds import git_tree
from gusset.backend.locks import read_lock
from gusset.backend.options import GussetOptions
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.errors import GussetError, choices
from gusset.platforms import host_platform
from gusset.processes.pytest_requests import FetchRequest


class FetchOptions(GoalSubsystem):
    name = "gusset-fetch"
    help = "Download and build all of some stacks, for `./gusset cache fetch`."

    stacks = StrListOption(help="The names or addresses of the stacks.")


class Fetch(Goal):
    subsystem_cls = FetchOptions
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


@goal_rule
async def fetch(
    console: Console, targets: AllTargets, options: FetchOptions, gusset: GussetOptions
) -> Fetch:
    addresses = [target.address for target in targets if isinstance(target, AcceleratorStack)]
    names = {address.target_name: address for address in addresses}
    known = {**names, **{f"{a.spec_path}:{a.target_name}": a for a in addresses}}
    for name in sorted(set(options.stacks) - set(known)):
        raise GussetError(f"There is no stack {name!r}. {choices(name, names)}")
    for name in options.stacks:
        stack = await engine.stack(known[name])
        locked = await engine.locked(stack, host_platform())
        pins = tuple(locked.slicer.packages.values())
        installable = await engine.installable(stack, locked.platform, locked.interpreter, pins)
        lock, _ = await read_lock(stack)
        trees = []
        for source in stack.all_git_sources:
            trees.append(await git_tree(lock, source, gusset))
        archives = tuple(pin for pin in pins if pin.needs_build and not pin.source)
        request = FetchRequest(installable.environment, archives, tuple(trees))
        await programs.succeed(
            await programs.process(
                "fetch_stack", request, f"Fetch {stack.address}", wheels=installable.wheels
            )
        )
        console.print_stdout(f"{stack.address}: Python and {len(pins)} packages are in the store.")
    return Fetch(0)


def rules() -> Iterable[Rule]:
    return collect_rules()
