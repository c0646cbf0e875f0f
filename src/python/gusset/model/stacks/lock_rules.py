"""What a lock rule is: a function that yields the problems of a newly resolved lock."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from gusset.errors import Problem
from gusset.model.platforms import version_tuple
from gusset.model.stacks.pins import Package

if TYPE_CHECKING:  # Every test's process imports this module.
    from gusset.model.stacks.stack import Stack

# The names that `waive` takes. All but the last are in `stacks/checks.py`. Vendors add their own.
COMMON_RULES = (
    "jax-versions",
    "torch-versions",
    "platform-fallback",
    "empty-release",
    "twins",
    "project-requirements",
)


@dataclass(frozen=True)
class ResolvedLock:
    """A stack's pins for one platform."""

    stack: "Stack"
    platform: str
    python: str  # Its patch release can differ between platforms.
    pins: Mapping[str, Package]
    # The versions of some pins that the same requirements give on amd64 with the newest glibc.
    newest_possible: Callable[[list[Package]], Mapping[str, str]]

    def release(self, name: str) -> tuple[int, ...]:
        """A pin's major, minor and patch numbers."""
        numbers = re.findall(r"\d+(?:\.\d+)*", self.pins[name].version.rpartition("!")[2])
        return (*version_tuple(numbers[0]), 0, 0)[:3]

    def matching(self, *patterns: str) -> list[Package]:
        pins = self.pins.values()
        return [pin for pin in pins if any(fnmatchcase(pin.name, each) for each in patterns)]


LockRule = Callable[[ResolvedLock], Iterator[Problem]]
