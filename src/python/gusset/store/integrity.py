"""Telling whether an entry is as it was made, without reading it.

Each file gets a time in the past that follows from its size, which any write undoes. A directory
also gets a digest of its listing, which shows files that were added or deleted.
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

# Files with this prefix, at the top of a directory, are not part of what is sealed.
PREFIX = ".gusset-"
_SEAL = f"{PREFIX}seal"
_CHANGED = " changed"
# 2000-01-01. Not zero, because zip files cannot hold dates before 1980.
_EPOCH = 946_684_800


def seal(path: Path) -> None:
    """Mark a file or directory, so that `is_intact` can tell if it changes."""
    if path.is_dir():
        for entry, _ in _files(str(path), []):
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
    """Derive a file's time from its size: a power cut can keep the time and lose the bytes."""
    return _EPOCH + size % 86_399


def _is_stamped(status: os.stat_result) -> bool:
    return status.st_mtime == _time_for(status.st_size)


def _stamp(path: str) -> None:
    if not _is_stamped(status := os.stat(path)):
        os.utime(path, (status.st_atime, _time_for(status.st_size)))


def changes(root: Path, since_ns: int) -> list[str]:
    """Return the paths that differ from the seal, or that changed and changed back since then."""
    directories: list[os.DirEntry[str]] = []
    try:
        listing = _listing(root, directories)
        found = [line.removesuffix(_CHANGED) for line in listing if line.endswith(_CHANGED)]
        found += (
            os.path.relpath(each.path, root)
            for each in directories
            if each.stat().st_mtime_ns > since_ns and not _got_bytecode(each)
        )
        return found or ([] if (root / _SEAL).read_bytes() == _digest(listing) else ["."])
    except (FileNotFoundError, NotADirectoryError):
        return ["."]


def _got_bytecode(directory: os.DirEntry[str]) -> bool:
    cache = Path(directory, "__pycache__")
    return "__pycache__" in directory.path or (
        cache.is_dir() and cache.stat().st_mtime_ns >= directory.stat().st_mtime_ns
    )


def _fingerprint(root: Path) -> bytes:
    return _digest(_listing(root, []))


def _digest(listing: list[str]) -> bytes:
    return hashlib.sha256(os.fsencode("\0".join(sorted(listing)))).hexdigest().encode()


def _listing(root: Path, directories: list[os.DirEntry[str]]) -> list[str]:
    lines = []
    for entry, name in _files(str(root), directories):
        if entry.is_symlink():
            lines.append(f"{name} to {os.readlink(entry)}")
        elif _is_stamped(status := entry.stat()):
            lines.append(f"{name} {status.st_size} {status.st_mode & 0o100}")
        elif "__pycache__/" not in name:  # Python adds bytecode wherever it may write.
            lines.append(name + _CHANGED)
    return lines


def _files(
    root: str, directories: list[os.DirEntry[str]]
) -> Iterator[tuple[os.DirEntry[str], str]]:
    """Yield each file with its path from `root`, and add each directory to `directories`."""
    pending = [(root, "")]
    while pending:
        directory, prefix = pending.pop()
        with os.scandir(directory) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    directories.append(entry)
                    pending.append((entry.path, f"{prefix}{entry.name}/"))
                elif prefix or not entry.name.startswith(PREFIX):
                    yield entry, prefix + entry.name


if __name__ == "__main__":  # The launcher asks this on the machine's own Python.
    sys.exit(not all(is_intact(Path(name)) for name in sys.argv[1:]))
