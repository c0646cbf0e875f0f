"""Measuring the store, and deleting the entries that were used longest ago.

GUSSET_CACHE may name a directory that has other things too. Those are neither counted nor deleted.
"""

import os
import stat
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gusset.files import named_like, remove
from gusset.store import users
from gusset.store.layout import KINDS, Kind, Store, is_key

# Their files count towards the entries that they are linked from.
_LINKED = ("downloads/", "envs/", "pythons/")
# Pants's daemon runs from a runtime without being a user. The launcher touches it on each start.
_RUNTIME_GRACE_SECONDS = 24 * 3600


@dataclass(frozen=True)
class StoreEntry:
    name: str  # KIND/KEY
    used_at: float
    files: dict[int, int]  # Bytes on disk by inode, since entries share files through hard links.


@dataclass(frozen=True)
class Collected:
    entries: int
    freed: int
    remaining: int


def sizes(store: Store) -> dict[str, tuple[int, int]]:
    """Return the number of entries and the bytes of each kind. A shared file counts once."""
    seen: set[int] = set()
    found: dict[str, tuple[int, int]] = {}
    for entry in sorted(_entries(store), key=lambda entry: entry.name.startswith(_LINKED)):
        kind = entry.name.partition("/")[0]
        count, size = found.get(kind, (0, 0))
        found[kind] = (count + 1, size + sum(entry.files[i] for i in entry.files.keys() - seen))
        seen.update(entry.files)
    return dict(sorted(found.items()))


def collect(store: Store, max_size: int) -> Collected:
    """Delete entries until the store is within `max_size`, or all that is left is in use."""
    _delete_unfinished(store)
    entries = sorted(_entries(store), key=lambda entry: entry.used_at)
    links = Counter(inode for entry in entries for inode in entry.files)
    before = total = sum({i: size for entry in entries for i, size in entry.files.items()}.values())
    deleted = 0
    for entry in entries:
        if total > max_size and _delete(store, entry.name, store.root / entry.name):
            deleted += 1
            links.subtract(entry.files.keys())
            total -= sum(size for inode, size in entry.files.items() if not links[inode])
    return Collected(deleted, before - total, total)


def _delete(store: Store, entry: str, path: Path) -> bool:
    """Delete an entry unless it is in use. It leaves by one rename, so a kill leaves no half."""
    with store.scratch() as trash, users.entries_in_use(store.root) as (in_use, since):
        if entry in in_use or entry in _kept_for_runtimes(store, in_use):
            return False
        with suppress(FileNotFoundError):
            if users.last_use(path) >= since:
                return False
            path.rename(trash / uuid.uuid4().hex)
    return True


def _delete_unfinished(store: Store) -> None:
    for kind in KINDS:
        for path in store.root.glob(f"tmp/{kind}-*"):
            if is_key(kind, key := path.name.removeprefix(f"{kind}-")):
                _delete(store, f"{kind}/{key}", path)
    for path in named_like(store.root / "tmp", f"scratch-{users.NAME}-.+"):
        if not (store.root / "users" / path.name.split("-")[1]).exists():
            with suppress(OSError):  # Another clean-up may be deleting it too.
                remove(path)


def _kept_for_runtimes(store: Store, in_use: set[str]) -> Iterator[str]:
    """Yield the runtimes in use, their environments, and the Pythons of those and of exports."""
    for export in _paths(store, "exports"):
        if (python := export / "bin/python").is_symlink():
            yield f"pythons/{python.resolve().parents[1].name}"
    for runtime in _paths(store, "runtimes"):
        name = f"runtimes/{runtime.name}"
        if name in in_use or time.time() - runtime.lstat().st_mtime < _RUNTIME_GRACE_SECONDS:
            yield name
            for python in runtime.glob("*/bin/python"):
                yield f"envs/{python.parents[1].resolve().name}"
                yield f"pythons/{python.readlink().parents[1].name}"


def _paths(store: Store, kind: Kind) -> list[Path]:
    return [path for path in store.root.glob(f"{kind}/*") if is_key(kind, path.name)]


def _entries(store: Store) -> Iterator[StoreEntry]:
    for kind in KINDS:
        for path in _paths(store, kind) if kind != "exports" else ():  # Those are only links.
            with suppress(FileNotFoundError):
                name = f"{kind}/{path.name}"
                yield StoreEntry(name, users.last_use(path), dict(_files(str(path))))


def _files(path: str) -> Iterator[tuple[int, int]]:
    status = os.lstat(path)
    yield status.st_ino, status.st_blocks * 512
    if stat.S_ISDIR(status.st_mode):
        for name in os.listdir(path):
            with suppress(FileNotFoundError):
                yield from _files(f"{path}/{name}")
