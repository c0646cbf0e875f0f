"""A stack as its BUILD files declare it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, Optional

from gusset.model import codec
from gusset.model.codec import Pairs
from gusset.model.stacks.pins import canonical_name, filename_in, url_of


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
    def wheel_urls(self) -> dict[str, str]:
        """The wheels that the target names by address. Its lock has only their file names."""
        return {}

    @property
    def inputs(self) -> str:
        """A digest of all that the lock depends on."""
        return codec.digest(_declared(replace(self._locked_part(), directory="", name="")))

    @property
    def fresh_inputs(self) -> tuple[str, ...]:
        """A lock that has none of these digests is stale."""
        return (self.inputs,)

    def _locked_part(self) -> Lockable:
        return self


def _declared(value: Any) -> Any:
    """Turn a declaration into JSON without empty values, so a new field leaves locks fresh."""
    if is_dataclass(value):
        return {name: _declared(item) for name, item in vars(value).items() if item}
    return [_declared(item) for item in value] if isinstance(value, tuple) else value


@dataclass(frozen=True)
class Patch:
    origin: str  # As it was declared: a file, a ref, or URL#REF.
    path: str = ""  # For a file: where it is, from the build root, and its hash.
    sha256: str = ""


@dataclass(frozen=True)
class GitSource:
    name: str
    url: str
    ref: str
    subdirectory: str = ""
    patches: tuple[Patch, ...] = ()

    @property
    def inputs(self) -> str:
        return codec.digest(self.url, self.ref)


@dataclass(frozen=True)
class LocalSource:
    name: str
    address: str
    directory: str  # From the build root.
    metadata_digest: str  # Of the files that can change its dependencies.


@dataclass(frozen=True)
class BuildSettings:
    """One entry of a stack's `builds`."""

    package: str
    requires: tuple[str, ...] = ()
    # The stack's packages to build against; by default, those that the package needs. These are two
    # fields and not an optional, because locks hold a digest of them.
    against: tuple[str, ...] = ()
    against_given: bool = False
    env: Pairs = ()
    config_settings: Pairs = ()
    command: tuple[str, ...] = ()
    sources: tuple[GitSource, ...] = ()
    tools: tuple[str, ...] = ()
    version: str = ""
    dependencies: tuple[str, ...] = ()
    system_packages: tuple[str, ...] = ()
    network: bool = False
    unsandboxed: bool = False


@dataclass(frozen=True)
class Stack(Lockable):
    """A stack, with all that it inherits. Its collections are normalised and sorted."""

    accelerator: str
    python: str
    requirements: tuple[str, ...]
    platforms: tuple[str, ...] = ("linux/amd64",)
    glibc: str = "2.34"
    # pytest and the `test_requirements`. Locks hold a digest of this name.
    test_runner: tuple[str, ...] = ("pytest",)
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    substitutes: Pairs = ()
    package_indexes: Pairs = ()
    exclude_newer: str = ""
    waive: tuple[str, ...] = ()
    git_sources: tuple[GitSource, ...] = ()
    local_sources: tuple[LocalSource, ...] = ()
    builds: tuple[BuildSettings, ...] = ()
    omit_files: Pairs = ()  # (package, glob)
    pins_from: str = ""
    parent: Optional[Stack] = None  # The stack that it extends.

    @property
    def wheel_urls(self) -> dict[str, str]:
        declared = (*self.requirements, *self.test_runner, *self.overrides)
        return {filename_in(url): url for url in filter(None, map(url_of, declared))}

    @property
    def all_git_sources(self) -> tuple[GitSource, ...]:
        """The git sources that are packages, and those that only a build reads."""
        helpers = (source for build in self.builds for source in build.sources)
        return tuple(dict.fromkeys([*self.git_sources, *helpers]))

    @property
    def source_names(self) -> list[str]:
        """The targets that are built into packages."""
        return [each.name for each in self.git_sources] + [each.name for each in self.local_sources]

    def build_settings(self, *names: str) -> BuildSettings:
        """Find the `builds` entry by a package's name or, failing that, by its source's target."""
        known = {build.package: build for build in self.builds}
        found = (known.get(canonical_name(name)) for name in names)
        return next(filter(None, found), BuildSettings(""))

    def _locked_part(self) -> Stack:
        # A parent counts through what it passed on and through its pins, which are checked apart.
        builds: Iterable[BuildSettings] = (
            replace(build, tools=(), system_packages=(), network=False, unsandboxed=False)
            for build in self.builds
        )
        return replace(self, parent=None, pins_from="", omit_files=(), builds=tuple(builds))
