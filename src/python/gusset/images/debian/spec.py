"""A Debian base as its BUILD file declares it, and its pins."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gusset.platforms import Platform
from gusset.stacks.spec import Lockable


@dataclass(frozen=True)
class DebianBase(Lockable):
    suite: str
    packages: tuple[str, ...]
    platforms: tuple[str, ...]
    # The `system_packages` of the images on this base. They share its lock, and so its versions.
    optional: tuple[str, ...] = ()

    def _locked_part(self) -> DebianBase:
        return replace(self, optional=())


@dataclass(frozen=True)
class DebianPackage:
    name: str
    version: str
    path: str  # Within any mirror.
    sha256: str


@dataclass(frozen=True)
class DebianPins:
    suite: str
    packages: tuple[DebianPackage, ...]
    optional: tuple[DebianPackage, ...] = ()
    # For each name that an image may ask for, those of `optional` that it brings.
    choices: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def added_by(self, names: Iterable[str]) -> tuple[DebianPackage, ...]:
        brought = {each for name in names for each in dict(self.choices)[name]}
        return tuple(package for package in self.optional if package.name in brought)


def pins_file(platform: Platform) -> str:
    return f"debian-{platform.slug}.json"
