"""Whether this machine can run a test, and running one when its devices are free."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pants.engine.process import FallibleProcessResult, Process
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import Target

from gusset import codec
from gusset.backend import engine, programs
from gusset.backend.stacks import stack_of
from gusset.backend.targets.fields import StackField
from gusset.backend.targets.tests import DevicesField, MinCapabilityField, MinMemoryField
from gusset.devices.inventory import Inventory, Need, driver_problem
from gusset.testing.spec import DEVICES_BUSY


@rule
async def probe_devices() -> Inventory:
    """Once in each run that has a test which needs devices."""
    result = await programs.succeed(await programs.process("probe", {}, "Probe GPUs and TPUs"))
    return codec.loads(Inventory, result.stdout)


@dataclass(frozen=True)
class Placement:
    need: Need
    hardware: str = ""
    shortfall: str = ""  # Why the test is not run.
    problem: str = ""  # Why it fails without being run.


async def on_this_machine(test: Target, need: Need, built_by: str) -> Placement:
    if need.kind == "cpu":
        return Placement(need)
    need = replace(
        need,
        min_memory_gb=test[MinMemoryField].value,
        min_compute_capability=test[MinCapabilityField].value or "",
    )
    inventory = await engine.inventory()
    if shortfall := need.shortfall(inventory):
        return Placement(need, shortfall=shortfall)
    device = need.candidates(inventory)[0]
    problem = driver_problem(need.accelerator, device.driver)
    return Placement(need, device.hardware, problem=problem and f"{built_by}: {problem}")


async def placement_of(test: Target) -> Placement:
    stack = await stack_of(test[StackField])
    need = Need(stack.accelerator, test[DevicesField].value)
    return await on_this_machine(test, need, stack.address)


async def in_its_turn(process: Process) -> FallibleProcessResult:
    """A process that must wait for devices gives up its slot once, so CPU tests get ahead."""
    result = await engine.execute(process)
    if result.exit_code != DEVICES_BUSY:
        return result
    # Pants would remember the result of an equal process. This field is not in the cache key.
    again = copy.copy(process)
    delay = process.remote_cache_speculation_delay_millis + 1
    object.__setattr__(again, "remote_cache_speculation_delay_millis", delay)
    return await engine.execute(again)


def rules() -> Iterable[Rule]:
    return collect_rules()
