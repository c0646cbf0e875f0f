"""Reading a .deb file."""

import posixpath
import re
import struct
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gusset.debian import control
from gusset.errors import GussetError
from gusset.files import CHUNK, chunks, contained
from gusset.layers.layer import Entry, Stream
from gusset.store import hashes
from gusset.store.install import tars

_AR_MAGIC = b"!<arch>\n"
_AR_HEADER = struct.Struct("16s32x10s2x")
_FIX = "Use a mirror of Debian itself."


@dataclass(frozen=True)
class Unpacked:
    control: dict[str, Entry]  # Its description and scripts, by name.
    files: list[Entry]

    @cached_property
    def fields(self) -> dict[str, str]:
        return next(control.paragraphs(self.text("control").splitlines()))

    @property
    def name(self) -> str:
        return self.fields["Package"]

    @property
    def qualified_name(self) -> str:
        same = self.fields.get("Multi-Arch") == "same"
        return f"{self.name}:{self.fields['Architecture']}" if same else self.name

    def text(self, name: str) -> str:
        content = self.control[name].content() if name in self.control else ()
        return b"".join(content).decode(errors="surrogateescape")

    def interests(self) -> list[tuple[str, str]]:
        """List the triggers that it waits for, each after its directive."""
        return re.findall(r"(?m)^(interest\S*)\s+(\S+)", self.text("triggers"))


@dataclass(frozen=True)
class _Span:
    path: Path
    start: int
    end: int

    def __iter__(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self.start)
            while chunk := file.read(min(CHUNK, self.end - file.tell())):
                yield chunk


def unpack(deb: Path, label: str, spool: Path) -> Unpacked:
    """Copy a package's contents to the one file `spool`, where they can be read in any order."""
    with spool.open("wb") as file:

        def copy(entry: Entry) -> Entry:
            start = file.tell()
            file.writelines(entry.content())
            span = _Span(spool, start, file.tell())
            return replace(entry, source=Stream(entry.size, span) if entry.size else b"")

        parts = (entry for entry in entries(deb, label, "control") if entry.kind == tarfile.REGTYPE)
        scripts = {entry.path: copy(entry) for entry in parts}
        return Unpacked(scripts, list(map(copy, entries(deb, label))))


def entries(deb: Path, label: str, part: str = "data") -> Iterator[Entry]:
    """Stream the files of a package, or with `part="control"` its description and scripts.

    An entry's content can be read only until the next entry is asked for.
    """
    with _open_part(deb, part, label) as archive:
        for member in archive:
            path, owner = contained(member.name, label), (member.uid, member.gid)
            if member.isreg():
                stream = archive.extractfile(member)
                assert stream
                yield Entry(path, Stream(member.size, chunks(stream)), member.mode, owner=owner)
            elif member.isdir():
                yield Entry.directory(path, member.mode, owner)
            elif member.issym():
                yield Entry.symlink(path, member.linkname)
            elif member.islnk():
                # A hard link could not reach its file if the layer were split between them.
                yield Entry.symlink(path, f"/{posixpath.normpath(member.linkname)}")


@contextmanager
def _open_part(deb: Path, part: str, label: str) -> Iterator[tarfile.TarFile]:
    headers = tars.bounded_headers(label, _FIX)
    with hashes.checked(deb).open("rb") as file:
        if file.read(len(_AR_MAGIC)) == _AR_MAGIC:
            while len(header := file.read(_AR_HEADER.size)) == _AR_HEADER.size:
                name, size = _AR_HEADER.unpack(header)
                if name.startswith(f"{part}.tar".encode()) and b".zst" not in name:
                    with tarfile.open(fileobj=file, mode="r|*", tarinfo=headers) as archive:
                        yield archive
                    return
                file.seek(int(size) + int(size) % 2, 1)
    raise GussetError(
        f"{label} is not a Debian package that Gusset can read: it has no {part}.tar compressed "
        f"with xz, gzip or bzip2. {_FIX}"
    )
