"""The part of a lock that some code needs."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from gusset.model.stacks.pins import REQUIRED, Package

# Packages that a framework finds at run time and nobody imports. Whichever of them a stack has
# goes wherever the framework goes, also when the stack lists it apart and not through an extra.
COMPANIONS = {
    "jax": ("jax-cuda*", "jax-rocm*", "libtpu*"),
    "jax-cuda*": ("nvidia-*",),
    "jax-rocm*": ("rocm", "rocm-sdk-*"),
    "torch": ("numpy", "nvidia-*", "triton"),
    "torch-xla": ("libtpu*", "torch"),
    "transformer-engine": ("transformer-engine-*",),
    "pytest": ("pytest-*",),
}


class Slicer:
    def __init__(self, packages: Iterable[Package]) -> None:
        self.packages = {package.name: package for package in packages}
        self._needs: dict[str, list[str]] = {}
        for package in self.packages.values():
            for cause in package.via:
                self._needs.setdefault(cause, []).append(package.name)
        self._companions: dict[str, list[str]] = {}
        for framework, patterns in COMPANIONS.items():
            for name in self._matching([framework]):
                self._companions.setdefault(name, []).extend(self._matching(patterns))

    def of(self, roots: Iterable[str], *, with_companions: bool = True) -> tuple[Package, ...]:
        """Select these packages and all that they need, with no `via` that names any other."""
        names: set[str] = set()
        pending = list(roots)
        while pending:
            name = pending.pop()
            if name not in names:
                names.add(name)
                pending += self._needs.get(name, ())
                if with_companions:
                    pending += self._companions.get(name, ())
        names.add(REQUIRED)
        return tuple(
            replace(package, via=tuple(cause for cause in package.via if cause in names))
            for name, package in sorted(self.packages.items())
            if name in names
        )

    def for_test(self, imported: Iterable[str]) -> tuple[Package, ...]:
        return self.of([*imported, "pytest"])

    def shipped(self) -> tuple[Package, ...]:
        return self.of([REQUIRED], with_companions=False)

    def _matching(self, patterns: Iterable[str]) -> list[str]:
        return [
            name for pattern in patterns for name in self.packages if fnmatchcase(name, pattern)
        ]
