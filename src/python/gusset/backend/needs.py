"""What `test_needs` targets and a test's own fields say that it needs."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from pants.engine.rules import rule
from pants.engine.target import AllTargets, Target
from pants.util.frozendict import FrozenDict

from gusset.backend.targets import tests as fields
from gusset.backend.versions import Get


@dataclass(frozen=True)
class Needs:
    inputs: tuple[str, ...] = ()
    system_packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class WrittenNeeds:
    by_test: FrozenDict[str, tuple[Target, ...]]  # By its directory and `entry_for`.

    def targets_for(self, test: Target) -> tuple[Target, ...]:
        return self.by_test.get(posixpath.join(test.address.spec_path, entry_for(test)), ())


def entry_for(test: Target) -> str:
    """Name a test as `tests` does in a `test_needs` beside its BUILD file."""
    if test.has_field(fields.TestSourceField):
        path = test[fields.TestSourceField].file_path
        return posixpath.relpath(path, test.address.spec_path or ".")
    return f":{test.address.target_name}"


@rule
def find_written_needs(targets: AllTargets) -> WrittenNeeds:
    by_test: dict[str, tuple[Target, ...]] = {}
    for target in targets:
        for entry in (
            target[fields.NeedingTestsField].value if type(target) is fields.TestNeeds else ()
        ):
            key = posixpath.normpath(posixpath.join(target.address.spec_path, entry))
            by_test[key] = (*by_test.get(key, ()), target)
    return WrittenNeeds(FrozenDict(by_test))


async def needs_of(tests: Iterable[Target]) -> Needs:
    written, inputs, packages = await Get(WrittenNeeds), set[str](), set[str]()
    for test in tests:
        for target in (test, *written.targets_for(test)):
            inputs.update(target.get(fields.InputsField).value)
            packages.update(target[fields.TestSystemPackagesField].value or ())
    return Needs(tuple(sorted(inputs)), tuple(sorted(packages)))
