"""The entry point that `backend_packages = ["gusset.backend"]` loads."""

from __future__ import annotations

from gusset.backend import (
    builds,
    generators,
    hardware,
    import_lists,
    locks,
    programs,
    references,
    run,
    stacks,
)
from gusset.backend.goals import export, generate_lockfiles, package, test
from gusset.backend.targets import tests
from gusset.backend.targets.images import AcceleratorImage, DebianBaseTarget
from gusset.backend.targets.sources import GitSourceTarget, LocalSourceTarget
from gusset.backend.targets.stacks import AcceleratorStack


def target_types() -> list[type]:
    return [
        AcceleratorStack,
        *tests.TARGET_TYPES,
        AcceleratorImage,
        DebianBaseTarget,
        GitSourceTarget,
        LocalSourceTarget,
    ]


def rules() -> list[object]:
    shared = (builds, generators, hardware, stacks, import_lists, locks, programs, references, run)
    goals = (export, generate_lockfiles, package, test)
    return [rule for module in (*shared, *goals) for rule in module.rules()]
