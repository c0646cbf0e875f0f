"""A stack as its BUILD files declare it, and the part of a declaration that its lock depends on.

That part is a JSON document, of which every lock holds a digest. Its keys belong to the version of
the lock's format, `lockfile.FORMAT`: to rename one or change what it means takes a new format. A
new key needs none if it is empty by default, since empty values are left out.
"""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, replace
from typing import Optional

from gusset.model import codec
from gusset.model.codec import Pairs
from gusset.model.stacks.pins import Package, canonical_name, filename_in, url_of

Document = dict[str, object]


def document(**values: object) -> Document:
    return {key: value for key, value in values.items() if value}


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
    def fresh_lock_command(self) -> str:
        return f"./pants generate-lockfiles --resolve={self.name}"

    @property
    def lock_command(self) -> str:
        """What to run after a change. It moves no more than it must."""
        return self.fresh_lock_command

    @property
    def wheel_urls(self) -> dict[str, str]:
        """The wheels that the target names by address. Its lock has only their file names."""
        return {}

    @property
    def inputs(self) -> str:
        """A digest of all that the lock depends on."""
        return codec.digest(self.inputs_document())

    @property
    def fresh_inputs(self) -> tuple[str, ...]:
        """A lock that has none of these digests is stale."""
        return (self.inputs,)

    def inputs_document(self) -> Document:
        """All that the lock depends on. Where the target is, and its name, are no part of that."""
        return {}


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

    def inputs_document(self) -> Document:
        return document(
            name=self.name,
            url=self.url,
            ref=self.ref,
            subdirectory=self.subdirectory,
            patches=[document(origin=p.origin, path=p.path, sha256=p.sha256) for p in self.patches],
        )


@dataclass(frozen=True)
class LocalSource:
    name: str
    address: str
    directory: str  # From the build root.
    metadata_digest: str  # Of the files that can change its dependencies.

    def inputs_document(self) -> Document:
        return document(
            name=self.name,
            address=self.address,
            directory=self.directory,
            metadata_digest=self.metadata_digest,
        )


@dataclass(frozen=True)
class BuildSettings:
    """One entry of a stack's `builds`."""

    package: str
    requires: tuple[str, ...] = ()
    # The stack's packages to build against; by default, those that the package needs.
    against: Optional[tuple[str, ...]] = None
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
    is_isolated: bool = True  # Or else it is built against all of the stack's wheels.

    def inputs_document(self) -> Document:
        return document(
            package=self.package,
            requires=self.requires,
            against=self.against,
            against_given=self.against is not None,
            env=self.env,
            config_settings=self.config_settings,
            command=self.command,
            sources=[source.inputs_document() for source in self.sources],
            version=self.version,
            dependencies=self.dependencies,
        )


@dataclass(frozen=True)
class ListedProject:
    """A `python_project` in a stack's `projects`."""

    directory: str
    name: str  # The target's.
    python: str = "3.12"  # That builds it.
    build_requires: tuple[str, ...] = ()
    is_built: bool = True


@dataclass(frozen=True)
class Choice:
    """What a stack takes of its projects."""

    projects: tuple[ListedProject, ...] = ()
    extras: tuple[str, ...] = ()  # Or groups.
    test_groups: tuple[str, ...] = ()  # Or extras.
    files: tuple[str, ...] = ()  # Of requirements, from the build root.
    test_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Followed:
    """What the files of a stack's projects say. uv reads them again when the stack is locked."""

    digest: str  # Of all in them that can change the lock.
    root: str = ""  # The directory whose settings uv goes by.
    uv_lock_digest: str = ""  # If there is a uv.lock there.
    requirements: tuple[str, ...] = ()  # Those that ship and need no backend, without URLs.
    addresses: tuple[str, ...] = ()  # Of the repositories and files that they name.
    builds: tuple[BuildSettings, ...] = ()  # As uv's settings have them.
    # What uv found that they take from git, each with its extras. The lock has this.
    git_sources: tuple[tuple[GitSource, tuple[str, ...]], ...] = ()

    @property
    def uv_lock(self) -> str:
        return posixpath.join(self.root, "uv.lock") if self.uv_lock_digest else ""


@dataclass(frozen=True)
class Stack(Lockable):
    """A stack, with all that it inherits. Its collections are normalised and sorted."""

    accelerator: str
    python: str
    requirements: tuple[str, ...]
    platforms: tuple[str, ...] = ("linux/amd64",)  # Those of Linux.
    glibc: str = "2.34"
    test_runner: tuple[str, ...] = ("pytest",)  # pytest and the `test_requirements`.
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
    cuda_architectures: tuple[str, ...] = ()  # No lock depends on these.
    pins_from: str = ""
    parent: Optional[Stack] = None  # The stack that it extends.
    choice: Choice = Choice()
    followed: Optional[Followed] = None  # If it has projects.
    macos: bool = False  # Whether the target's `platforms` has that too.

    @property
    def lock_command(self) -> str:
        return f"{self.fresh_lock_command} --gusset-keep-pins"

    @property
    def all_requirements(self) -> tuple[str, ...]:
        """Those that ship, as far as they are known without a build backend."""
        return (*self.requirements, *(self.followed.requirements if self.followed else ()))

    @property
    def place_for_requirements(self) -> str:
        return "the project's requirements" if self.followed else "the stack's `requirements`"

    @property
    def package_sources(self) -> tuple[GitSource, ...]:
        """The git sources that are packages: its own, and then its projects'."""
        found = self.followed.git_sources if self.followed else ()
        return (*self.git_sources, *(source for source, _ in found))

    @property
    def wheel_urls(self) -> dict[str, str]:
        declared = (*self.requirements, *self.test_runner, *self.overrides)
        return {filename_in(url): url for url in filter(None, map(url_of, declared))}

    @property
    def all_git_sources(self) -> tuple[GitSource, ...]:
        """The git sources that are packages, and those that only a build reads."""
        helpers = (source for build in self.builds for source in build.sources)
        return tuple(dict.fromkeys([*self.package_sources, *helpers]))

    @property
    def source_names(self) -> list[str]:
        """The targets that are built into packages."""
        return [s.name for s in self.package_sources] + [s.name for s in self.local_sources]

    def build_settings(self, *names: str) -> BuildSettings:
        """Find the `builds` entry by a package's name or, failing that, by its source's target."""
        builds = (*(self.followed.builds if self.followed else ()), *self.builds)
        known = {build.package: build for build in builds}
        found = (known.get(canonical_name(name)) for name in names)
        return next(filter(None, found), BuildSettings(""))

    def trimmed(self, package: Package) -> Package:
        """Give a pin the globs that `omit_files` has for it."""
        globs = (glob for name, glob in self.omit_files if name == package.name)
        return replace(package, omitted=(*package.omitted, *globs))

    def inputs_document(self) -> Document:
        # A parent counts through what it passed on and through its pins, which are checked apart.
        return document(
            accelerator=self.accelerator,
            python=self.python,
            requirements=self.requirements,
            platforms=self.platforms,
            macos=self.macos,
            glibc=self.glibc,
            test_runner=self.test_runner,
            constraints=self.constraints,
            overrides=self.overrides,
            excludes=self.excludes,
            substitutes=self.substitutes,
            package_indexes=self.package_indexes,
            exclude_newer=self.exclude_newer,
            waive=self.waive,
            git_sources=[source.inputs_document() for source in self.git_sources],
            local_sources=[source.inputs_document() for source in self.local_sources],
            builds=[build.inputs_document() for build in self.builds],
            projects=self.followed and self.followed.digest,
            uv_lock=self.followed and self.followed.uv_lock_digest,
        )
