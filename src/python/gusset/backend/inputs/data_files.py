"""Finding the repository's data files, which no target need own."""

from __future__ import annotations

import glob
import posixpath
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from pants.base.build_root import BuildRoot
from pants.engine.fs import Digest, FileContent
from pants.engine.rules import rule

from gusset.backend import engine
from gusset.backend.inputs.projects import OwnFiles
from gusset.backend.patterns import Patterns
from gusset.backend.versions import Get, MultiGet
from gusset.backend.working_tree import Status, WorkingTree
from gusset.files import decode_leniently
from gusset.inference import data, mentions
from gusset.inference.data import Anchor, FileIndex
from gusset.inference.paths import parent, within
from gusset.model import limits

_MOST_GLOBS = 200  # For the files of one directory. Pants holds each against its whole listing.


@dataclass(frozen=True)
class DataRequest:
    anchor: Anchor
    excluded: tuple[str, ...] = ()


@dataclass(frozen=True)
class DataFile:
    path: str
    real: str  # Another path, if a link leads there.
    status: Status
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


def file_at(tree: WorkingTree, path: str) -> DataFile:
    real = tree.real_path(path)
    return DataFile(path, real, tree.files[real], real == path and path not in tree.hidden)


async def read_files(root: str, files: Collection[DataFile]) -> Digest:
    """Put files into Pants's store, also those that its globs do not find."""
    visible = {file.path for file in files if file.visible and not file.path.startswith("!")}
    read = [
        FileContent(file.path, Path(root, file.real).read_bytes(), bool(file.status.mode & 0o100))
        for file in files
        if file.path not in visible
    ]
    full = {each for each, count in Counter(map(parent, visible)).items() if count > _MOST_GLOBS}
    digests = [await engine.written(read)]
    if globs := [posixpath.join(glob.escape(directory), "*") for directory in sorted(full)]:
        found = await engine.entries(await engine.globbed(globs))
        digests.append(await engine.written(found[path] for path in found.keys() & visible))
    others = sorted(glob.escape(path) for path in visible if parent(path) not in full)
    return await engine.merged(*digests, await engine.globbed(others))


@rule
def list_files(tree: WorkingTree, own: OwnFiles) -> Files:
    names = [path for path in own.paths if path not in tree.hidden or path in tree.links]
    others = {path for path in names if not path.endswith(data.PYTHON) and data.may_travel(path)}
    files = {path: file_at(tree, path) for path in others if stat.S_ISREG(tree.files[path].mode)}
    # What a link leads to must be fit to travel itself.
    plain = sorted(files)
    for link, real in tree.links.items():
        for path in ([real] if real in files else within(plain, real)) if link in others else ():
            linked = link + path[len(real) :]
            files[linked] = replace(files[path], path=linked, visible=False)
    python = frozenset(path for path in names if path.endswith(".py"))
    kept_back = tuple(filter(data.is_lock_or_key, names))
    return Files(files, python, tuple(tree.links.items()), kept_back)


@rule
def lay_out(files: Files) -> FileIndex:
    return FileIndex(tuple(sorted(files.data)), files.python, files.links, files.kept_back)


@lru_cache(maxsize=100_000)
def inspected(root: str, file: DataFile) -> tuple[bool, frozenset[str]]:
    """Read whether a file may travel with code, and which modules it names."""
    try:
        with Path(root, file.real).open("rb") as stream:
            content = stream.read() if file.status.size <= limits.SEARCHED_FILE.value else b""
    except OSError:
        return False, frozenset()
    text = decode_leniently(content) if mentions.CONFIGURATION.search(file.path) else ""
    return not data.holds_private_key(content), frozenset(mentions.in_configuration(text))


@rule
def find_data(request: DataRequest, files: Files, layout: FileIndex, root: BuildRoot) -> DataAt:
    paths = there = layout.at(request.anchor)
    if request.excluded:
        paths = Patterns(request.excluded).outside(paths)
    left_out = set(
        data.over_the_limits(paths, {path: files.data[path].status.size for path in paths})
    )
    kept, modules = [], set[str]()
    for file in (files.data[path] for path in paths if path not in left_out):
        may_travel, named = inspected(root.path, file)
        if may_travel:
            kept.append(file)
            modules |= named
    markers = layout.package_markers(request.anchor, (file.path for file in kept))
    excluded = frozenset(there).difference(paths)
    return DataAt(tuple(kept), tuple(markers), frozenset(left_out), excluded, frozenset(modules))
