"""Members of zip files, read as the deflate streams that they are."""

import io
import os
import struct
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isal import isal_zlib as zlib

from gusset.errors import DamagedFile
from gusset.files import CHUNK, chunks, contained
from gusset.model import limits

_LOCAL_HEADER = struct.Struct("<26xHH")
_FIX = "Pin another version."
_DAMAGE: Any = (
    *(zlib.error, zipfile.BadZipFile, struct.error, EOFError, UnicodeError),
    *(RuntimeError, NotImplementedError),  # For encryption, and for methods that zipfile lacks.
    FileNotFoundError,  # Another process found it damaged first.
)


@dataclass(frozen=True)
class Member:
    archive: Path
    label: str  # The archive's name for people.
    info: zipfile.ZipInfo

    @property
    def size(self) -> int:
        return self.info.file_size

    @property
    def deflated(self) -> bool:
        return self.info.compress_type == zipfile.ZIP_DEFLATED

    @property
    def executable(self) -> bool:
        return bool(self.info.external_attr >> 16 & 0o111)

    def read(self) -> bytes:
        limits.IN_MEMORY.check(self.size, f"{self.info.filename} in {self.label}", _FIX)
        return b"".join(self.content())

    def content(self) -> Iterator[bytes]:
        return (content for _, content in self.raw_and_content())

    def raw_and_content(self) -> Iterator[tuple[bytes, bytes]]:
        """Yield chunks as they lie in the archive, each beside what it expands to."""
        crc = size = 0
        try:
            for raw, content in self._inflate() if self.deflated else self._other_methods():
                crc = zlib.crc32(content, crc)
                size += len(content)
                if size > self.size:
                    break
                yield raw, content
        except _DAMAGE as error:
            raise _damaged(self.archive, self.label, f"{self.info.filename}: {error}") from None
        if (crc, size) != (self.info.CRC, self.size):
            raise _damaged(self.archive, self.label, f"{self.info.filename} fails its checksum")

    def _inflate(self) -> Iterator[tuple[bytes, bytes]]:
        inflater = zlib.decompressobj(-15)
        for raw in self._raw():
            if inflater.eof:
                raise EOFError("bytes follow its deflate stream")
            content = inflater.decompress(raw, CHUNK)
            yield raw, content
            while content and not inflater.eof:
                content = inflater.decompress(inflater.unconsumed_tail, CHUNK)
                yield b"", content
        if not inflater.eof or inflater.unused_data:
            raise EOFError("its deflate stream has the wrong length")

    def _raw(self) -> Iterator[bytes]:
        """Yield the stored bytes, in few system calls, since each gives up the GIL."""
        file = os.open(self.archive, os.O_RDONLY)
        try:
            header = os.pread(file, _LOCAL_HEADER.size, self.info.header_offset)
            at = self.info.header_offset + len(header) + sum(_LOCAL_HEADER.unpack(header))
            end = at + self.info.compress_size
            while at < end and (chunk := os.pread(file, min(end - at, CHUNK // 4), at)):
                at += len(chunk)
                yield chunk
        finally:
            os.close(file)

    def _other_methods(self) -> Iterator[tuple[bytes, bytes]]:
        if self.info.compress_type == zipfile.ZIP_STORED:
            yield from ((chunk, chunk) for chunk in self._raw())
            return
        try:
            with zipfile.ZipFile(self.archive) as archive, archive.open(self.info) as stream:
                yield from ((b"", chunk) for chunk in chunks(stream))
        except Exception as error:
            # Each decompressor has its own error.
            if isinstance(error, OSError) and error.errno:
                raise
            raise zipfile.BadZipFile(error) from None


class _Bounded(io.BufferedReader):
    """A file that refuses an oversized zip directory, which zipfile reads in one call."""

    label = ""

    def read(self, size: int | None = -1) -> bytes:
        limits.IN_MEMORY.check(size or 0, f"The list of members of {self.label}", _FIX)
        content = super().read(size)
        limits.MEMBERS.check(content.count(b"PK\1\2"), self.label, _FIX)
        return content


def members(archive: Path, label: str) -> dict[str, Member]:
    """Return the files in an archive, by normalised name."""
    try:
        with _Bounded(io.FileIO(archive)) as file:
            file.label = label
            infos = [i for i in zipfile.ZipFile(file).infolist() if not i.filename.endswith("/")]
            end = os.fstat(file.fileno()).st_size
        if not all(0 <= info.header_offset < end for info in infos):
            raise zipfile.BadZipFile("it lists a member that lies outside it")
    except _DAMAGE as error:
        raise _damaged(archive, label, str(error)) from None
    limits.ARCHIVE.check(sum(info.file_size for info in infos), f"Unpacked, {label}", _FIX)
    return {contained(info.filename, label): Member(archive, label, info) for info in infos}


def append_deflated(archive: zipfile.ZipFile, info: zipfile.ZipInfo, raw: Iterable[bytes]) -> None:
    """Add a member that is already deflated, which zipfile itself would compress again."""
    assert archive.fp
    info.header_offset = archive.start_dir
    archive.fp.write(info.FileHeader())
    archive.fp.writelines(raw)
    archive.start_dir = archive.fp.tell()
    archive.filelist.append(info)


def _damaged(archive: Path, label: str, cause: str) -> DamagedFile:
    return DamagedFile(archive, f"{label} is damaged: {cause}. {_FIX}")
