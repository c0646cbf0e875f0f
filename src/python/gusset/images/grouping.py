"""Which wheels share a layer."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

from gusset.store.pins import Package

LARGE = 16_000_000
# Runtimes refuse images of more than about 127 layers, and a base needs some of those.
MAX_LARGE = 48
SMALL_GROUPS = 8


def group(sizes: Mapping[Package, int]) -> list[tuple[Package, ...]]:
    """A layer for each large wheel, largest first, and then the small ones in groups.

    A small wheel's group follows from its name alone, so adding, dropping or bumping one rewrites
    a single layer.
    """
    by_size = sorted(sizes, key=lambda package: (-sizes[package], package.name))
    large = [package for package in by_size if sizes[package] >= LARGE][:MAX_LARGE]
    groups: dict[int, list[Package]] = {}
    for package in sorted(by_size[len(large) :], key=lambda package: package.name):
        number = hashlib.sha256(package.name.encode()).digest()[0] % SMALL_GROUPS
        groups.setdefault(number, []).append(package)
    return [(package,) for package in large] + [tuple(groups[number]) for number in sorted(groups)]
