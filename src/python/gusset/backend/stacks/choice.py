"""Which stack some code runs on, or is checked against, outside a test."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from pants.build_graph.address import Address
from pants.engine.rules import rule
from pants.engine.target import AllTargets, Target

from gusset.backend.beside_pants import BesidePants
from gusset.backend.options import GussetOptions
from gusset.backend.references import referenced
from gusset.backend.targets.fields import StackField
from gusset.backend.targets.python_sources import SourceStackField
from gusset.backend.targets.stacks import AcceleratorStack
from gusset.backend.versions import Get
from gusset.errors import GussetError, choices

DEFAULT_OPTION = "[gusset].default_stack"


@dataclass(frozen=True)
class KnownStacks:
    addresses: tuple[Address, ...]

    @property
    def names(self) -> list[str]:
        return sorted(address.target_name for address in self.addresses)

    def named(self, text: str, option: str) -> Address:
        """Find a stack by its name or its address."""
        for address in self.addresses:
            spellings = (address.target_name, f"{address.spec_path}:{address.target_name}")
            if text.removeprefix("//") in (*spellings, address.spec):
                return address
        advice = choices(text.rpartition(":")[2], self.names)
        raise GussetError(f"{option} is {text!r}, which is no stack. {advice}")


@rule
def list_stacks(targets: AllTargets) -> KnownStacks:
    return KnownStacks(tuple(t.address for t in targets if isinstance(t, AcceleratorStack)))


async def known_stacks() -> KnownStacks:
    return await Get(KnownStacks)


async def declared_stack(target: Target) -> Address | None:
    """The stack that a target names, or that it is."""
    if isinstance(target, AcceleratorStack):
        return target.address
    for field in (StackField, SourceStackField):
        if target.has_field(field) and (spec := target[field].value):
            return (await referenced(spec, target.address, "stack", AcceleratorStack)).address
    return None


async def runs_with_pex(targets: Iterable[Target], options: GussetOptions) -> bool:
    """Whether `run` and `repl` are Pants's for these targets."""
    beside = await Get(BesidePants)
    is_left = beside.value and not options.default_stack and all(map(beside.runs, targets))
    return options.run_with_pex or is_left


async def default_stack(options: GussetOptions, user: str) -> Address:
    """The stack for `user`, which names none."""
    known = await known_stacks()
    if options.default_stack:
        return known.named(options.default_stack, DEFAULT_OPTION)
    if len(known.addresses) == 1:
        return known.addresses[0]
    if not known.addresses:
        raise GussetError(
            f"{user} needs a stack, and this repository has none.\n"
            "Declare an accelerator_stack in a BUILD file, then run ./pants generate-lockfiles"
        )
    raise GussetError(
        f"{user} names no stack, and this repository has several: {', '.join(known.names)}.\n"
        f"Set {DEFAULT_OPTION} in pants.toml, pass --gusset-default-stack=NAME, or give its "
        'python_sources() a stack="ADDRESS".'
    )
