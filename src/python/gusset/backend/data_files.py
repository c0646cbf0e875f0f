"""Finding the repository's data files, which no target need own."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from pants.base.build_root import BuildRoot
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.rules import _uncacheable_rule, rule
from pants.option.global_options import GlobalOptions

from gusset.backend import working_tree
from gusset.backend.versions import Get, MultiGet
from gusset.backend.working_tree import Patterns
from gusset.files import decode_text
from gusset.git import GitError, git_paths
from gusset.inference import data, mentions
from gusset.inference.data import Anchor, FileIndex
from gusset.inference.paths import ancestors, is_utf8, within

_LARGEST_TO_READ = 1_000_000  # For keys and for the names of modules.


@dataclass(frozen=True)
class DataRequest:
    anchor: Anchor
    excluded: tuple[str, ...] = ()


@dataclass(frozen=True)
class DataFile:
    path: str
    real: str  # Another path, if a link leads there.
    size: int
    version: tuple[int, ...]  # It changes with the file.
    visible: bool  # To Pants's globs.


@dataclass(frozen=True)
class DataAt:
    files: tuple[DataFile, ...]
    markers: tuple[str, ...]  # The __init__.py files of their directories.
    too_large: frozenset[str]
    excluded: frozenset[str]
    modules: frozenset[str]  # That they name.


async def data_at(requests: Iterable[DataRequest]) -> tuple[DataAt, ...]:
    return await MultiGet(Get(DataAt, DataRequest, request) for request in requests)


@dataclass(frozen=True)
class Files:
    data: Mapping[str, DataFile]
    python: frozenset[str]
    links: tuple[tuple[str, str], ...]
    kept_back: tuple[str, ...]


def _listed_by_git(root: str, environ: Mapping[str, str]) -> set[str] | None:
    """List the files that git does not ignore. None if git lists nothing here."""
    with suppress(GitError):
        listed = git_paths(root, environ, "ls-files", "--cached", "--others", "--exclude-standard")
        return {path.rstrip("/") for path in listed} or None
    return None


def _not_ignored(root: str, paths: set[str]) -> set[str]:
    """Drop the paths that a .gitignore among them matches, for where git cannot be asked."""
    kept = set(paths)
    for file in (path for path in paths if path.endswith("/.gitignore")):
        prefix = file.removesuffix(".gitignore")
        below = {path for path in kept if path.startswith(prefix)}
        patterns = Patterns(decode_text(Path(root, file).read_bytes()).splitlines())
        outside = patterns.outside(path.removeprefix(prefix) for path in below)
        kept -= below - {prefix + path for path in outside}
    return kept


@_uncacheable_rule
def list_files(
    build_root: BuildRoot, options: GlobalOptions, environ: CompleteEnvironmentVars
) -> Files:
    """List the repository's files. Pants knows no sizes, and hides tracked but ignored files."""
    root = os.path.realpath(build_root.path)
    visible = dict(working_tree.walk(root, options.options))
    names = {path for path, entry in visible.items() if not entry.is_dir(follow_symlinks=False)}
    python = frozenset(path for path in names if path.endswith(".py"))
    links = []
    for path in sorted(path for path in names if visible[path].is_symlink()):
        if (real := os.path.realpath(f"{root}/{path}")).startswith(f"{root}/"):
            links.append((path, real[len(root) + 1 :]))
    if listed := _listed_by_git(root, environ):
        # git lists a submodule or a nested clone as one entry.
        nested = {path for path in names - listed if not listed.isdisjoint(ancestors(path))}
        hidden = filter(is_utf8, listed - visible.keys())
        ignored = Patterns(working_tree.pants_ignored(root, options.options))
        names = (names & listed) | _not_ignored(root, nested) | set(ignored.outside(hidden))
    else:
        names = _not_ignored(root, names)

    python |= {p for p in names - python if p.endswith(".py") and os.path.isfile(f"{root}/{p}")}
    kept_back = tuple(sorted(filter(data.is_lock_or_key, names)))
    others = [path for path in names if not path.endswith(data.PYTHON) and data.may_travel(path)]
    others = Patterns(options.build_patterns).unmatched(data.without_locks(others))
    files = {}
    for path in others:
        with suppress(OSError):
            if stat.S_ISREG((s := os.lstat(f"{root}/{path}")).st_mode):
                version = (s.st_ino, s.st_mode, s.st_mtime_ns, s.st_ctime_ns)
                files[path] = DataFile(path, path, s.st_size, version, path in visible)
    # What a link leads to must be fit to travel itself.
    plain, fit = sorted(files), set(others)
    for link, real in links:
        for path in ([real] if real in files else within(plain, real)) if link in fit else ():
            linked = link + path[len(real) :]
            files[linked] = replace(files[path], path=linked, visible=False)
    return Files(files, python, tuple(links), kept_back)


@rule
def lay_out(files: Files) -> FileIndex:
    return FileIndex(tuple(sorted(files.data)), files.python, files.links, files.kept_back)


@lru_cache(maxsize=100_000)
def _inspected(root: str, file: DataFile) -> tuple[bool, frozenset[str]]:
    """Read whether a file may travel with code, and which modules it names."""
    try:
        with Path(root, file.real).open("rb") as stream:
            content = stream.read() if file.size <= _LARGEST_TO_READ else b""
    except OSError:
        return False, frozenset()
    text = decode_text(content) if mentions.CONFIGURATION.search(file.path) else ""
    return not data.holds_private_key(content), frozenset(mentions.in_configuration(text))


@rule
def find_data(request: DataRequest, files: Files, layout: FileIndex, root: BuildRoot) -> DataAt:
    paths = there = layout.at(request.anchor)
    if request.excluded:
        paths = Patterns(request.excluded).outside(paths)
    left_out = set(data.over_the_limits(paths, {path: files.data[path].size for path in paths}))
    kept, modules = [], set[str]()
    for file in (files.data[path] for path in paths if path not in left_out):
        may_travel, named = _inspected(root.path, file)
        if may_travel:
            kept.append(file)
            modules |= named
    markers = layout.package_markers(request.anchor, (file.path for file in kept))
    excluded = frozenset(there).difference(paths)
    return DataAt(tuple(kept), tuple(markers), frozenset(left_out), excluded, frozenset(modules))
