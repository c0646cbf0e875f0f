"""Reading what a base's file system holds, in one pass over its layers and without unpacking."""

import json
import posixpath
import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from backports import zstd
from isal import igzip, isal_zlib

from gusset.debian.rootfs import UNREPRODUCED
from gusset.errors import DamagedFile
from gusset.files import contained
from gusset.images.cache import LayerCache
from gusset.layers import links
from gusset.layers.layer import GZIP_LAYER, ZSTD_LAYER, Entry, Layer
from gusset.model import limits
from gusset.store.install import tars

_LIBC = re.compile(r"(usr/)?lib(64)?/((x86_64|aarch64)-linux-gnu/)?libc(\.so\.6|-2\.\d+\.so)")
_TO_READ = re.compile(
    r"etc/(passwd|group)|(etc|usr/lib)/os-release|var/lib/dpkg/status|.*/pyvenv\.cfg"
    rf"|{UNREPRODUCED}"
    r"|.*-packages/[^/]+\.dist-info/RECORD"
)
_TO_LIST = re.compile(
    r"(.*/)?(bin/(python[\d.]*|bash|gcc|clang)|ld-musl-[^/]+|lib(64)?/python3\.\d+/os\.py|ca-certificates\.crt)"
    r"|.*-packages/[^/]+(\.dist-info/METADATA|\.egg-info(/PKG-INFO)?)|.*\.so(\.[\d.]+)?"
)
_FIX = "Choose another base."
_OPAQUE = ".wh..wh..opq"
_OPENERS: dict[str, Any] = {GZIP_LAYER: igzip.open, ZSTD_LAYER: zstd.open}
_DAMAGE: Any = (tarfile.TarError, EOFError, igzip.BadGzipFile, isal_zlib.error, zstd.ZstdError)


@dataclass(frozen=True)
class BaseFiles:
    """What Gusset needs to know of a base's file system. Paths have no leading slash."""

    links: dict[str, str] = field(default_factory=dict)
    # The files that say something about the base, with the text of those that have to be read.
    files: dict[str, str] = field(default_factory=dict)
    # Directories that are not root's with mode 755, as [mode, uid, gid].
    directories: dict[str, list[int]] = field(default_factory=dict)
    unpacked_sizes: list[int] = field(default_factory=list)

    @property
    def glibc(self) -> str:
        return next((text for path, text in self.files.items() if _LIBC.fullmatch(path)), "")

    def text(self, path: str) -> str:
        return self.files.get(self.real_path(path), "")

    def has(self, path: str) -> bool:
        return self.real_path(path) in self.files

    def real_path(self, path: str) -> str:
        return links.real_path(path, self.links.get)

    def parents(self, path: str) -> Iterator[Entry]:
        """Yield the special directories above a path, so that a layer keeps modes like /tmp's."""
        for directory in _directories_above(path):
            if directory in self.directories:
                mode, uid, gid = self.directories[directory]
                yield Entry.directory(directory, mode, (uid, gid))


def _directories_above(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]


def scan(
    cache: LayerCache, layers: Sequence[Layer], label: str, known: int = 0, also: Sequence[str] = ()
) -> BaseFiles:
    """`known` counts the lowest layers, which have been scanned by themselves before.

    `also` are more paths to list if they are files.
    """

    def make() -> str:
        found = scan(cache, layers[:known], label) if known else BaseFiles()
        for layer in layers[known:]:
            blob = cache.blob(layer)
            try:
                with _OPENERS.get(layer.media_type, open)(blob, "rb") as stream:
                    found = _with_layer(found, stream, label, also)
            except _DAMAGE as error:
                message = f"The layer {layer.digest} of {label} is damaged: {error}. {_FIX}"
                raise DamagedFile(blob, message) from None
        return json.dumps(vars(found))

    return BaseFiles(**json.loads(cache.survey(([layer.digest for layer in layers], also), make)))


def _with_layer(below: BaseFiles, stream: IO[bytes], label: str, also: Sequence[str]) -> BaseFiles:
    new = BaseFiles()
    covered: set[str] = set()  # The paths that this layer replaces or deletes.
    emptied: set[str] = set()  # The paths whose contents in lower layers are hidden.
    headers = tars.bounded_headers(f"a layer of {label}", _FIX)
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16, tarinfo=headers) as archive:
        for count, member in enumerate(iter(archive.next, None), start=1):
            archive.members.clear()  # type: ignore[attr-defined]
            limits.LAYER_MEMBERS.check(count, f"A layer of {label}", _FIX)
            path = contained(member.name.lstrip("/"), label)
            directory, name = posixpath.split(path)
            if name == _OPAQUE:
                emptied.add(directory)
                continue
            gone = posixpath.join(directory, name.removeprefix(".wh."))
            covered.add(gone)
            if not member.isdir():
                emptied.add(gone)
            if gone == path:
                _record(new, archive, member, path)
                if member.isreg() and path in also:
                    new.files.setdefault(path, "")
        while stream.read(1 << 20):
            pass

    def visible(table: dict[str, Any]) -> dict[str, Any]:
        return {
            path: value
            for path, value in table.items()
            if path not in covered and emptied.isdisjoint(_directories_above(path))
        }

    return BaseFiles(
        visible(below.links) | new.links,
        visible(below.files) | new.files,
        visible(below.directories) | new.directories,
        [*below.unpacked_sizes, stream.tell()],
    )


def _record(found: BaseFiles, archive: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
    def content() -> bytes:
        limits.IN_MEMORY.check(member.size, f"The base's /{path}", _FIX)
        file = archive.extractfile(member) if member.isreg() else None
        return file.read() if file else b""

    if member.issym():
        found.links[path] = member.linkname
    elif member.isdir():
        if (details := [member.mode & 0o7777, member.uid, member.gid]) != [0o755, 0, 0]:
            found.directories[path] = details
    elif _LIBC.fullmatch(path):
        banner = re.search(rb"release version (\d+\.\d+)", content())
        found.files[path] = banner[1].decode() if banner else ""
    elif _TO_READ.fullmatch(path):
        # A RECORD's hashes are most of it, and are of no use here.
        found.files[path] = re.sub(r",sha256=.*", "", content().decode(errors="replace"))
    elif _TO_LIST.fullmatch(path):
        found.files[path] = ""
