"""The user's environment and devices, for the processes that need them."""

from pathlib import Path

from gusset.devices.host import Host
from gusset.model.hardware import Inventory, ProbeRequest
from gusset.store.context import Context


def host_of(context: Context) -> Host:
    machine = context.machine
    return Host(machine.user_environ, Path(machine.handoff), context.progress.say)


def probe(context: Context, request: ProbeRequest) -> Inventory:
    return host_of(context).inventory()
