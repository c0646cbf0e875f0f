"""The packages of `run`, `repl` and `check`: those that a test on the same stack would get."""

from collections.abc import Sequence

from pants.engine.target import Target

from gusset.backend.builds import Installable, installable_of
from gusset.backend.environments import packages_for, whole_stack
from gusset.backend.locks import LockedStack
from gusset.backend.project_builds import BuiltProject, with_metadata
from gusset.errors import GussetError


async def environment_for(
    closure: Sequence[Target], locked: LockedStack, projects: Sequence[BuiltProject] = ()
) -> Installable:
    whole = await whole_stack(locked)
    if whole.error:
        raise GussetError(whole.error)
    packages = await packages_for(closure, locked, whole, sliced=False)
    return await with_metadata(await installable_of(locked, packages.pins), projects)
