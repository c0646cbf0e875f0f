"""The goal behind `./gusset cache fetch`."""

from pants.engine.console import Console
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.rules import goal_rule
from pants.engine.target import AllTargets
from pants.option.option_types import StrListOption

from gusset.backend import processes
from gusset.backend.execution.needs import needs_of
from gusset.backend.inputs.build_setups import setups_of
from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.project_builds import built
from gusset.backend.inputs.projects import all_projects
from gusset.backend.options import GussetOptions
from gusset.backend.stacks.builds import git_tree, installable_of
from gusset.backend.stacks.downloads import downloads_of
from gusset.backend.stacks.locks import LockedStack, host_lock, read_lock
from gusset.backend.stacks.sandboxes import sandbox_of
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.tests import SkipTestsField
from gusset.backend.tests.records import stack_name
from gusset.errors import GussetError, choices
from gusset.model.environments import FetchRequest
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.downloads import Download
from gusset.model.stacks.stack import Stack
from gusset.model.toolchains import RUST


class FetchOptions(GoalSubsystem):
    name = "gusset-fetch"
    help = "Download and build all of some stacks, for `./gusset cache fetch`."

    stacks = StrListOption(help="The names or addresses of the stacks.")


class Fetch(Goal):
    subsystem_cls = FetchOptions
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


async def _needs_of_tests(
    locked: LockedStack, targets: AllTargets
) -> tuple[tuple[Sandbox, ...], tuple[Download, ...]]:
    sandboxes, downloads = [], list[Download]()
    for target in targets:
        if target.has_field(SkipTestsField) and await stack_name(target) == locked.stack.name:
            packages = (await needs_of([target], locked)).system_packages
            sandboxes.append(await sandbox_of(target, packages))
            downloads += await downloads_of(await closure_of([target.address]))
    return tuple(dict.fromkeys(filter(None, sandboxes))), tuple(dict.fromkeys(downloads))


async def _fetch_for_projects(stack: Stack) -> None:
    projects = (await all_projects()).built
    for project, setup in zip(projects, await setups_of((p.spec for p in projects), stack)):
        sandboxes = (setup.sandbox,) if setup.sandbox else ()
        tools = tuple(tool for tool in setup.toolchain.tools if tool.packages)
        await processes.run(
            FetchRequest(setup.environment, (), (), sandboxes, tools=tools),
            f"Fetch the build backend of {project.spec.address}",
            wheels=setup.wheels,
        )
        if any(tool.name == RUST for tool in tools):  # Only its build fetches its crates.
            await built([project], stack)


@goal_rule
async def fetch(
    console: Console, targets: AllTargets, options: FetchOptions, gusset: GussetOptions
) -> Fetch:
    addresses = [target.address for target in targets if isinstance(target, AcceleratorStack)]
    names = {address.target_name: address for address in addresses}
    known = {**names, **{f"{a.spec_path}:{a.target_name}": a for a in addresses}}
    if unknown := set(options.stacks) - set(known):
        name = min(unknown)
        raise GussetError(f"There is no stack {name!r}. {choices(name, names)}")
    for name in options.stacks:
        locked = await host_lock(known[name])
        stack, pins = locked.stack, tuple(locked.slicer.packages.values())
        installable = await installable_of(locked, pins)
        lock, _ = await read_lock(stack)
        trees = []
        for source in stack.all_git_sources:
            trees.append(await git_tree(lock, source, gusset))
        archives = tuple(pin for pin in pins if pin.needs_build and not pin.source)
        needs = await _needs_of_tests(locked, targets)
        request = FetchRequest(installable.environment, archives, tuple(trees), *needs)
        await processes.run(request, f"Fetch {stack.address}", wheels=installable.wheels)
        console.print_stdout(f"{stack.address}: Python and {len(pins)} packages are in the store.")
        await _fetch_for_projects(stack)
    return Fetch(0)
