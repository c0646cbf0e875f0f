"""The part of a lock that some code needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from gusset.stacks.lockfile import FOR_TESTS, REQUIRED
from gusset.store.pins import Package

# Packages that a framework finds at run time and nobody imports. Whichever of them a stack has
# goes wherever the framework goes, also when the stack lists it apart and not through an extra.
COMPANIONS = {
    "jax": ("jax-cuda*", "jax-rocm*", "libtpu*"),
    "jax-cuda*": ("nvidia-*",),
    "torch": ("numpy", "nvidia-*", "triton"),
    "torch-xla": ("libtpu*", "torch"),
    "transformer-engine": ("transformer-engine-*",),
    "pytest": ("pytest-*",),
}


def reachable(pins: Mapping[str, Package]) -> dict[str, Package]:
    """Drop the packages that neither the requirements nor the test runner lead to."""
    names = {REQUIRED, FOR_TESTS}
    while more := {name for name in pins.keys() - names if not names.isdisjoint(pins[name].via)}:
        names |= more
    return {
        name: replace(pin, via=tuple(cause for cause in pin.via if cause in names))
        for name, pin in pins.items()
        if name in names
    }


class Slicer:
    def __init__(self, packages: Iterable[Package]) -> None:
        self.packages = {package.name: package for package in packages}
        self._needs: dict[str, list[str]] = {}
        for package in self.packages.values():
            for cause in package.via:
                self._needs.setdefault(cause, []).append(package.name)
        for framework, patterns in COMPANIONS.items():
            for name in self._matching([framework]):
                self._needs.setdefault(name, []).extend(self._matching(patterns))

    def of(self, roots: Iterable[str]) -> tuple[Package, ...]:
        """These packages and all that they need. No trace is left of the rest of the lock."""
        names: set[str] = set()
        pending = list(roots)
        while pending:
            name = pending.pop()
            if name not in names:
                names.add(name)
                pending += self._needs.get(name, ())
        names.add(REQUIRED)
        return tuple(
            replace(package, via=tuple(cause for cause in package.via if cause in names))
            for name, package in sorted(self.packages.items())
            if name in names
        )

    def for_test(self, imported: Iterable[str]) -> tuple[Package, ...]:
        return self.of([*imported, FOR_TESTS])

    def shipped(self) -> tuple[Package, ...]:
        return self.of([REQUIRED])

    def _matching(self, patterns: Iterable[str]) -> list[str]:
        return [
            name for pattern in patterns for name in self.packages if fnmatchcase(name, pattern)
        ]
