"""Holding what some code imports against the packages of a stack."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from pants.backend.python.target_types import PythonRequirementsField
from pants.build_graph.address import Address
from pants.engine.target import Target

from gusset.backend import engine, versions
from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.inference import Import, code_of, uses_of
from gusset.backend.inputs.shadows import namesakes_of
from gusset.backend.targets.projects import PythonProject
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.errors import GussetError
from gusset.model.stacks.contents import Contents
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.model.stacks.stack import Stack

ESCAPE = "If the import never runs on this stack, mark its line with `# pants: no-infer-dep`."


def _listed(closure: Iterable[Target], stack: Stack) -> set[tuple[Address, str]]:
    """Find the `python_requirement` targets among these, each with its package's name."""
    return {
        (target.address, _as_in(stack, versions.package_of(requirement)))
        for target in closure
        if target.has_field(PythonRequirementsField)
        for requirement in target[PythonRequirementsField].value
    }


def _as_in(stack: Stack, name: str) -> str:
    substitute = dict(stack.substitutes).get(canonical_name(name))
    return name_of(substitute) if substitute else canonical_name(name)


def package_for(module: str, stack: Stack) -> str:
    """Name the package that a module most likely comes from."""
    return _as_in(stack, module.partition(".")[0])


async def imported_packages(
    closure: Sequence[Target], stack: Stack, contents: Contents
) -> set[str]:
    """Name the packages that some code imports, whether or not the stack has them."""
    listed = {name for _, name in _listed(closure, stack)}
    needed = set(listed)
    modules = {
        each.module
        for uses in (await uses_of(closure)).values()
        for each in uses.imports
        if each.unowned
    }
    for module in modules:
        providers = contents.providing(module) or [package_for(module, stack)]
        needed.update(listed.intersection(providers) or providers)
    return needed


async def check_declared(
    user: Address, closure: Sequence[Target], stack: Stack, available: Collection[str]
) -> None:
    """Raise if `dependencies` names a package that the stack lacks."""
    if missing := {at: name for at, name in _listed(closure, stack) if name not in available}:
        for uses in (await uses_of(closure)).values():
            for owner in (owner for each in uses.imports for owner in each.owners):
                missing.pop(owner, None)
    for owner in sorted(missing):
        raise GussetError(f"{user}: {lacks(f'it depends on {owner}', stack, missing[owner])}")


async def certain_imports(user: Address, closure: Sequence[Target]) -> list[Import]:
    """List a target's imports, less those of modules that only a string, stack or project names."""
    uses = {target.address: each for target, each in (await uses_of(closure)).items()}
    guessed = {at for each in uses.values() for at in each.named}
    for target in await closure_of([user]):
        if isinstance(target, AcceleratorStack):
            guessed.update(await namesakes_of(target.address, with_test_runner=True))
        elif isinstance(target, PythonProject):  # pip installs its optional modules too.
            guessed.update(await code_of(target))
    reached = pending = {user}
    while pending:
        found: set[Address] = set()
        for target in await engine.targets(pending):
            explicit, own = await engine.explicit_dependencies(target), uses.get(target.address)
            imported = {owner for each in own.imports for owner in each.owners} if own else ()
            found.update(
                at
                for at in await engine.dependencies(target)
                if at not in guessed
                or at in imported
                or explicit.any_are_covered_by_includes((at,))
            )
        pending = found - reached
        reached = reached | pending
    return [each for at in sorted(reached & uses.keys()) for each in uses[at].imports]


async def check_imports(
    user: Address,
    closure: Sequence[Target],
    stack: Stack,
    available: Collection[str],
    contents: Contents | None = None,
) -> None:
    """Raise if code that is not about to run imports a listed package that the stack lacks."""
    await check_declared(user, closure, stack, available)
    missing = {at: name for at, name in _listed(closure, stack) if name not in available}
    for each in await certain_imports(user, closure) if missing else ():
        owners = missing.keys() & each.owners
        if owners and not (each.optional or (contents and contents.providing(each.module))):
            problem = lacks(f"{each.origin} imports {each.module}", stack, missing[min(owners)])
            raise GussetError(f"{user}: {problem}\n{ESCAPE}")


def lacks(cause: str, stack: Stack, package: str) -> str:
    return (
        f"{cause}, but the stack {stack.address} does not provide {package}.\n"
        f"Add its package to the stack's `requirements`, then run {stack.lock_command}"
    )
