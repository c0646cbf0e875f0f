"""Holding what a test looked for against what the repository and the stack have.

The answer is a list of globs from the build root. One that matches a directory gives the test that
directory alone, and one that ends in `/**` all that is in it.
"""

from __future__ import annotations

import glob
import posixpath
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import takewhile

from gusset.files import directories_of
from gusset.inference.data import Anchor
from gusset.inference.modules import files_of
from gusset.inference.paths import ancestors, is_within, parent
from gusset.model import limits
from gusset.model.execution.findings import Lookups
from gusset.model.stacks.contents import Provider
from gusset.model.stacks.pins import canonical_name

_AT_EVERY_START = {"sitecustomize", "usercustomize"}


@dataclass(frozen=True)
class Repository:
    """The names of the files that a test can be given."""

    files: frozenset[str]
    large: frozenset[str] = frozenset()  # No guess brings these.
    source_roots: frozenset[str] = frozenset()
    withheld: frozenset[str] = (
        frozenset()
    )  # Even from the last attempt, unless it is known to look.

    @cached_property
    def directories(self) -> set[str]:
        return directories_of(self.files)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for path in (*self.files, *self.directories):
            children.setdefault(parent(path), []).append(path)
        return children

    def matching(self, pattern: str) -> set[str]:
        """Find the files and directories that a glob matches. `*` matches dotfiles too."""
        found = {""}
        for part in pattern.split("/"):
            if part == "**":
                below = list(found)
                for path in below:  # It grows meanwhile.
                    below += self._children.get(path, ())
                found = set(below)
            elif glob.has_magic(part):
                children = (child for path in found for child in self._children.get(path, ()))
                found = {each for each in children if fnmatchcase(posixpath.basename(each), part)}
            elif part:
                named = (posixpath.join(path, part) for path in found)
                found = {path for path in named if path in self.files or path in self.directories}
        return found - {""}

    def matching_any(self, patterns: Iterable[str]) -> set[str]:
        return {path for pattern in patterns for path in self.matching(pattern)}

    def is_small(self, paths: Collection[str]) -> bool:
        return len(paths) <= limits.DATA_FILES_IN_A_DIRECTORY.value and self.large.isdisjoint(paths)


@dataclass(frozen=True)
class Given:
    """What an attempt was meant to have, apart from the files in its digest."""

    tests: tuple[str, ...]
    source_roots: tuple[str, ...]
    inputs: tuple[str, ...] = ()  # Globs.
    outside_the_slice: tuple[Provider, ...] = ()
    anchors: tuple[Anchor, ...] = ()  # The places where a new file would come to it by itself.


@dataclass(frozen=True)
class Missed:
    inputs: tuple[str, ...] = ()  # The globs that it needs too.
    package: str = ""  # Describes something that it looked for beyond its slice.
    # The last attempt would lack it too: it is a withheld file, or in another source root.
    needs_more_than_files: bool = False
    # Globs of which it had every match, but for whose next match nothing would select it.
    unwatched: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.inputs or self.package)


def find_misses(
    lookups: Lookups, given: Given, paths: Iterable[str], repository: Repository
) -> Missed:
    """`paths` are the files and directories that the attempt had."""
    needs = _Needs(repository, {*paths, *repository.matching_any(given.inputs)})
    in_use = {root.strip(".") for root in given.source_roots}
    lacks_a_root = False
    for module in sorted(set(lookups.modules) - _AT_EVERY_START):
        for root in sorted(repository.source_roots | in_use):
            for path in repository.files.intersection(files_of(module, root)):
                if root in in_use:
                    needs.add(glob.escape(path))
                elif glob.escape(path) not in given.inputs:  # Naming a module brings its root.
                    needs.globs.append(glob.escape(path))
                    lacks_a_root = True
    for stem in lookups.imports:
        for path in repository.files.intersection(files_of(posixpath.basename(stem), parent(stem))):
            needs.add(glob.escape(path))

    towards_the_tests = {directory for test in given.tests for directory in ancestors(test)}
    collected = (each for each in lookups.collected if each not in towards_the_tests)
    for pattern in (*lookups.globs, *(f"{glob.escape(each)}/*" for each in collected)):
        needs.add_glob(pattern)
    for path in filter(repository.files.__contains__, lookups.paths):
        needs.add_file(path)
    for directory in (*lookups.paths, *_namespaces(lookups.modules, in_use, repository)):
        if directory in repository.directories:
            needs.add(glob.escape(directory), rather=f"{glob.escape(directory)}/**")
    for directory in filter(repository.directories.__contains__, lookups.directories):
        needs.add(glob.escape(directory))
    return Missed(
        tuple(sorted(set(needs.globs))),
        _beyond_the_slice(lookups, given.outside_the_slice),
        lacks_a_root or needs.has_a_withheld_file,
        tuple(each for each in lookups.globs if _is_unwatched(each, given, repository)),
    )


def _is_unwatched(pattern: str, given: Given, repository: Repository) -> bool:
    parts = pattern.split("/")
    fixed = list(takewhile(lambda part: not glob.has_magic(part), parts))
    directory, depth = "/".join(fixed), len(parts) - len(fixed)
    if (
        not depth
        or pattern in given.inputs
        or (directory and directory not in repository.directories)
    ):
        return False
    if depth > 1 and parts[-1] == "**":  # A program's argument, which may be no path at all.
        return False
    whole = [each[:-2].rstrip("/") for each in given.inputs if f"/{each}".endswith("/**")]
    is_flat = depth == 1 and parts[-1] != "**"
    covered = (*whole, *(anchor.path for anchor in given.anchors if anchor.whole or is_flat))
    return not any(is_within(directory, place) for place in covered)


class _Needs:
    """Collects globs. A test that missed one thing is likely to want its neighbours next."""

    def __init__(self, repository: Repository, had: set[str]) -> None:
        self._repository, self._had = repository, had | directories_of(had)
        self.globs: list[str] = []
        self.has_a_withheld_file = False

    def add(self, pattern: str, *, rather: str = "") -> None:
        """Add a glob if it matches something new, or `rather` a wider one if that stays small."""
        repository = self._repository
        if not (new := repository.matching(pattern) - self._had):
            return
        if rather and repository.is_small(wider := repository.matching(rather) - self._had):
            pattern, new = rather, wider
        self.globs.append(pattern)
        self.has_a_withheld_file |= not repository.withheld.isdisjoint(new)
        self._had |= new | directories_of(new)

    def add_glob(self, pattern: str) -> None:
        is_a_files_argument = pattern.endswith("/**") and pattern[:-3] in self._repository.files
        if not is_a_files_argument:  # Of a program. `add_file` takes that.
            self.add(pattern, rather=f"{pattern}*" if pattern.endswith("/*") else "")

    def add_file(self, path: str) -> None:
        suffix = posixpath.splitext(path)[1]
        is_data = parent(path) and suffix not in ("", ".py")
        alike = f"{glob.escape(parent(path))}/*{glob.escape(suffix)}"
        self.add(glob.escape(path), rather=alike if is_data else "")


def _namespaces(
    modules: Iterable[str], roots: Iterable[str], repository: Repository
) -> Iterator[str]:
    """Yield the directories that Python would have imported for modules that it did not find."""
    for module in modules:
        for directory in (posixpath.join(root, module.replace(".", "/")) for root in roots):
            # Libraries try many optional imports, and `docker` or `wandb` may be any directory.
            if "." in module or repository.matching(f"{glob.escape(directory)}/**/*.py"):
                yield directory


def _beyond_the_slice(lookups: Lookups, outside: Iterable[Provider]) -> str:
    distributions = set(map(canonical_name, lookups.distributions))
    modules = (*lookups.modules, *filter(None, lookups.installed))
    for provider in outside:
        if module := next(filter(provider.provides, modules), None):
            return f"the module {module}, which is in {provider.package}"
        if provider.package in distributions:
            return f"the distribution {provider.package}, or one of its scripts"
        if groups := set(lookups.groups).intersection(provider.groups):
            return f"entry points of {min(groups)}, and {provider.package} has some"
        if "" in lookups.installed:
            return "all that is installed"
    return ""
