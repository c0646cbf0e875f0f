"""What a test of any kind needs, with no look at this machine."""

from __future__ import annotations

from dataclasses import replace

from pants.engine.target import Tags, Target

from gusset.backend.stacks import stack_of
from gusset.backend.targets import tests as fields
from gusset.backend.targets.fields import StackField, TestImageField
from gusset.backend.targets.workloads import WorkloadRow
from gusset.backend.workload_rows import shape_of, stack_of_row
from gusset.devices.inventory import Need
from gusset.reports.lanes import Candidate


async def candidate_of(test: Target) -> Candidate:
    image = test.get(TestImageField).value or ""
    if isinstance(test, WorkloadRow):
        shape, stack = await shape_of(test), await stack_of_row(test)
        need, nodes = shape.need, shape.nodes
    else:
        stack = await stack_of(test[StackField])
        need, nodes = Need(stack.accelerator, test[fields.DevicesField].value), 0
    return Candidate(
        test.address.spec,
        stack.name if stack else image,
        replace(
            need,
            min_memory_gb=test[fields.MinMemoryField].value,
            min_compute_capability=test[fields.MinCapabilityField].value or "",
        ),
        nodes,
        batch=test.get(fields.BatchTagField).value or "",
        nightly="nightly" in (test[Tags].value or ()),
        has_image=bool(image),
    )
