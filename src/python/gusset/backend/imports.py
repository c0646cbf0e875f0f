"""From the requirements that Pants inferred to the packages of a stack."""

from __future__ import annotations

from collections.abc import Sequence

from pants.backend.python.dependency_inference.parse_python_dependencies import (
    ParsePythonDependenciesRequest,
)
from pants.backend.python.target_types import PythonRequirementsField, PythonSourceField
from pants.backend.python.util_rules.interpreter_constraints import InterpreterConstraints
from pants.build_graph.address import Address
from pants.engine.target import Target

from gusset.backend import engine
from gusset.errors import GussetError
from gusset.stacks.requirements import name_of
from gusset.stacks.spec import Stack
from gusset.store.pins import canonical_name


async def imported_packages(
    user: Address, closure: Sequence[Target], stack: Stack, available: frozenset[str]
) -> set[str]:
    """The available packages that the closure needs. It is an error if it needs another."""
    required = {
        (target.address, _as_in(stack, canonical_name(requirement.project_name)))
        for target in closure
        if target.has_field(PythonRequirementsField)
        for requirement in target[PythonRequirementsField].value
    }
    missing = {address: name for address, name in required if name not in available}
    if missing:
        await _refuse_unless_optional(user, closure, stack, missing)
    return {name for _, name in required} & available


def _as_in(stack: Stack, package: str) -> str:
    return name_of(dict(stack.substitutes).get(package, package))


async def _refuse_unless_optional(
    user: Address, closure: Sequence[Target], stack: Stack, missing: dict[Address, str]
) -> None:
    """Pants also infers imports that are guarded by `except ImportError`. Those may be absent."""
    optional = set()
    for target in closure:
        if not target.has_field(PythonSourceField):
            continue
        source = target[PythonSourceField]
        parsed = await engine.parsed_imports(
            ParsePythonDependenciesRequest(source, InterpreterConstraints())
        )
        for module, info in parsed.imports.items():
            for owner in await engine.module_owners(module):
                if owner in missing and not info.weak:
                    cause = f"{source.file_path}:{info.lineno} imports {module}"
                    raise _lacks(user, cause, stack, missing[owner])
                optional.add(owner)
    for owner in sorted(set(missing) - optional):
        raise _lacks(user, f"it depends on {owner}", stack, missing[owner])


def _lacks(user: Address, cause: str, stack: Stack, package: str) -> GussetError:
    return GussetError(
        f"{user}: {cause}, but the stack {stack.address} does not provide {package}.\n"
        f'Add "{package}" to the stack\'s `requirements`, then run {stack.lock_command}\n'
        "If the import never runs on this stack, mark its line with `# pants: no-infer-dep`."
    )
