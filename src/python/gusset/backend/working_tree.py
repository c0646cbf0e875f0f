"""Which files the repository has, as git says, and the patterns that make Pants see just those.

A scheduler is given its patterns once, so they must not change whenever an ignored file appears.
They are git's own lists, and then a correction for each path of which git says otherwise.
"""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pants.base.build_root import BuildRoot
from pants.engine.rules import _uncacheable_rule
from pants.option.global_options import GlobalOptions

from gusset import git
from gusset.backend.patterns import Patterns, is_pattern, literal, moved_to
from gusset.files import decode_leniently, directories_of
from gusset.inference.paths import ancestors, is_utf8, parent
from gusset.model.projects import placed_files

_pants_ignore = GlobalOptions.compute_pants_ignore  # As it is before `pants/ignores.py`.
# Some file systems count in whole seconds, so a file this new can change again and look the same.
TOO_NEW_NS = 2 * 10**9
_EVERYTHING = (["*"], ["*", "!.gitignore"])
_patterns = lru_cache(maxsize=1000)(Patterns)
_self_ignoring: set[str] = set()  # Directories that an earlier scan found to be so.


class Status(NamedTuple):
    inode: int
    mode: int
    size: int
    modified: int
    changed: int


@dataclass(frozen=True)
class WorkingTree:
    root: str
    files: Mapping[str, Status]  # Links too.
    directories: Mapping[str, Status]
    hidden: frozenset[str]  # Files that Pants's globs do not find. Tracked ones, and some links.
    untracked: frozenset[str]
    taken_back: frozenset[str]  # git ignores them, and `pants_ignore` names them with `!`.
    absent: frozenset[str]  # As in a `git.Listing`.
    ignores: tuple[str, ...]  # For Pants.
    unfollowable_links: tuple[str, ...]
    is_in_git: bool
    refusal: str  # Why git will not say what is tracked, although this is a repository.

    @cached_property
    def tracked(self) -> list[str]:
        return sorted(self.files.keys() - self.untracked)

    @cached_property
    def links(self) -> dict[str, str]:
        """The links that stay within the repository, each with the path that it leads to."""
        paths = sorted(path for path, each in self.files.items() if stat.S_ISLNK(each.mode))
        real = {path: os.path.realpath(f"{self.root}/{path}") for path in paths}
        start = f"{self.root}/"
        return {path: to[len(start) :] for path, to in real.items() if to.startswith(start)}

    def real_path(self, path: str) -> str:
        if path in self.files and path not in self.links:
            return path
        return os.path.relpath(os.path.realpath(f"{self.root}/{path}"), self.root)


def _statuses(root: str, paths: Iterable[str]) -> dict[str, Status]:
    found = {}
    for path in paths:
        with suppress(OSError):
            s = os.lstat(f"{root}/{path}")
            found[path] = Status(s.st_ino, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns)
    return found


def _lines(file: str) -> list[str]:
    try:
        lines = decode_leniently(Path(file).read_bytes()).splitlines()
    except OSError:
        return []
    meant = (line for line in lines if line.strip() and line[0] != "#")
    return [line for line in meant if is_utf8(line) and is_pattern(line)]


@cache
def _outer_lists(root: str) -> list[tuple[str, str]]:
    """Find git's lists that lie outside the build root, each with the way from there to it."""
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    personal = git.answer(root, os.environ, "config", "--path", "core.excludesFile")
    local = git.answer(root, os.environ, "rev-parse", "--git-path", "info/exclude")
    prefix = git.answer(root, os.environ, "rev-parse", "--show-prefix")
    lists = [(personal or f"{settings}/git/ignore", prefix), (os.path.join(root, local), prefix)]
    parts = prefix.split("/")
    for depth in range(len(parts) - 1):
        up = "../" * (len(parts) - 1 - depth)
        lists.append((f"{root}/{up}.gitignore", "/".join(parts[depth:])))
    return lists


def _outer_patterns(root: str) -> tuple[str, ...]:
    return tuple(
        re.sub(rf"^(!?)/?{re.escape(way)}(?=.)", r"\1/", line) if way else line
        for file, way in _outer_lists(root)
        for line in _lines(file)
    )


@lru_cache(maxsize=100_000)
def _entries(
    root: str, directory: str, _version: object, patterns: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    """List a directory's files and subdirectories that no pattern matches."""
    files, directories, prefix = list[str](), list[str](), os.path.join(directory, "")
    with suppress(OSError), os.scandir(f"{root}/{directory}") as listing:
        for entry in listing:
            if is_utf8(entry.name) and entry.name != ".git":
                is_directory = entry.is_dir(follow_symlinks=False)
                (directories if is_directory else files).append(prefix + entry.name)
    ignored = _patterns(patterns)
    return ignored.unmatched(files), ignored.unmatched(directories, directories=True)


def _walk(
    root: str, own: tuple[str, ...], occupied: Collection[str] | None, *, reads_lists: bool
) -> tuple[list[str], set[str], dict[str, Status]]:
    """Return git's patterns, and the files and directories that they and `own` leave.

    `occupied` are the directories in which git finds more than a .gitignore.
    """
    outer = _outer_patterns(root) if reads_lists else ()
    patterns, files, directories = list(outer), set[str](), dict[str, Status]()
    pending, now = [("", outer)], time.time_ns()
    while pending:
        directory, inherited = pending.pop()
        lines = _lines(f"{root}/{directory}/.gitignore") if reads_lists else []
        is_empty = directory and occupied is not None and directory not in occupied
        if lines and is_empty and not any(p[0] == "!" and directory in p for p in own):
            patterns.append(f"{literal(directory)}/")  # It ignores itself, as a virtualenv does.
            _self_ignoring.add(directory)
            continue
        patterns += (added := [moved_to(directory, line) for line in lines])
        directories |= _statuses(root, [directory])
        inherited += tuple(added)
        status = directories.get(directory)
        version = status if status and status.changed < now - TOO_NEW_NS else now
        found, below = _entries(root, directory, version, inherited + own)
        files.update(found)
        pending += ((each, inherited) for each in sorted(below))
    return patterns, files, directories


def _corrections(
    strays: Iterable[str], missed: Collection[str], shown: Collection[str], walked: Collection[str]
) -> list[str]:
    """Write the patterns that hide `strays` and show `missed`, so that Pants sees `shown`."""
    kept = directories_of(shown)
    outermost = {
        next((each for each in reversed(ancestors(path)[:-1]) if each not in kept), path)
        for path in strays
    }
    patterns = [literal(path) for path in sorted(outermost)]
    for directory in sorted(directories_of(missed).difference(walked)):
        patterns += (f"!{literal(directory)}/", f"{literal(directory)}/*")
    return [*patterns, *(f"!{literal(path)}" for path in sorted(missed))]


def _is_unfollowable(root: str, link: str) -> bool:
    """Whether a link is absolute, leaves the repository or leads in a circle.

    A Python file does not count, since a test must not vanish without an error.
    """
    target = os.path.normpath(os.path.join(parent(link), os.readlink(f"{root}/{link}")))
    is_astray = f"{target}/".startswith(("/", "../", "./")) or f"{link}/".startswith(f"{target}/")
    return is_astray and not link.endswith(".py")


def _scan(root: str, own: Sequence[str], *, uses_gitignore: bool) -> WorkingTree:
    listing, refusal = git.Listing(set(), set(), set()), ""
    # git would read every name in these, only to find that it is ignored.
    closed = (d for d in _self_ignoring if _lines(f"{root}/{d}/.gitignore") in _EVERYTHING)
    try:
        listing = git.list_files(root, os.environ, [f"{literal(each)}/" for each in closed])
    except git.GitError as error:
        refusal = str(error) if "safe.directory" in str(error) else ""
    listed = set(filter(is_utf8, listing.tracked | listing.untracked))
    # With none, there is no repository, or one around the build root ignores it.
    is_in_git = bool(listed)
    named = {p[1:].lstrip("/") for p in own if p[0] == "!"}
    named = {path for path in named if os.path.isfile(f"{root}/{path}")}
    occupied = directories_of(p for p in listed | named if not p.endswith("/.gitignore"))
    patterns, seen, directories = _walk(
        root, tuple(own), occupied if is_in_git else None, reads_lists=uses_gitignore
    )

    unlisted = seen - listed - named if is_in_git else set()
    strays = set(_patterns(tuple(patterns)).outside(unlisted))
    strays |= placed_files(Path(root)).keys() & seen - listing.tracked
    wanted = (path for path in listed - seen if not path.endswith("/.gitignore"))
    missed = set(_statuses(root, _patterns(tuple(own)).outside([*wanted, *(named - seen)])))
    shown = (seen - strays) | missed
    patterns += _corrections(strays if uses_gitignore else (), missed, shown, directories)

    files = _statuses(root, shown | (listing.tracked & listed))
    files = {path: each for path, each in files.items() if not stat.S_ISDIR(each.mode)}
    links = (path for path in shown & files.keys() if stat.S_ISLNK(files[path].mode))
    unfollowable = sorted(link for link in links if _is_unfollowable(root, link))
    return WorkingTree(
        root,
        files,
        directories | _statuses(root, directories_of(missed) - directories.keys()),
        frozenset(files.keys() - shown).union(unfollowable),
        frozenset(listing.untracked & files.keys()),
        frozenset(files.keys() - listed if is_in_git else ()),
        frozenset(filter(is_utf8, listing.absent)),
        (*patterns, *own, *map(literal, unfollowable)),
        tuple(unfollowable),
        is_in_git,
        refusal,
    )


_of_this_run: list[WorkingTree] = []


def current(root: str, options: Any, *, afresh: bool = False) -> WorkingTree:
    """Scan the tree, unless this run has done so."""
    if afresh or not _of_this_run:
        own = filter(None, _pants_ignore(root, options))  # type: ignore[no-untyped-call]
        uses_gitignore = options.pants_ignore_use_gitignore
        _of_this_run[:] = [_scan(os.path.realpath(root), list(own), uses_gitignore=uses_gitignore)]
    return _of_this_run[0]


@_uncacheable_rule
def find_working_tree(root: BuildRoot, options: GlobalOptions) -> WorkingTree:
    tree = current(root.path, options.options)
    _of_this_run.clear()  # The next round of `--loop` must scan again.
    return tree
