"""What a test's code says of its `device_marker`, before anything has run."""

from __future__ import annotations

from dataclasses import dataclass

from pants.backend.python.target_types import PythonSourceField
from pants.engine.rules import rule
from pants.engine.target import AllTargets, Target

from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.inference import mentions_of
from gusset.backend.inputs.pytest_config import pytest_config_for
from gusset.backend.targets.fields import invalid
from gusset.backend.targets.tests import DeviceMarkerField, TakesMarkedField
from gusset.backend.versions import Get
from gusset.errors import choices


@dataclass(frozen=True)
class MarksInCode:
    names: frozenset[str]


async def _marks(targets: list[Target], *, conditional: bool = False) -> set[str]:
    found = await mentions_of(
        t[PythonSourceField] for t in targets if t.has_field(PythonSourceField)
    )
    return {
        name for each in found for name in (each.conditional_marks if conditional else each.marks)
    }


@rule
async def find_marks_in_code(targets: AllTargets) -> MarksInCode:
    return MarksInCode(frozenset(await _marks(list(targets))))


async def check_marker(test: Target) -> None:
    """Refuse a misspelt marker, with which no case would ever reach a device."""
    if not (marker := test.get(DeviceMarkerField).value):
        return
    known = set((await pytest_config_for(test.residence_dir)).collection.markers)
    if marker not in known and marker not in (known := known | (await Get(MarksInCode)).names):
        problem = (
            f"is {marker!r}, but no case has that marker, and pytest's `markers` lack it. "
            f"{choices(marker, filter(str.isidentifier, known))}"
        )
        raise invalid(
            DeviceMarkerField.alias, test.address.maybe_convert_to_target_generator(), problem
        )


async def may_hide_marked_cases(tests: list[Target]) -> bool:
    """Say whether some files may have marked cases that only a machine with devices collects."""
    marker = tests[0][DeviceMarkerField].value
    if marker in await _marks(tests):
        return True
    closure = await closure_of(test.address for test in tests)
    return marker in await _marks(list(closure), conditional=True)


async def is_never_marked(tests: list[Target]) -> bool:
    """Say whether tests are the marked half of files whose code nowhere names the marker."""
    if not tests[0].get(TakesMarkedField).value or not tests[0].has_field(PythonSourceField):
        return False
    closure = await closure_of(test.address for test in tests)
    return tests[0][DeviceMarkerField].value not in await _marks(list(closure))
