"""The import statements of the code in an image or a PEX file."""

from dataclasses import dataclass
from typing import Optional

from gusset.model.codec import StrEnum
from gusset.model.requests import Request

MODULES = "modules"  # Where the process finds the files.


class Runs(StrEnum):
    ALWAYS = "always"  # Whenever its module is imported.
    SOMETIMES = "sometimes"  # In a function, or under a condition.
    GUARDED = "guarded"  # Its code goes on if it fails.


@dataclass(frozen=True)
class Import:
    module: str
    name: str  # In `from MODULE import NAME`.
    line: int
    runs: Runs
    instead_of: tuple[str, ...] = ()  # It runs only if importing one of these has failed.

    @property
    def full_name(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


@dataclass(frozen=True)
class Module:
    path: str
    imports: tuple[Import, ...]
    names: Optional[tuple[str, ...]] = None  # All that a package defines, if that can be told.


@dataclass(frozen=True)
class ImportsRequest(Request[tuple[Module, ...]]):
    """Read the Python files in MODULES, and those of the wheels that the process is given."""

    handler = "processes.imports:read"

    python: str  # The version that will run them.
