"""The types that Gusset's rules take and give."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pants.build_graph.address import Address
from pants.engine.engine_aware import EngineAwareReturnType
from pants.engine.fs import Digest
from pants.engine.target import SingleSourceField

from gusset.platforms import Platform
from gusset.stacks.slices import Slicer
from gusset.stacks.spec import Stack
from gusset.store.pins import Environment, Interpreter, Package


@dataclass(frozen=True)
class StackRequest:
    address: Address


@dataclass(frozen=True)
class LockedStackRequest:
    stack: Stack
    platform: Platform


@dataclass(frozen=True)
class LockedStack:
    """A fresh lock, parsed once for all the targets that use it."""

    stack: Stack
    platform: Platform
    interpreter: Interpreter
    lock_digest: Digest
    slicer: Slicer = field(compare=False)


@dataclass(frozen=True)
class InstallableRequest:
    stack: Stack
    platform: Platform
    interpreter: Interpreter
    packages: tuple[Package, ...]


@dataclass(frozen=True)
class Installable:
    """Pins that are all wheels, with those of the wheels that no index has."""

    environment: Environment
    wheels: Digest


@dataclass(frozen=True)
class WheelRequest:
    stack: Stack
    package: Package


@dataclass(frozen=True)
class BuiltWheel:
    filename: str
    sha256: str
    digest: Digest


@dataclass(frozen=True)
class ImportsRequest:
    source: SingleSourceField


@dataclass(frozen=True)
class Import:
    module: str
    origin: str  # FILE:LINE
    optional: bool  # Guarded by `except ImportError`, or by `importorskip`.
    owners: tuple[Address, ...]
    unowned: bool  # Neither a target's, nor the standard library's, nor excused by an option.


@dataclass(frozen=True)
class Imports:
    imports: tuple[Import, ...]


@dataclass(frozen=True)
class ProgramRequest:
    module: str  # In `gusset.processes`.


@dataclass(frozen=True)
class Program:
    """The part of Gusset's code that one kind of process runs."""

    module: str
    digest: Digest


@dataclass(frozen=True)
class Notice:
    """A line for the end of the run, under a heading."""

    heading: str
    line: str


@dataclass(frozen=True)
class PostedNotice(EngineAwareReturnType):
    notice: Notice

    def metadata(self) -> dict[str, Any]:
        return {"gusset_heading": self.notice.heading, "gusset_line": self.notice.line}

    def cacheable(self) -> bool:
        """A memoized rule would not run, and the notice would be missing from warm runs."""
        return False
