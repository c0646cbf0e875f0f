"""The packages of `run`, `repl` and `check`: those that a test on the same stack would get."""

from collections.abc import Sequence

from gusset.backend.inputs.environments import whole_stack
from gusset.backend.inputs.project_builds import BuiltProject, with_metadata
from gusset.backend.stacks.builds import Installable, installable_of
from gusset.backend.stacks.locks import LockedStack
from gusset.errors import GussetError


async def environment_for(
    locked: LockedStack, projects: Sequence[BuiltProject] = ()
) -> Installable:
    whole = await whole_stack(locked)
    if whole.error:
        raise GussetError(whole.error)
    return await with_metadata(
        await installable_of(locked, locked.slicer.packages.values()), projects
    )
