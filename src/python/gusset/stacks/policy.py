"""What locking any target starts from, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from gusset.errors import GussetError
from gusset.stacks.lockfile import MissingError, NewerFormatError

T = TypeVar("T")


@dataclass(frozen=True)
class Policy:
    """How far locking may move the pins that exist."""

    upgrade: tuple[str, ...] = ()
    keep_pins: bool = False

    @property
    def keeps_pins(self) -> bool:
        return self.keep_pins or bool(self.upgrade)

    def keeps(self, name: str) -> bool:
        return self.keeps_pins and name not in self.upgrade


@dataclass(frozen=True)
class Generated:
    files: Mapping[str, bytes]
    report: str
    names: frozenset[str]  # Everything that is pinned, for checking `--gusset-upgrade`.


def merge(parts: list[Generated]) -> Generated:
    return Generated(
        {name: content for part in parts for name, content in part.files.items()},
        "\n".join(part.report for part in parts if part.report),
        frozenset(name for part in parts for name in part.names),
    )


def previous(read: Callable[[], T], policy: Policy) -> T | None:
    """Part of the old lock, or None if there is none. A damaged one has no pins to keep."""
    try:
        return read()
    except MissingError:
        return None
    except NewerFormatError:
        raise
    except GussetError as error:
        if not policy.keeps_pins:
            return None
        raise GussetError(
            f"{str(error).splitlines()[0]}\nIts pins cannot be kept. Restore it from git, or run "
            "generate-lockfiles without --gusset-keep-pins and --gusset-upgrade."
        ) from None
