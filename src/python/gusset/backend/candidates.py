"""What a test of any kind needs, with no look at this machine."""

from __future__ import annotations

from pants.engine.target import Tags, Target

from gusset.backend.stacks import stack_of
from gusset.backend.targets import tests as fields
from gusset.backend.targets.fields import StackField
from gusset.devices.inventory import Need
from gusset.reports.lanes import Candidate


async def candidate_of(test: Target) -> Candidate:
    stack = await stack_of(test[StackField])
    need = Need(
        stack.accelerator,
        test[fields.DevicesField].value,
        test[fields.MinMemoryField].value,
        test[fields.MinCapabilityField].value or "",
    )
    return Candidate(
        test.address.spec,
        stack.name,
        need,
        batch=test.get(fields.BatchTagField).value or "",
        nightly="nightly" in (test[Tags].value or ()),
        has_image=any(f.alias == "image" and f.value for f in test.field_values.values()),
    )
