"""Which wheels share a layer."""

import hashlib
from collections.abc import Iterable, Mapping

from gusset.model.stacks.pins import Package

LARGE = 16_000_000
# Runtimes refuse images of more than about 127 layers, and a base needs some of those.
MAX_LARGE = 48
SMALL_GROUPS = 8
# Each image of a chain adds groups of its own, and has fewer small wheels than the first.
LATER_SMALL_GROUPS = 4
_ROOM = 100

Group = tuple[Package, ...]


def group(
    sizes: Mapping[Package, int], max_large: int = MAX_LARGE, small_groups: int = SMALL_GROUPS
) -> list[Group]:
    """Give each large wheel a layer, largest first, and then put the small ones in groups.

    A small wheel's group follows from its name alone, so adding, dropping or bumping one rewrites
    a single layer.
    """
    by_size = sorted(sizes, key=lambda package: (-sizes[package], package.name))
    large = [package for package in by_size if sizes[package] >= LARGE][:max_large]
    groups: dict[int, list[Package]] = {}
    for package in sorted(by_size[len(large) :], key=lambda package: package.name):
        number = hashlib.sha256(package.name.encode()).digest()[0] % small_groups
        groups.setdefault(number, []).append(package)
    return [(package,) for package in large] + [tuple(groups[number]) for number in sorted(groups)]


def group_chain(chain: Iterable[Mapping[Package, int]], base_layers: int) -> list[list[Group]]:
    """The last image's groups, listed by the image of the chain that first had each.

    An image keeps each group of its parent whose wheels are all its own too. Any other group is
    dropped, not covered, so that no file of a replaced version lies beneath.
    """
    stages: list[list[Group]] = []
    for sizes in chain:
        own = {package.key: package for package in sizes}
        stages = [
            [
                tuple(own[package.key] for package in pins)
                for pins in stage
                if all(package.key in own for package in pins)
            ]
            for stage in stages
        ]
        kept = {package for stage in stages for pins in stage for package in pins}
        rest = {package: size for package, size in sizes.items() if package not in kept}
        small = LATER_SMALL_GROUPS if kept else SMALL_GROUPS
        room = _ROOM - base_layers - sum(map(len, stages)) - small
        stages.append(group(rest, max(0, min(MAX_LARGE, room)), small))
    return stages
