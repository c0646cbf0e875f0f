"""Putting one package in the place of another, such as tensorflow-cpu for tensorflow.

The original is resolved as an empty package that requires its substitute. So the constraints that
others put on it still count, and its place in the graph is known. It is then cut out.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from gusset.stacks.requirements import name_of
from gusset.stacks.spec import Pairs
from gusset.stacks.uv import Metadata, Problem, UvError
from gusset.store.pins import Package

Pins = dict[str, Package]


def solve(
    substitutes: Pairs,
    problem: Problem,
    solver: Callable[[Problem], Pins],
    warn: Callable[[str], None],
) -> Pins:
    names = {original: name_of(substitute) for original, substitute in substitutes}
    stand_ins = (Metadata(original, requires=(substitute,)) for original, substitute in substitutes)
    problem = replace(
        problem,
        metadata=(*problem.metadata, *stand_ins),
        preferred={
            **problem.preferred,
            **{
                old: problem.preferred[new]
                for old, new in names.items()
                if new in problem.preferred
            },
        },
    )
    pins = solver(problem)
    for original, substitute in substitutes:
        # A substitute with a version of its own is the user's choice.
        if original in pins and substitute == names[original]:
            problem, pins = _aligned(problem, pins, original, substitute, solver, warn)
    return _without_originals(pins, names)


def _aligned(
    problem: Problem,
    pins: Pins,
    original: str,
    substitute: str,
    solver: Callable[[Problem], Pins],
    warn: Callable[[str], None],
) -> tuple[Problem, Pins]:
    """Give both the same version, the original's if that works and else the substitute's."""
    if substitute not in pins:
        return problem, pins
    versions = [pins[name].version.partition("+")[0] for name in (original, substitute)]
    if versions[0] == versions[1]:
        return problem, pins
    for version in versions:
        both = (f"{original}=={version}", f"{substitute}=={version}")
        narrowed = replace(problem, constraints=(*problem.constraints, *both))
        try:
            return narrowed, solver(narrowed)
        except UvError as error:
            if not error.unsatisfiable:
                raise
    warn(
        f"{pins[substitute]} stands in for {pins[original]}, as no version suits both. Choose one "
        f'with substitutes={{"{original}": "{substitute}==VERSION"}}.'
    )
    return problem, pins


def _without_originals(pins: Pins, names: Mapping[str, str]) -> Pins:
    def causes(pin: Package) -> tuple[str, ...]:
        found: set[str] = set()
        for cause in pin.via:
            found.update(pins[cause].via if cause in names else [cause])
        return tuple(sorted(found - {pin.name, *names}))

    return {name: replace(pin, via=causes(pin)) for name, pin in pins.items() if name not in names}
