"""The modules and files that the repository's code and declarations name."""

from dataclasses import dataclass
from typing import Optional

from gusset.model.requests import Request

SOURCE = "source.py"  # Where the process finds the file to parse.


@dataclass(frozen=True)
class Mentions:
    """What one Python file names. A name counts only if the repository has such a thing."""

    imports: tuple[tuple[str, int, bool], ...] = ()  # Each with its line, and if it is guarded.
    modules: tuple[str, ...] = ()  # Named by strings. Each may end in an attribute.
    packages: tuple[str, ...] = ()  # Of which it may import any module. "." is its own.
    imported_packages: tuple[str, ...] = ()  # The same, by the last name that it imported them as.
    paths: tuple[str, ...] = ()  # From any directory above it.
    walks: bool = False  # Through directories, whatever they hold.
    marks: tuple[str, ...] = ()  # pytest's, that it uses or registers.
    conditional_marks: tuple[str, ...] = ()  # On cases that exist only under some condition.


@dataclass(frozen=True)
class ParseRequest(Request[Optional[Mentions]]):
    """Parse a file whose syntax is newer than Pants's Python. The result is None if it fails."""

    handler = "processes.imports:read_mentions"

    package: str


@dataclass(frozen=True)
class Declaration:
    entry_point_modules: tuple[str, ...] = ()  # Also those of its scripts.
    names: tuple[str, ...] = ()  # All that may be the name of a package that it requires.


@dataclass(frozen=True)
class DeclarationRequest(Request[Declaration]):
    """Read a project's pyproject.toml, setup.py and setup.cfg, without its build backend."""

    handler = "inference.declarations:read_declaration"

    paths: tuple[str, ...]
