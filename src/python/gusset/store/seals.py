"""Telling whether an entry is as it was made, without reading it.

Each file gets a time in the past that follows from its size, which any write undoes. A directory
also gets a digest of its listing, which shows files that were added or deleted.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

# Files with this prefix, at the top of a directory, are not part of what is sealed.
PREFIX = ".gusset-"
_SEAL = f"{PREFIX}seal"
# 2000-01-01. Not zero, because zip files cannot hold dates before 1980.
_EPOCH = 946_684_800


def seal(path: Path) -> None:
    if path.is_dir():
        for entry, _ in _files(str(path)):
            if not entry.is_symlink():
                _stamp(entry.path)
        (path / _SEAL).write_bytes(_fingerprint(path))
    else:
        _stamp(str(path))


def is_intact(path: Path) -> bool:
    try:
        if path.is_dir():
            return (path / _SEAL).read_bytes() == _fingerprint(path)
        return _is_stamped(path.stat())
    except (FileNotFoundError, NotADirectoryError):
        return False


def _time_for(size: int) -> int:
    """By size, because a power cut can leave a file with its time and without its bytes."""
    return _EPOCH + size % 86_399


def _is_stamped(status: os.stat_result) -> bool:
    return status.st_mtime == _time_for(status.st_size)


def _stamp(path: str) -> None:
    if not _is_stamped(status := os.stat(path)):
        os.utime(path, (status.st_atime, _time_for(status.st_size)))


def _fingerprint(root: Path) -> bytes:
    lines = []
    for entry, name in _files(str(root)):
        if entry.is_symlink():
            lines.append(f"{name} to {os.readlink(entry)}")
        elif _is_stamped(status := entry.stat()):
            lines.append(f"{name} {status.st_size} {status.st_mode & 0o100}")
        elif "__pycache__/" not in name:  # Python adds bytecode wherever it may write.
            lines.append(f"{name} changed")
    return hashlib.sha256(os.fsencode("\0".join(sorted(lines)))).hexdigest().encode()


def _files(directory: str, prefix: str = "") -> Iterator[tuple[os.DirEntry[str], str]]:
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files(entry.path, f"{prefix}{entry.name}/")
            elif prefix or not entry.name.startswith(PREFIX):
                yield entry, prefix + entry.name
