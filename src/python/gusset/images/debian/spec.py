"""A Debian base as its BUILD file declares it, and its pins."""

from __future__ import annotations

import re
from dataclasses import dataclass

from gusset.platforms import Platform
from gusset.stacks.spec import Lockable


@dataclass(frozen=True)
class DebianBase(Lockable):
    suite: str
    packages: tuple[str, ...]
    platforms: tuple[str, ...]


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

    @property
    def glibc(self) -> str:
        version = next(package.version for package in self.packages if package.name == "libc6")
        return ".".join(re.findall(r"\d+", version)[:2])


def pins_file(platform: Platform) -> str:
    return f"debian-{platform.slug}.json"
