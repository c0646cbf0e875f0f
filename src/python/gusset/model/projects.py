"""The repository's own Python packages, and the requests that build them."""

import posixpath
from dataclasses import dataclass
from typing import Optional

from gusset.model.codec import Pairs
from gusset.model.pins import Environment
from gusset.model.requests import Request
from gusset.model.sandboxes import Sandbox
from gusset.model.stacks import Lockable

# Where a process finds a project's files, and where it leaves what it makes of them.
FILES = "project"
WHEEL = "metadata"
GENERATED = "generated"
# For a copy of the build root that has no git history, this variable names the original.
TAGS_FROM = "GUSSET_TAGS_FROM"


@dataclass(frozen=True)
class Project(Lockable):
    """A `python_project`. Its lock pins the interpreter and packages that build it."""

    python: str = "3.12"
    requires: tuple[str, ...] = ()

    @property
    def lock_directory(self) -> str:
        # Not beside the project, where setuptools would take `locks` for one of its packages.
        return posixpath.join("3rdparty/locks", self.name)


@dataclass(frozen=True)
class ProjectTree:
    """A project, and the paths from the build root of the files that its build may see."""

    project: Project
    paths: tuple[str, ...]


@dataclass(frozen=True)
class Tags:
    """What a version from git may depend on. No commit is in it, so that none changes a key."""

    prefix: str  # Of the build root, within the git repository.
    names: tuple[tuple[str, ...], ...]  # By commit, from the oldest to the nearest.


@dataclass(frozen=True)
class ProjectMetadata:
    wheel: str = ""  # Its file name. It is empty if the build needs files that it did not get.
    source_root: str = ""  # What the paths in GENERATED are relative to.
    modules: tuple[str, ...] = ()  # The repository's files that the whole wheel has.
    needs: tuple[str, ...] = ()  # The files that it did not get, as far as they are known.


@dataclass(frozen=True)
class MetadataRequest(Request[ProjectMetadata]):
    """Build a project, and keep what an editable install has: all but the repository's own files.

    Placeholders stand for the tree's files that are not in FILES, so that few edits change the key.
    """

    handler = "processes.builds:metadata"

    tree: ProjectTree
    environment: Environment
    source_roots: tuple[str, ...]
    tags: Optional[Tags]
    toolchain: Pairs  # If it has code to compile, it has this or a sandbox.
    sandbox: Optional[Sandbox] = None


@dataclass(frozen=True)
class DistributionsRequest(Request[tuple[str, ...]]):
    """Build a project's sdist and wheel from the working tree. The result names them in WHEEL."""

    handler = "processes.builds:distributions"

    tree: ProjectTree
    environment: Environment
    sandbox: Optional[Sandbox] = None
