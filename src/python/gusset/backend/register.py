"""The entry point that `backend_packages = ["gusset.backend"]` loads."""

from __future__ import annotations

from gusset.backend import generators, hardware, import_lists, locks, programs, references, run
from gusset.backend.goals import export, generate_lockfiles, package, test
from gusset.backend.targets.images import AcceleratorImage, DebianBaseTarget
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.targets.tests import AcceleratorTest, AcceleratorTests


def target_types() -> list[type]:
    return [AcceleratorStack, AcceleratorTest, AcceleratorTests, AcceleratorImage, DebianBaseTarget]


def rules() -> list[object]:
    shared = (generators, hardware, import_lists, locks, programs, references, run)
    goals = (export, generate_lockfiles, package, test)
    return [rule for module in (*shared, *goals) for rule in module.rules()]
