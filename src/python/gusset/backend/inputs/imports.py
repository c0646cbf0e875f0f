"""Holding what some code imports against the packages of a stack."""

from __future__ import annotations

from collections.abc import Sequence

from pants.build_graph.address import Address
from pants.engine.target import Target

from gusset.backend import engine
from gusset.backend.inputs.closures import closure_of
from gusset.backend.inputs.inference import Import, code_of, uses_of
from gusset.backend.inputs.shadows import namesakes_of
from gusset.backend.targets.projects import PythonProject
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.model.stacks.contents import Contents
from gusset.model.stacks.pins import canonical_name, name_of
from gusset.model.stacks.stack import Stack

ESCAPE = "If the import never runs on this stack, mark its line with `# pants: no-infer-dep`."


def package_for(module: str, stack: Stack) -> str:
    """Name the package that a module most likely comes from."""
    name = canonical_name(module.partition(".")[0])
    substitute = dict(stack.substitutes).get(name)
    return name_of(substitute) if substitute else name


async def imported_packages(
    closure: Sequence[Target], stack: Stack, contents: Contents
) -> set[str]:
    """Name the packages that some code imports, whether or not the stack has them."""
    imports = (found for uses in (await uses_of(closure)).values() for found in uses.imports)
    modules = {found.module for found in imports if found.is_third_party}
    return {name for m in modules for name in contents.providing(m) or [package_for(m, stack)]}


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
