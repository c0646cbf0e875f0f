"""Putting one package in the place of another, such as tensorflow-cpu for tensorflow.

The original is resolved as an empty package that requires its substitute. So the constraints that
others put on it still count, and its place in the graph is known. It is then cut out.
"""

from collections.abc import Mapping
from dataclasses import replace

from gusset.model.stacks.pins import Package, name_of
from gusset.stacks.resolving import solving
from gusset.stacks.resolving.uv import Metadata, ResolverInput, Uv
from gusset.stacks.resolving.uv_output import UvError

Pins = dict[str, Package]


def solve(uv: Uv, given: ResolverInput) -> Pins:
    """Resolve with the stack's substitutes in the place of their originals."""
    substitutes, preferred = uv.stack.substitutes, dict(given.preferred)
    names = {original: name_of(substitute) for original, substitute in substitutes}
    preferred |= {old: preferred[new] for old, new in names.items() if new in preferred}
    stand_ins = (Metadata(original, requires=(substitute,)) for original, substitute in substitutes)
    given = replace(given, metadata=(*given.metadata, *stand_ins), preferred=preferred)
    pins = solving.solve(uv, given)
    for original, substitute in substitutes:
        # A substitute that the user gave a version is more than a name, so it is not in `pins`.
        if original in pins and substitute in pins:
            given, pins = _aligned(uv, given, pins, original, substitute)
    return _without_originals(pins, names)


def _aligned(
    uv: Uv, given: ResolverInput, pins: Pins, original: str, substitute: str
) -> tuple[ResolverInput, Pins]:
    """Give both the same version, the original's if that works and else the substitute's."""
    versions = [pins[name].version.partition("+")[0] for name in (original, substitute)]
    if versions[0] == versions[1]:
        return given, pins
    for version in versions:
        both = (f"{original}=={version}", f"{substitute}=={version}")
        narrowed = replace(given, constraints=(*given.constraints, *both))
        try:
            return narrowed, solving.solve(uv, narrowed)
        except UvError as error:
            if not error.unsatisfiable:
                raise
    uv.context.progress.warn(
        f"{pins[substitute]} stands in for {pins[original]}, as no version suits both. Choose one "
        f'with substitutes={{"{original}": "{substitute}==VERSION"}}.'
    )
    return given, pins


def _without_originals(pins: Pins, names: Mapping[str, str]) -> Pins:
    def causes(pin: Package) -> tuple[str, ...]:
        found: set[str] = set()
        for cause in pin.via:
            found.update(pins[cause].via if cause in names else [cause])
        return tuple(sorted(found - {pin.name, *names}))

    return {name: replace(pin, via=causes(pin)) for name, pin in pins.items() if name not in names}
