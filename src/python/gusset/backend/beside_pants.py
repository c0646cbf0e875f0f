"""Whether Pants's own tests and packages use this repository's Python files too.

If so, those files stay as Pants has them: it infers their dependencies, and runs them with Pex.
"""

from dataclasses import dataclass

from pants.backend.python.subsystems.setup import PythonSetup
from pants.backend.python.target_types import (
    PythonProvidesField,
    PythonRequirementsField,
    PythonResolveField,
    PythonSourceField,
    PythonTestSourceField,
)
from pants.engine.rules import rule
from pants.engine.target import AllTargets, Target

from gusset.backend.targets.fields import is_gussets
from gusset.backend.targets.python_sources import SourceStackField


@dataclass(frozen=True)
class BesidePants:
    value: bool
    has_tests: bool  # `python_tests`.

    def infers(self, target: Target) -> bool:
        """Whether a target's dependencies are those that Pants infers."""
        return self.value and not is_gussets(target)

    def runs(self, target: Target) -> bool:
        return self.infers(target) and not target.get(SourceStackField).value


def _is_packaged(target: Target) -> bool:
    is_input = target.has_field(PythonSourceField) or target.has_field(PythonRequirementsField)
    is_program = target.has_field(PythonResolveField) and not is_input
    return is_program or target.has_field(PythonProvidesField)


@rule
def look_for_pants_targets(targets: AllTargets, python: PythonSetup) -> BesidePants:
    has_tests = any(each.has_field(PythonTestSourceField) for each in targets)
    return BesidePants(
        has_tests or python.enable_resolves or any(map(_is_packaged, targets)), has_tests
    )
