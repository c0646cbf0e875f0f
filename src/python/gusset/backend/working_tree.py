"""The files that Pants can see, as they are on disk now and whatever its daemon remembers."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pants.engine.internals.native_engine import FilespecMatcher
from pants.option.global_options import GlobalOptions

from gusset.git import GitError, git
from gusset.inference.paths import is_utf8

_compute_pants_ignore = GlobalOptions.compute_pants_ignore  # As it is before `patches/links.py`.


class Patterns:
    """Patterns in the syntax of .gitignore. Pants's matcher takes every path for a file's."""

    def __init__(self, patterns: Iterable[str]) -> None:
        valid = list(filter(is_pattern, patterns))
        self._files = FilespecMatcher(["**/*"], valid)
        self._directories = FilespecMatcher(["**/*"], [each.rstrip("/ ") for each in valid])

    def unmatched(self, paths: list[str], *, directories: bool = False) -> list[str]:
        """Drop the paths that match, each judged without the directories above it."""
        return (self._directories if directories else self._files).matches(paths)

    def outside(self, paths: Iterable[str]) -> list[str]:
        """The files that neither match nor lie in a directory that does."""
        above = {path: [str(each) for each in Path(path).parents][:-1] for path in paths}
        directories = list({each for parents in above.values() for each in parents})
        kept = set(self.unmatched(directories, directories=True))
        return self.unmatched([path for path in above if kept.issuperset(above[path])])


def literal(path: str) -> str:
    """The pattern that matches just this path."""
    return "/" + re.sub(r"([^\w/.-])", r"\\\1", path)


@cache
def is_pattern(text: str) -> bool:
    try:
        FilespecMatcher([], [text])
    except ValueError:
        return False
    return True


@cache
def _exclude_files(root: str) -> tuple[Path, ...]:
    """git's own lists of ignored files, which Pants reads too."""
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    chosen = Path(settings, "git/ignore")
    with suppress(GitError):
        chosen = Path(git(root, os.environ, "config", "--path", "core.excludesFile").strip())
    return chosen, Path(root, ".git/info/exclude")


def gitignored(root: str, options: Any) -> list[str]:
    """The patterns that Pants takes from git. It reads no .gitignore but the one at the top."""
    lines = []
    for path in (*_exclude_files(root), Path(root, ".gitignore")):
        with suppress(OSError):
            lines += path.read_text("utf-8", "replace").splitlines()
    return lines if options.pants_ignore_use_gitignore else []


def pants_ignored(root: str, options: Any) -> list[str]:
    return list(_compute_pants_ignore(root, options))  # type: ignore[no-untyped-call]


def walk(root: str, options: Any) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield files, links and directories with their paths from the root, following no link."""
    ignored = Patterns([*gitignored(root, options), *pants_ignored(root, options)])
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            with os.scandir(f"{root}/{prefix}") as listing:
                entries = {prefix + entry.name: entry for entry in listing}
        except OSError:  # It has just gone, or is not ours to read.
            continue
        files: list[str] = []
        directories: list[str] = []
        for path, entry in entries.items():
            if is_utf8(path):
                (directories if entry.is_dir(follow_symlinks=False) else files).append(path)
        directories = ignored.unmatched(directories, directories=True)
        pending += (f"{path}/" for path in directories)
        for path in (*directories, *ignored.unmatched(files)):
            yield path, entries[path]


def unfollowable_links(root: str, options: Any) -> list[str]:
    """List the links that are absolute, leave the repository or lead in a circle.

    Python files are not among them, since a test must not vanish without an error.
    """
    found = []
    for path, entry in walk(root, options):
        if entry.is_symlink() and not path.endswith(".py"):
            target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(entry)))
            if f"{target}/".startswith(("/", "../", "./")) or f"{path}/".startswith(f"{target}/"):
                found.append(path)
    return sorted(found)
