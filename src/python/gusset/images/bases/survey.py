"""What a base's file system holds, learnt from one pass over its layers. Nothing is unpacked."""

from __future__ import annotations

import json
import posixpath
import re
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from backports import zstd
from isal import igzip, isal_zlib

from gusset import codec, limits
from gusset.errors import DamagedFile
from gusset.images import oci
from gusset.images.cache import LayerCache
from gusset.images.layers import GZIP_LAYER, Entry, Layer
from gusset.store import tars
from gusset.store.files import contained

_LIBC = re.compile(r"(usr/)?lib(64)?/((x86_64|aarch64)-linux-gnu/)?libc(\.so\.6|-2\.\d+\.so)")
_READ = re.compile(
    r"etc/passwd|(etc|usr/lib)/os-release|var/lib/dpkg/status|.*/pyvenv\.cfg"
    r"|.*-packages/[^/]+\.dist-info/RECORD"
)
_NOTED = re.compile(
    r"(.*/)?(bin/python[\d.]*|ld-musl-[^/]+|lib(64)?/python3\.\d+/os\.py|ca-certificates\.crt)"
    r"|.*-packages/[^/]+(\.dist-info/METADATA|\.egg-info(/PKG-INFO)?)"
)
_FIX = "Choose another base."
_OPAQUE = ".wh..wh..opq"
_DAMAGE: Any = (tarfile.TarError, EOFError, igzip.BadGzipFile, isal_zlib.error, zstd.ZstdError)


@dataclass(frozen=True)
class Survey:
    """Paths have no leading slash."""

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
        return self.files.get(self.real(path), "")

    def has(self, path: str) -> bool:
        return self.real(path) in self.files

    def real(self, path: str) -> str:
        """With symbolic links followed as they are in a container, where nothing is above `/`."""
        done, pending, followed = "", path.split("/")[::-1], 0
        while pending:
            step = posixpath.normpath(f"/{done}/{pending.pop()}").lstrip("/")
            if step in self.links and followed < 40:
                followed += 1
                pending += self.links[step].split("/")[::-1]
                step = "" if self.links[step].startswith("/") else done
            done = step
        return done

    def parents(self, path: str) -> Iterator[Entry]:
        """A layer repeats the directories above its files, and must not reset /tmp's mode."""
        parts = path.split("/")
        for directory in ("/".join(parts[:depth]) for depth in range(1, len(parts))):
            if directory in self.directories:
                mode, uid, gid = self.directories[directory]
                yield Entry(directory, mode=mode, kind=tarfile.DIRTYPE, owner=(uid, gid))


def survey(cache: LayerCache, layers: Sequence[Layer], label: str) -> Survey:
    store = cache.fetcher.store

    def make(path: Path) -> None:
        found = Survey()
        for layer in layers:
            with _opened(store.blob(oci.hex_of(layer.digest)), layer, label) as stream:
                found = _with_layer(found, stream, label)
        path.write_text(json.dumps(vars(found)))

    key = codec.digest(cache.builder, [layer.digest for layer in layers])
    return Survey(**json.loads(store.ensure("surveys", key, make).read_bytes()))


@contextmanager
def _opened(path: Path, layer: Layer, label: str) -> Iterator[IO[bytes]]:
    openers: dict[str, Any] = {GZIP_LAYER: igzip.open, oci.ZSTD_LAYER: zstd.open}
    try:
        with openers.get(layer.media_type, open)(path, "rb") as stream:
            yield cast(IO[bytes], stream)
    except _DAMAGE as error:
        raise DamagedFile(
            path, f"The layer {layer.digest} of {label} is damaged: {error}. {_FIX}"
        ) from None


def _with_layer(below: Survey, stream: IO[bytes], label: str) -> Survey:
    new = Survey()
    covered: set[str] = set()  # What was at these paths is gone.
    emptied: set[str] = set()  # So is all that was under these.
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
                _note(new, archive, member, path)
        while stream.read(1 << 20):
            pass

    def visible(path: str) -> bool:
        if path in covered:
            return False
        while path and (path := posixpath.dirname(path)) not in emptied:
            pass
        return path not in emptied

    tables = {
        name: {path: value for path, value in table.items() if visible(path)} | vars(new)[name]
        for name, table in vars(below).items()
        if isinstance(table, dict)
    }
    return Survey(**tables, unpacked_sizes=[*below.unpacked_sizes, stream.tell()])


def _note(found: Survey, archive: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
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
    elif _READ.fullmatch(path):
        # A RECORD's hashes are most of it, and are of no use here.
        found.files[path] = re.sub(r",sha256=.*", "", content().decode(errors="replace"))
    elif _NOTED.fullmatch(path):
        found.files[path] = ""
