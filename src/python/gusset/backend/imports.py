"""From what some code imports to the packages of a stack."""

from __future__ import annotations

from collections.abc import Sequence

from pants.backend.python.target_types import PythonRequirementsField, PythonSourceField
from pants.build_graph.address import Address
from pants.engine.target import Target

from gusset.backend import engine
from gusset.errors import GussetError
from gusset.stacks.requirements import name_of
from gusset.stacks.spec import Stack
from gusset.store.pins import canonical_name

_ESCAPE = "If the import never runs on this stack, mark its line with `# pants: no-infer-dep`."


async def imported_packages(
    user: Address,
    closure: Sequence[Target],
    stack: Stack,
    available: frozenset[str],
    *,
    strict: bool = False,
) -> set[str]:
    """The available packages that the closure needs. It is an error if it needs another.

    With `strict`, so is an import of something unknown. That is for what is shipped: a test finds
    out by itself.
    """
    required = {
        (target.address, _as_in(stack, requirement.project_name))
        for target in closure
        if target.has_field(PythonRequirementsField)
        for requirement in target[PythonRequirementsField].value
    }
    needed = {name for _, name in required} & available
    missing = {address: name for address, name in required if name not in available}
    unexplained = set(missing)
    sources = (each[PythonSourceField] for each in closure if each.has_field(PythonSourceField))
    for each in await engine.imports(sources):
        cause = f"{each.origin} imports {each.module}"
        for owner in missing.keys() & each.owners:
            if not each.optional:
                raise _lacks(user, cause, stack, missing[owner])
            unexplained.discard(owner)
        if not each.unowned:
            continue
        if (namesake := _as_in(stack, each.module.partition(".")[0])) in available:
            needed.add(namesake)
        elif strict and not each.optional:
            raise GussetError(
                f"{user}: {cause}, which is neither in the stack {stack.address} nor owned by a "
                "target.\nIf it is a package, add its name to the requirements.txt of your "
                "python_requirements and to the stack's `requirements`. If it is your own code, "
                f"give it a python_sources() target.\n{_ESCAPE}"
            )
    for owner in sorted(unexplained):
        raise _lacks(user, f"it depends on {owner}", stack, missing[owner])
    return needed


def _as_in(stack: Stack, name: str) -> str:
    substitute = dict(stack.substitutes).get(canonical_name(name))
    return name_of(substitute) if substitute else canonical_name(name)


def _lacks(user: Address, cause: str, stack: Stack, package: str) -> GussetError:
    return GussetError(
        f"{user}: {cause}, but the stack {stack.address} does not provide {package}.\n"
        f'Add "{package}" to the stack\'s `requirements`, then run {stack.lock_command}\n{_ESCAPE}'
    )
