"""The chains of requirements that bring a package into a lock."""

from collections.abc import Mapping
from dataclasses import dataclass

from gusset.model.stacks.pins import FOR_TESTS, Package


@dataclass(frozen=True)
class Chain:
    names: tuple[str, ...]  # From one of the stack's own requirements down to the package.
    for_tests: bool


def chains_to(name: str, pins: Mapping[str, Package]) -> tuple[Chain, ...]:
    """Find the shortest chain from each requirement through each package that needs this one.

    All chains would be too many, since their number multiplies at each step.
    """
    found = _ending((name,), pins)
    for parent in filter(pins.__contains__, pins[name].via):
        seen = {name, parent}
        paths: list[tuple[str, ...]] = [(parent, name)] if parent != name else []
        for path in paths:  # It grows meanwhile, shortest first.
            found += _ending(path, pins)
            for cause in sorted((pins.keys() - seen).intersection(pins[path[0]].via)):
                seen.add(cause)
                paths.append((cause, *path))
    return tuple(sorted(found, key=lambda chain: (chain.for_tests, len(chain.names), chain.names)))


def _ending(names: tuple[str, ...], pins: Mapping[str, Package]) -> list[Chain]:
    """Make a chain of these names, if the stack itself asks for the first."""
    causes = {cause for cause in pins[names[0]].via if cause.startswith("-r ")}
    return [Chain(names, causes == {FOR_TESTS})] if causes else []
