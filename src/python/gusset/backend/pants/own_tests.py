"""Keeps three of Pants's rules for Python files away from Gusset's tests.

- A test is no second owner of a module, or Pants would infer nothing for those who import it.
- Its stack decides its Python, whatever `interpreter_constraints` its dependencies have.
- Pants's mypy would lack its stack.
"""

from pants.backend.python.dependency_inference.module_mapper import AllPythonTargets
from pants.backend.python.target_types import PythonSourceField
from pants.backend.python.target_types_rules import DependencyValidationFieldSet
from pants.backend.python.typecheck.mypy.subsystem import MyPyFieldSet
from pants.engine.target import FieldSet, Target

from gusset.backend.targets.fields import is_gussets

_create = AllPythonTargets.__init__
_FIELD_SETS = {kind: kind.opt_out for kind in (DependencyValidationFieldSet, MyPyFieldSet)}


def _create_without_second_owners(
    self: AllPythonTargets, first_party: tuple[Target, ...], third_party: tuple[Target, ...]
) -> None:
    owned = {each[PythonSourceField].file_path for each in first_party if not is_gussets(each)}
    kept = (
        t for t in first_party if not (is_gussets(t) and t[PythonSourceField].file_path in owned)
    )
    _create(self, tuple(kept), third_party)


def _opt_out(kind: type[FieldSet], target: Target) -> bool:
    original = next(method for base, method in _FIELD_SETS.items() if issubclass(kind, base))
    return is_gussets(target) or original(target)


def apply() -> None:
    AllPythonTargets.__init__ = _create_without_second_owners  # type: ignore[method-assign]
    for kind in _FIELD_SETS:
        kind.opt_out = classmethod(_opt_out)  # type: ignore[assignment,method-assign]
