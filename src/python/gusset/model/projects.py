"""The repository's own Python packages, and the requests that build them."""

import json
import os
import posixpath
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Optional

from gusset.errors import GussetError
from gusset.files import sha256_of
from gusset.model.codec import Pairs
from gusset.model.requests import Request
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks.pins import Environment
from gusset.model.stacks.stack import Document, Lockable, document
from gusset.model.toolchains import NO_TOOLCHAIN, Toolchain

# Where a process leaves what it makes of a project.
WHEEL = "metadata"
GENERATED = "generated"
# Among the paths that a build read, these say that it asked git, and that it looked for tags.
HISTORY = ".git/HEAD"
TAGS = ".git/refs/tags/"
# The generated files that `run` and `export` wrote into the working tree, each with its time.
PLACED = ".pants.d/gusset-generated.json"
_NOT_SHIPPED = ("benchmarks", "docs", "examples", "scripts", "test", "tests")


@dataclass(frozen=True)
class Project(Lockable):
    """A `python_project`. Its lock pins the interpreter and packages that build it."""

    python: str = "3.12"
    requires: tuple[str, ...] = ()
    declared_in: Optional[str] = None  # The directory of its BUILD file, if that is another.

    @property
    def address(self) -> str:
        place = self.directory if self.declared_in is None else self.declared_in
        return f"{place or '//'}:{self.name}"

    @property
    def lock_directory(self) -> str:
        # Not beside the project, where setuptools would take `locks` for one of its packages.
        return posixpath.join("3rdparty/locks", self.name)

    def inputs_document(self) -> Document:
        return document(python=self.python, requires=self.requires)


@dataclass(frozen=True)
class ProjectTree:
    """A project and its files, by their paths from the build root.

    Its build also gets the tracked files of the rest of the repository.
    """

    project: Project
    paths: tuple[str, ...]

    @property
    def own_paths(self) -> list[str]:
        """Those within the project, from its directory."""
        start = posixpath.join(self.project.directory, "")
        return [path.removeprefix(start) for path in self.paths if path.startswith(start)]


@dataclass(frozen=True)
class ProjectWheel:
    """What a project's wheel has, and what its build did. All paths are from the build root."""

    filename: str
    # Each member that goes among the code, and its path: in GENERATED, or else in the repository.
    code: Pairs
    installed: tuple[str, ...]  # The other members, which make up a wheel in WHEEL.
    requires: tuple[str, ...]  # With those of its extras.
    script_modules: tuple[str, ...]
    read: tuple[str, ...]  # For more than copying. A directory's path ends with a slash.
    created: tuple[str, ...]


@dataclass(frozen=True)
class ProjectWheelRequest(Request[ProjectWheel]):
    """Build a project's wheel from the working tree, and keep all but the repository's own files.

    The key has the names of the project's files, and the contents of `inputs` alone. So the result
    holds only if the build read nothing else. Otherwise it tells what to put in the next request.
    """

    handler = "processes.builds:project_wheel"

    tree: ProjectTree
    inputs: Pairs  # Paths as in `ProjectWheel.read`, each with its fingerprint.
    environment: Environment
    source_roots: tuple[str, ...]
    is_in_git: bool
    toolchain: Toolchain = NO_TOOLCHAIN
    sandbox: Optional[Sandbox] = None


@dataclass(frozen=True)
class Distributions:
    names: tuple[str, ...]  # In WHEEL.
    sources: tuple[str, ...]  # The repository's files that are in the sdist.


@dataclass(frozen=True)
class DistributionsRequest(Request[Distributions]):
    """Build a project's sdist and wheel from the working tree."""

    handler = "processes.builds:distributions"

    tree: ProjectTree
    environment: Environment
    toolchain: Toolchain = NO_TOOLCHAIN
    sandbox: Optional[Sandbox] = None


def _likely_modules(tree: ProjectTree) -> set[str]:
    names = {path.removeprefix("src/") for path in tree.own_paths if path.endswith(".py")}
    names = {
        n
        for n in names
        if n.partition("/")[0] not in _NOT_SHIPPED and n not in ("setup.py", "conftest.py")
    }
    # A shared namespace has nothing else at its top.
    occupied = {n.rpartition("/")[0] for n in names if not n.endswith("__init__.py")}
    with_more = {n.rpartition("/")[0].rpartition("/")[0] for n in names}
    return {n for n in names if (d := n.rpartition("/")[0]) in occupied or d not in with_more}


def overlapping(trees: Iterable[ProjectTree]) -> list[tuple[ProjectTree, ProjectTree]]:
    """Pair the projects that may ship one module, going by their layouts."""
    pairs = combinations(((tree, _likely_modules(tree)) for tree in trees), 2)
    return [(one, other) for (one, ones), (other, others) in pairs if ones & others]


def shared_module_error(
    one: Project, ones: Collection[str], other: Project, others: Collection[str]
) -> Optional[GussetError]:
    """Compare the members of two projects' wheels. They may share the packages of a namespace."""
    for name in sorted(set(ones).intersection(others)):
        package = name.removesuffix("__init__.py")
        below = [{n for n in own if n.startswith(package)} - {name} for own in (ones, others)]
        is_a_namespace = package != name and all(below)
        if name.endswith(".py") and not is_a_namespace and not name.startswith(("tests/", "test/")):
            module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            return GussetError(
                f"{one.address} and {other.address} both install the module {module}, so one would "
                "hide the other.\nRename it in one of them, or give each a stack of its own."
            )
    return None


def fingerprint(file: Path) -> str:
    if file.is_symlink():
        return f"-> {os.readlink(file)}"
    return sha256_of(file) + ("x" if file.stat().st_mode & 0o100 else "")


def placed_files(root: Path) -> dict[str, int]:
    """Read PLACED, without the files that anyone has written to since."""
    found = {}
    with suppress(OSError, ValueError):
        for path, modified in json.loads((root / PLACED).read_bytes()).items():
            if (root / path).exists() and (root / path).stat().st_mtime_ns == modified:
                found[path] = modified
    return found
