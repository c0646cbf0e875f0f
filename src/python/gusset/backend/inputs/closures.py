"""What Gusset's targets need, at any depth, and the reverse.

Pants's graph says it all, unless files are left to Pants (`beside_pants.py`). What only Gusset
infers for those is in no graph, so that no `python_tests` or `pex_binary` gains it.
"""

from collections.abc import Iterable

from pants.build_graph.address import Address
from pants.engine.target import Target

from gusset.backend import engine
from gusset.backend.beside_pants import BesidePants
from gusset.backend.inputs.inference import uses_of
from gusset.backend.versions import Get


async def _not_ignored(addresses: Iterable[Address], by: Target) -> frozenset[Address]:
    explicit = await engine.explicit_dependencies(by)
    return explicit.remaining_after_disambiguation(tuple(addresses), owners_must_be_ancestors=False)


async def _outside_the_graph(targets: Iterable[Target]) -> dict[Target, frozenset[Address]]:
    beside = await Get(BesidePants)
    found = await uses_of(filter(beside.infers, targets))
    return {target: uses.addresses for target, uses in found.items()}


async def closure_of(roots: Iterable[Address]) -> tuple[Target, ...]:
    given, added = list(roots), set[Address]()
    while True:
        closure = await engine.closure([*given, *sorted(added)])
        known, more = {each.address for each in closure}, set[Address]()
        for target, addresses in (await _outside_the_graph(closure)).items():
            if not addresses <= known:
                more |= await _not_ignored(addresses - known, by=target)
        for root in await engine.targets(given) if more else ():
            more &= await _not_ignored(more, by=root)
        if not more:
            return closure
        added |= more


async def dependents_of(addresses: Iterable[Address]) -> set[Address]:
    """Find these addresses and all that need them, at any depth."""
    found = set(await engine.dependents(addresses))
    needs = await _outside_the_graph(await engine.all_targets())
    while more := {t.address for t in needs if not found.isdisjoint(needs[t])} - found:
        found.update(await engine.dependents(more))
    return found
