"""File operations that are safe to interrupt."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import io
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gusset.errors import GussetError

CHUNK = 1 << 20
Files = Mapping[str, bytes]  # Contents, by path within a directory.
# Patterns of names: a digest, and a file that `write_atomically` was killed before renaming.
SHA256 = "[0-9a-f]{64}"
STAGED = r"\.[^/]+\.[0-9a-f]{32}\.tmp"


def chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(CHUNK), b"")


def file_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        yield from chunks(stream)


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    for chunk in file_chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


def decode_text(content: bytes, name: str) -> str:
    """Decode the file `name` from UTF-8, with or without a BOM, and with any kind of line end."""
    text = decode_leniently(content)
    # Bytes that are not UTF-8 have become surrogates. ASCII in UTF-16 is valid, but for its nulls.
    if fault := re.search("[\0\udc80-\udcff]", text):
        line = text.count("\n", 0, fault.start()) + 1
        raise GussetError(f"{name} is not UTF-8 text, at line {line}.\nSave it as UTF-8.")
    return text


def decode_leniently(content: bytes) -> str:
    """Decode a file that is another tool's to refuse. Bytes that are not UTF-8 are escaped."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "surrogateescape").read()


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Replace these files. None is replaced until all are written, so a full disk changes none."""
    staged = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp") for path in contents}
    try:
        for path, temporary in staged.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(contents[path])
        for path, temporary in staged.items():
            temporary.replace(path)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)


@contextmanager
def file_lock(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Hold a lock on a file, which is made if need be, while the block runs."""
    with path.open("a+b") as file:
        fcntl.flock(file, mode)
        yield


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def named_like(directory: Path, pattern: str) -> list[Path]:
    """List what a directory has with a name of this form. Clean-ups pass over everything else."""
    return [path for path in directory.glob("*") if re.fullmatch(pattern, path.name)]


def raise_if_disk_full(output: str, path: Path) -> None:
    """Raise the OSError for a full disk, if another program's output reports one."""
    for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(number) in output:
            raise OSError(number, os.strerror(number), str(path))


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EMLINK, errno.EPERM, errno.EOPNOTSUPP):
            raise
        shutil.copy2(source, target)


def walk(root: Path) -> Iterator[Path]:
    """Yield every file and symbolic link under `root`, in an order that no file system changes."""
    for entry in sorted(os.scandir(root), key=lambda entry: entry.name):
        if entry.is_dir(follow_symlinks=False):
            yield from walk(root / entry.name)
        else:
            yield root / entry.name


def contained(member: str, archive: str) -> str:
    """Normalise the name of an archive's member, and refuse one that leaves its directory."""
    if member.startswith("/") or ".." in member.split("/"):
        raise GussetError(
            f"{archive} holds {member!r}, which would be written outside its directory. "
            "Gusset will not unpack it: pin another version."
        )
    return posixpath.normpath(member)


def directories_of(paths: Iterable[str]) -> set[str]:
    """Find the directories above some relative paths."""
    found: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in found:
            found.add(path)
    return found


def size_text(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def read_directory(directory: Path) -> dict[str, bytes]:
    paths = walk(directory) if directory.is_dir() else ()
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}
