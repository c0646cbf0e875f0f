"""File operations that are safe to interrupt."""

from __future__ import annotations

import codecs
import errno
import hashlib
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from gusset.errors import GussetError

CHUNK = 1 << 20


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


def decode_text(content: bytes) -> str:
    """Text as any editor saves it: UTF-8 or UTF-16, with or without a BOM, LF or CRLF."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8-sig"
    return re.sub(r"\r\n?", "\n", content.decode(encoding, errors="replace"))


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


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EMLINK, errno.EPERM, errno.EOPNOTSUPP):
            raise
        shutil.copy2(source, target)


def walk(root: Path) -> Iterator[Path]:
    """Every file and symbolic link under `root`, in an order that no file system changes."""
    for path in sorted(root.iterdir()):
        if path.is_dir() and not path.is_symlink():
            yield from walk(path)
        else:
            yield path


def contained(member: str, archive: str) -> str:
    """Normalise the name of an archive's member, and refuse one that leaves its directory."""
    if member.startswith("/") or ".." in member.split("/"):
        raise GussetError(
            f"{archive} holds {member!r}, which would be written outside its directory. "
            "Gusset will not unpack it: pin another version."
        )
    return posixpath.normpath(member)
