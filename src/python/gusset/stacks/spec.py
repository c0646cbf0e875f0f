"""A stack as its BUILD file declares it."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass

from gusset import codec


@dataclass(frozen=True)
class Lockable:
    """A target that has a lock."""

    directory: str
    name: str

    @property
    def address(self) -> str:
        return f"{self.directory or '//'}:{self.name}"

    @property
    def lock_directory(self) -> str:
        return posixpath.join(self.directory, "locks", self.name)

    @property
    def lock_command(self) -> str:
        return f"./pants generate-lockfiles --resolve={self.name}"

    @property
    def inputs(self) -> str:
        """A digest of all that the lock depends on. A lock with another digest is stale."""
        # Empty values are left out, so that a field added later leaves existing locks fresh.
        declared = {**vars(self), "directory": "", "name": ""}
        return codec.digest({field: value for field, value in declared.items() if value})


@dataclass(frozen=True)
class Stack(Lockable):
    accelerator: str
    python: str
    requirements: tuple[str, ...]  # Normalised and sorted, so that spelling changes no digest.
    platforms: tuple[str, ...] = ("linux/amd64",)
    glibc: str = "2.34"
    # Added to every lock for tests, and left out of what ships.
    test_runner: tuple[str, ...] = ("pytest",)
