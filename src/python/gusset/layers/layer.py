"""Writing gzipped tar layers without recompressing what is already compressed.

A gzip file may hold many members, and a wheel's files are raw deflate streams whose CRC and size
are known. So each becomes a gzip member as it is, between small members that hold the tar headers.
Only the layer's `diff_id` needs them inflated.

Everything else is deflated by the zlib that Gusset's own lock pins, never by the machine's and
never by ISA-L, whose output depends on the processor.
"""

import hashlib
import os
import posixpath
import struct
import tarfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from backports import zstd

from gusset.errors import GussetError
from gusset.files import file_chunks, size_text
from gusset.store.install import zips
from gusset.store.layout import Store

# 2000-01-01. Not zero, because zip files made inside the container cannot hold dates before 1980.
MODIFIED = 946_684_800

GZIP_LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"
ZSTD_LAYER = "application/vnd.oci.image.layer.v1.tar+zstd"

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_COMPRESSION_LEVEL = 1
_ZSTD_LEVEL = 3
_WHITEOUT = ".wh."
# What the tar headers, gzip framing and deflate's buffered output can add around one entry.
_SLACK = 1 << 17


@dataclass(frozen=True)
class Layer:
    digest: str
    size: int
    diff_id: str
    unpacked_size: int
    contents: str
    media_type: str = GZIP_LAYER
    key: str = ""  # Of the inputs that it was made from.


@dataclass(frozen=True)
class Stream:
    size: int
    chunks: Iterable[bytes]


@dataclass(frozen=True)
class Entry:
    path: str
    source: zips.Member | Stream | bytes = b""
    mode: int = 0o644
    kind: bytes = tarfile.REGTYPE
    target: str = ""
    owner: tuple[int, int] = (0, 0)
    hides: bool = False
    watcher: Callable[[bytes], None] | None = None  # Sees a spliced member as it is inflated.

    @classmethod
    def directory(cls, path: str, mode: int = 0o755, owner: tuple[int, int] = (0, 0)) -> Self:
        return cls(path, mode=mode, kind=tarfile.DIRTYPE, owner=owner)

    @classmethod
    def symlink(cls, path: str, target: str) -> Self:
        return cls(path, mode=0o777, kind=tarfile.SYMTYPE, target=target)

    @classmethod
    def whiteout(cls, path: str) -> Self:
        """Make the entry that hides what lower layers have at this path."""
        directory, name = posixpath.split(path)
        return cls(posixpath.join(directory, f"{_WHITEOUT}{name}"), hides=True)

    @classmethod
    def of_file(cls, path: str, file: Path) -> Self:
        if file.is_symlink():
            return cls.symlink(path, os.readlink(file))
        status = file.stat()
        mode = 0o755 if status.st_mode & 0o100 else 0o644
        return cls(path, Stream(status.st_size, file_chunks(file)), mode)

    def content(self) -> Iterable[bytes]:
        if isinstance(self.source, bytes):
            return [self.source]
        return self.source.chunks if isinstance(self.source, Stream) else self.source.content()

    @property
    def size(self) -> int:
        return len(self.source) if isinstance(self.source, bytes) else self.source.size


def write_layers(
    store: Store,
    contents: str,
    entries: Iterable[Entry],
    max_size: int,
    compression: str = "gzip",
    *,
    fits_any_file: bool = False,
) -> tuple[Layer, ...]:
    """Write entries to blobs, starting a new layer whenever `max_size` would be passed.

    Of several entries with one path, the first is kept. With `fits_any_file`, a file that is larger
    than that gets a layer of its own.
    """
    layers = []
    seen: set[str] = set()
    with store.scratch() as scratch:
        kind = _ZstdWriter if compression == "zstd" else _Writer
        writer = kind(scratch / "layer")
        for entry in entries:
            if entry.path in seen:
                continue
            seen.add(entry.path)
            if f"/{_WHITEOUT}" in f"/{entry.path}" and not entry.hides:
                raise GussetError(
                    f"/{entry.path} (from {contents}) cannot go in an image, where a name that "
                    f"starts with {_WHITEOUT} deletes a file. Rename it, or use `omit_files`."
                )
            if writer.bound(entry) > max_size and not fits_any_file:
                raise GussetError(
                    f"/{entry.path} ({size_text(entry.size)}, from {contents}) does not fit in a "
                    f"layer of {size_text(max_size)}. Raise the image's `max_layer_size`."
                )
            if writer.size + writer.bound(entry) > max_size and len(seen) > 1:
                layers.append(writer.finish(store, contents))
                writer = kind(scratch / "layer", writer.directories)
            writer.add(entry)
        layers.append(writer.finish(store, contents))
    return tuple(layers)


class _Writer:
    media_type = GZIP_LAYER

    def __init__(self, path: Path, known: dict[str, Entry] | None = None) -> None:
        self.size = 0
        # A layer that repeats a directory must repeat its mode and owner too.
        self.directories = known or {}
        self._written_directories = {""}
        self._path = path
        self._file = path.open("wb", buffering=1 << 17)
        self._digest = hashlib.sha256()
        self._diff_id = hashlib.sha256()
        self._unpacked_size = 0
        self._deflater: zlib._Compress | None = None
        self._member_crc = self._member_size = 0

    def bound(self, entry: Entry) -> int:
        """Return the most bytes that an entry can add."""
        if isinstance(entry.source, zips.Member) and entry.source.deflated:
            return entry.source.info.compress_size + _SLACK
        return entry.size + entry.size // 1000 + _SLACK

    def add(self, entry: Entry) -> None:
        parent = posixpath.dirname(entry.path)
        if parent not in self._written_directories:
            self.add(self.directories.get(parent) or Entry.directory(parent))
        if entry.kind == tarfile.DIRTYPE:
            if entry.path in self._written_directories:
                return
            self._written_directories.add(entry.path)
            self.directories[entry.path] = entry
        self._compress(header(entry))
        source = entry.source
        if isinstance(source, zips.Member) and source.deflated and source.size:
            self._splice(source, entry.watcher)
        else:
            for chunk in entry.content():
                self._compress(chunk)
        self._compress(bytes(-entry.size % tarfile.BLOCKSIZE))

    def finish(self, store: Store, contents: str) -> Layer:
        self._compress(bytes(2 * tarfile.BLOCKSIZE))
        self._end_member()
        self._file.close()
        store.adopt(self._path, self._digest.hexdigest())
        return Layer(
            digest=f"sha256:{self._digest.hexdigest()}",
            size=self.size,
            diff_id=f"sha256:{self._diff_id.hexdigest()}",
            unpacked_size=self._unpacked_size,
            contents=contents,
            media_type=self.media_type,
        )

    def _splice(self, member: zips.Member, watcher: Callable[[bytes], None] | None) -> None:
        self._end_member()
        self._write(_GZIP_HEADER)
        for raw, content in member.raw_and_content():
            self._write(raw)
            self._diff_id.update(content)
            if watcher:
                watcher(content)
        self._write(_trailer(member.info.CRC, member.size))
        self._unpacked_size += member.size

    def _compress(self, content: bytes) -> None:
        if self._deflater is None:
            self._deflater = zlib.compressobj(_COMPRESSION_LEVEL, wbits=-15)
            self._member_crc = self._member_size = 0
            self._write(_GZIP_HEADER)
        self._write(self._deflater.compress(content))
        self._member_crc = zlib.crc32(content, self._member_crc)
        self._member_size += len(content)
        self._diff_id.update(content)
        self._unpacked_size += len(content)

    def _end_member(self) -> None:
        if self._deflater is not None:
            self._write(self._deflater.flush() + _trailer(self._member_crc, self._member_size))
            self._deflater = None

    def _write(self, raw: bytes) -> None:
        self._file.write(raw)
        self._digest.update(raw)
        self.size += len(raw)


class _ZstdWriter(_Writer):
    """Compresses everything anew, in one frame and on one thread, so that the bytes never vary."""

    media_type = ZSTD_LAYER

    def __init__(self, path: Path, known: dict[str, Entry] | None = None) -> None:
        super().__init__(path, known)
        self._compressor = zstd.ZstdCompressor(_ZSTD_LEVEL)

    def bound(self, entry: Entry) -> int:
        return entry.size + entry.size // 200 + 2 * _SLACK

    def _splice(self, member: zips.Member, watcher: Callable[[bytes], None] | None) -> None:
        for _, content in member.raw_and_content():
            self._compress(content)
            if watcher:
                watcher(content)

    def _compress(self, content: bytes) -> None:
        self._write(self._compressor.compress(content))
        self._diff_id.update(content)
        self._unpacked_size += len(content)

    def _end_member(self) -> None:
        self._write(self._compressor.flush())


def header(entry: Entry) -> bytes:
    info = tarfile.TarInfo(entry.path)
    info.type, info.mode, info.linkname = entry.kind, entry.mode, entry.target
    info.size, info.mtime = entry.size, MODIFIED
    info.uid, info.gid = entry.owner
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def _trailer(crc: int, size: int) -> bytes:
    return struct.pack("<II", crc, size & 0xFFFFFFFF)
