"""What `test_needs` targets and a test's own fields say that it needs."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain

from pants.engine.rules import rule
from pants.engine.target import AllTargets, Target
from pants.util.frozendict import FrozenDict

from gusset.backend.stacks.locks import LockedStack
from gusset.backend.targets import tests as fields
from gusset.backend.targets.needs import NeedingTestsField, TestNeeds
from gusset.backend.versions import Get
from gusset.model.toolchains import COMPILER, compiles_at_run_time


@dataclass(frozen=True)
class Needs:
    inputs: tuple[str, ...] = ()
    system_packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class WrittenNeeds:
    # By the entries of `tests`, from the build root.
    by_name: FrozenDict[str, tuple[Target, ...]]
    by_glob: FrozenDict[str, tuple[Target, ...]]

    def targets_for(self, test: Target) -> tuple[Target, ...]:
        name = posixpath.join(test.address.spec_path, entry_for(test))
        matching = (found for entry, found in self.by_glob.items() if fnmatchcase(name, entry))
        return (*self.by_name.get(name, ()), *chain.from_iterable(matching))


def entry_for(test: Target) -> str:
    """Name a test as `tests` does in a `test_needs` beside its BUILD file."""
    if test.has_field(fields.TestSourceField):
        path = test[fields.TestSourceField].file_path
        return posixpath.relpath(path, test.address.spec_path or ".")
    return f":{test.address.target_name}"


@rule
def find_written_needs(targets: AllTargets) -> WrittenNeeds:
    by_name: dict[str, tuple[Target, ...]] = {}
    for target in (target for target in targets if isinstance(target, TestNeeds)):
        for entry in target[NeedingTestsField].value:
            name = posixpath.normpath(posixpath.join(target.address.spec_path, entry))
            by_name[name] = (*by_name.get(name, ()), target)
    by_glob = {name: found for name, found in by_name.items() if "*" in name}
    return WrittenNeeds(FrozenDict(by_name), FrozenDict(by_glob))


async def needs_of(tests: Iterable[Target], locked: LockedStack | None = None) -> Needs:
    written, inputs, packages = await Get(WrittenNeeds), set[str](), set[str]()
    if locked and compiles_at_run_time(locked.slicer.packages):
        packages.add(COMPILER)
    for test in tests:
        for target in (test, *written.targets_for(test)):
            inputs.update(target.get(fields.InputsField).value)
            packages.update(target[fields.TestSystemPackagesField].value or ())
    return Needs(tuple(sorted(inputs)), tuple(sorted(packages)))
