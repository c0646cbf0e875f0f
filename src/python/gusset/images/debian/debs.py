"""Reading the two tar files inside a .deb."""

from __future__ import annotations

import struct
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gusset.errors import GussetError
from gusset.store import hashes, tars

_MAGIC = b"!<arch>\n"
_FIX = "Use a mirror of Debian itself."
_HEADER = struct.Struct("16s32x10s2x")


@contextmanager
def open_part(deb: Path, part: str, label: str) -> Iterator[tarfile.TarFile]:
    """Stream `control` or `data`, whichever way it is compressed."""
    headers = tars.bounded_headers(label, _FIX)
    with hashes.checked(deb).open("rb") as file:
        if file.read(len(_MAGIC)) == _MAGIC:
            while len(header := file.read(_HEADER.size)) == _HEADER.size:
                name, size = _HEADER.unpack(header)
                if name.startswith(f"{part}.tar".encode()) and b".zst" not in name:
                    with tarfile.open(fileobj=file, mode="r|*", tarinfo=headers) as archive:
                        yield archive
                    return
                file.seek(int(size) + int(size) % 2, 1)
    raise GussetError(
        f"{label} is not a Debian package that Gusset can read: it has no {part}.tar compressed "
        f"with xz, gzip or bzip2. {_FIX}"
    )
