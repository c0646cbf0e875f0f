"""Probing the machine, once in each run that has a test which needs devices."""

from __future__ import annotations

from collections.abc import Iterable

from pants.engine.rules import Rule, collect_rules, rule

from gusset import codec
from gusset.backend import programs
from gusset.devices.inventory import Inventory


@rule
async def probe_devices() -> Inventory:
    result = await programs.succeed(await programs.process("probe", {}, "Probe GPUs and TPUs"))
    return codec.loads(Inventory, result.stdout)


def rules() -> Iterable[Rule]:
    return collect_rules()
