"""What a test needs of a machine, and whether this one has it."""

from dataclasses import replace

from pants.engine.rules import rule
from pants.engine.target import Target

from gusset.backend import processes
from gusset.backend.images.runnable import is_a_vendors
from gusset.backend.options import GussetOptions
from gusset.backend.stacks.declarations import stack_of
from gusset.backend.targets.fields import StackField, TestImageField
from gusset.backend.targets.tests import (
    DevicesField,
    MinCapabilityField,
    MinMemoryField,
    TestSourceField,
)
from gusset.backend.targets.workloads import HostMemoryField, WorkloadRow, WorkloadStackField
from gusset.backend.versions import Get
from gusset.backend.workloads.rows import chosen_cluster, shape_of
from gusset.devices import placement
from gusset.devices.placement import Placement
from gusset.model.hardware import Inventory, Need, ProbeRequest
from gusset.vendors.cpu import CPU
from gusset.vendors.registry import vendor_of


async def probed_devices() -> Inventory:
    return await Get(Inventory)


@rule
async def probe_devices() -> Inventory:
    """List this machine's devices, once in each run that has a test which needs them."""
    return await processes.run(ProbeRequest(), "Probe GPUs and TPUs")


async def need_of(test: Target) -> Need:
    if isinstance(test, WorkloadRow):
        need = (await shape_of(test)).need
    else:
        need = Need((await stack_of(test[StackField])).accelerator, test[DevicesField].value)
    return replace(
        need,
        min_memory_gb=test[MinMemoryField].value,
        min_compute_capability=test[MinCapabilityField].value or "",
    )


async def inventory_for(need: Need) -> Inventory:
    return Inventory() if vendor_of(need) is CPU else await probed_devices()


async def placement_of(test: Target, options: GussetOptions) -> Placement:
    need = await need_of(test)
    # A workload that has a stack too runs in that, unless an image is asked for.
    prefers_stack = test.get(WorkloadStackField).value and not options.test_image
    if need.devices and test.get(TestImageField).value and not prefers_stack:
        need = replace(need, image_checks_driver=await is_a_vendors(test, options))
    if not isinstance(test, WorkloadRow):
        stack = await stack_of(test[StackField])
        here = placement.on_this_machine(need, await inventory_for(need), stack.address)
        elsewhere = await chosen_cluster(options, for_tests=True)
        is_own = test.has_field(TestSourceField)
        return placement.here_or_on(elsewhere, here) if elsewhere and is_own else here
    if cluster := await chosen_cluster(options):
        return placement.on_a_cluster(need, cluster.address, cluster.kind)
    if options.dry_run:
        return Placement(need)
    nodes, memory = (await shape_of(test)).nodes, test[HostMemoryField].value
    inventory = await inventory_for(need)
    return placement.nodes_on_this_machine(need, nodes, memory, inventory, test.address.spec)
