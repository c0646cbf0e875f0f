"""What the backend tells `bump` and `bisect` about a repository."""

from __future__ import annotations

from dataclasses import dataclass

from gusset.stacks.spec import Stack
from gusset.store.machine import Machine


@dataclass(frozen=True)
class Suite:
    """Test targets that have one result: a file on a stack, or a batch of them."""

    addresses: tuple[str, ...]
    reports: tuple[str, ...]  # The stems that its JUnit files may have.
    stacks: tuple[str, ...]  # By name.
    # If it sees only a slice of its one stack, the packages that it imports.
    sliced: bool = False
    imports: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        others = len(self.addresses) - 1
        return self.addresses[0] + (f" and {others} more" if others else "")


@dataclass(frozen=True, repr=False)
class Survey:
    stacks: tuple[Stack, ...]
    suites: tuple[Suite, ...]
    machine: Machine  # It holds credentials.
