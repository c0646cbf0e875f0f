"""Members of zip files, read as the deflate streams that they are."""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gusset.errors import GussetError
from gusset.store.files import CHUNK, chunks, contained

try:
    from isal import isal_zlib as zlib
except ImportError:  # The launcher has only the standard library.
    import zlib  # type: ignore[no-redef]

_InflateError: type[Exception] = zlib.error  # type: ignore[assignment]
_LOCAL_HEADER = struct.Struct("<26xHH")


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
        return b"".join(self.content())

    def content(self) -> Iterator[bytes]:
        return (content for _, content in self.raw_and_content())

    def raw_and_content(self) -> Iterator[tuple[bytes, bytes]]:
        """The bytes as they lie in the archive, beside what they expand to. Both are bounded."""
        crc = size = 0
        try:
            for raw, content in self._inflate() if self.deflated else self._other_methods():
                crc = zlib.crc32(content, crc)
                size += len(content)
                if size > self.size:
                    break
                yield raw, content
        except (_InflateError, zipfile.BadZipFile, struct.error, EOFError) as error:
            raise _damaged(self.archive, self.label, f"{self.info.filename}: {error}") from None
        if (crc, size) != (self.info.CRC, self.size):
            raise _damaged(self.archive, self.label, f"{self.info.filename} fails its checksum")

    def _inflate(self) -> Iterator[tuple[bytes, bytes]]:
        inflater = zlib.decompressobj(-15)
        for raw in self._raw():
            if inflater.eof:
                raise EOFError("bytes follow its deflate stream")
            content = inflater.decompress(raw, 4 * CHUNK)
            yield raw, content
            while content and not inflater.eof:
                content = inflater.decompress(inflater.unconsumed_tail, 4 * CHUNK)
                yield b"", content
        if not inflater.eof or inflater.unused_data:
            raise EOFError("its deflate stream has the wrong length")

    def _raw(self) -> Iterator[bytes]:
        with self.archive.open("rb") as file:
            file.seek(self.info.header_offset)
            file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
            left = self.info.compress_size
            while left and (chunk := file.read(min(left, CHUNK))):
                left -= len(chunk)
                yield chunk

    def _other_methods(self) -> Iterator[tuple[bytes, bytes]]:
        if self.info.compress_type == zipfile.ZIP_STORED:
            yield from ((chunk, chunk) for chunk in self._raw())
        else:
            with zipfile.ZipFile(self.archive) as archive, archive.open(self.info) as stream:
                yield from ((b"", chunk) for chunk in chunks(stream))


def members(archive: Path, label: str) -> dict[str, Member]:
    """The files in an archive, by normalised name."""
    try:
        with zipfile.ZipFile(archive) as opened:
            infos = [info for info in opened.infolist() if not info.is_dir()]
    except zipfile.BadZipFile as error:
        raise _damaged(archive, label, str(error)) from None
    return {contained(info.filename, label): Member(archive, label, info) for info in infos}


def _damaged(archive: Path, label: str, cause: str) -> GussetError:
    return GussetError(
        f"{label} is damaged: {cause}.\n"
        f"Delete {archive} and run the command again. If that does not help, the file was "
        "published so: pin another version."
    )
