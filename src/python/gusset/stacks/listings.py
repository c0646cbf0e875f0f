"""Reading `Contents` from wheels, without their bodies where an index allows that."""

import hashlib
import io
import re
import threading
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from gusset.errors import GussetError
from gusset.files import decode_leniently
from gusset.model import codec, limits
from gusset.model.stacks.contents import (
    Clash,
    Contents,
    ContentsRequest,
    Provider,
    outermost_modules,
)
from gusset.model.stacks.pins import Environment, Interpreter, Package
from gusset.store import hashes, parallel
from gusset.store.context import Context
from gusset.store.install import overlaps, wheels, zips
from gusset.urls import HttpError

_BLOCK = 1 << 16
_SMALL = 1_000_000  # Up to this size, locking reads a whole wheel if its index serves no ranges.
_ENTRY_POINTS = re.compile(r"[^/]+\.dist-info/entry_points\.txt")
_DATA = re.compile(r"[^/]+\.data/(\w+)/(.+)")
_FAULTS = (GussetError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


@dataclass(frozen=True)
class _Listing:
    checksums: tuple[tuple[str, int], ...]  # Of each member.
    entry_points: str


class _Excerpt(NamedTuple):
    checksums: tuple[tuple[str, int], ...]
    content: bytes  # Of the members that were asked for.


class _Installed(NamedTuple):
    member: str  # Empty for the script of an entry point.
    fingerprint: object


_Wanted = Callable[[str], object]  # Whether to read a member, by its name.
_Reader = Callable[[Package, _Wanted], _Excerpt]


def list_contents(context: Context, request: ContentsRequest) -> Contents:
    environment, read = request.environment, partial(_read, context)
    packages, python = environment.packages, environment.interpreter
    listings = dict(zip(packages, parallel.each(partial(_listing, context, read), packages)))
    installed = {package: _installed(package, listings[package], python) for package in packages}
    providers = []
    for package, paths in installed.items():
        site = _below(python.site_packages, paths)
        points = wheels.entry_points(listings[package].entry_points, package)
        providers.append(
            Provider(
                package.name,
                tuple(sorted(outermost_modules(site))),
                tuple(dict.fromkeys(point.group for point in points)),
                tuple(name for name in _below("bin", paths) if "/" not in name),
                any(path.endswith(".pth") and "/" not in path for path in site),
            )
        )
    return Contents(tuple(providers), _clashes(environment.stack, installed, read))


def refuse_clashes(context: Context, environment: Environment) -> None:
    """Raise if two wheels clash. One that cannot be read cheaply is left for its first use."""
    index_failed = threading.Event()  # Then ask no more: it is down, or refuses the password.

    def read(package: Package, wanted: _Wanted) -> _Excerpt:
        if context.store.holds("blobs", package.sha256):
            return _read_stored(context, package, wanted)
        try:
            if not index_failed.is_set() and (wheel := _open_cheaply(context, package)):
                return _read_archive(wheel, wanted)
        except HttpError as error:
            if error.status not in (403, 404):
                index_failed.set()
        raise GussetError(f"{package} cannot be read without a download.")

    def files_of(package: Package) -> dict[str, _Installed]:
        with suppress(*_FAULTS):
            return _installed(package, _listing(context, read, package), environment.interpreter)
        return {}

    def read_or_pass(package: Package, wanted: _Wanted) -> _Excerpt:
        with suppress(*_FAULTS):
            return read(package, wanted)
        return _Excerpt((), b"")

    packages = [package for package in environment.packages if not package.needs_build]
    installed = dict(zip(packages, parallel.each(files_of, packages)))
    if clashes := _clashes(environment.stack, installed, read_or_pass):
        raise GussetError("\n".join(clash.message for clash in clashes))


def _listing(context: Context, read: _Reader, package: Package) -> _Listing:
    def make(path: Path) -> None:
        checksums, entry_points = read(package, _ENTRY_POINTS.fullmatch)
        path.write_text(codec.dumps(_Listing(checksums, decode_leniently(entry_points))))

    path = context.store.ensure("listings", package.sha256, make)
    return codec.loads(_Listing, path.read_bytes())


def _read(context: Context, package: Package, wanted: _Wanted) -> _Excerpt:
    """Read a wheel by range requests. After any fault, download it, which explains the fault."""
    if not context.store.holds("blobs", package.sha256):
        with suppress(*_FAULTS):
            if wheel := _open_by_range(context, context.locate(package)):
                return _read_archive(wheel, wanted)
    return _read_stored(context, package, wanted)


def _read_stored(context: Context, package: Package, wanted: _Wanted) -> _Excerpt:
    with hashes.checked_on_failure(wheel := context.package(package)):
        members = zips.members(wheel, package.filename)
        content = b"".join(members[name].read() for name in filter(wanted, members))
    return _Excerpt(tuple((name, member.info.CRC) for name, member in members.items()), content)


def _read_archive(wheel: io.RawIOBase | io.BytesIO, wanted: _Wanted) -> _Excerpt:
    with zipfile.ZipFile(wheel) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        chosen = [member for member in members if wanted(member.filename)]
        limits.IN_MEMORY.check(sum(member.file_size for member in chosen), "A wheel's member", "")
        content = b"".join(map(archive.read, chosen))
    return _Excerpt(tuple((member.filename, member.CRC) for member in members), content)


def _open_by_range(context: Context, url: str) -> io.RawIOBase | None:
    first = None if url.startswith("file:") else context.client.part(url, 0, 1)
    return _RemoteFile(context, url, first[1]) if first and first[1] > _BLOCK else None


def _open_cheaply(context: Context, package: Package) -> io.RawIOBase | io.BytesIO | None:
    """Open a wheel by range requests or, if it is small, in memory."""
    url = context.locate(package)
    if wheel := _open_by_range(context, url):
        return wheel
    if 0 < (context.client.size(url) or 0) <= _SMALL:
        content = context.client.page(url).body
        if hashlib.sha256(content).hexdigest() == package.sha256:
            return io.BytesIO(content)
    return None


class _RemoteFile(io.RawIOBase):
    """A file on a server, read by range requests that each take a margin on both sides."""

    def __init__(self, context: Context, url: str, size: int) -> None:
        self._client, self._url, self._size = context.client, url, size
        self._position, self._start, self._held = 0, 0, b""

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(start + size, self._size)
        if not self._start <= start <= end <= self._start + len(self._held):
            self._start = max(0, start - _BLOCK)
            part = self._client.part(self._url, self._start, min(end + _BLOCK, self._size))
            self._held = part[0] if part else b""
        self._position = end
        return self._held[start - self._start : end - self._start]


def _below(directory: str, paths: Mapping[str, object]) -> list[str]:
    prefix = f"{directory}/"
    return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]


def _installed(package: Package, listing: _Listing, python: Interpreter) -> dict[str, _Installed]:
    """Return a wheel's files by their paths in an environment. Headers never share a path."""
    site = f"{python.site_packages}/"
    prefixes = {"purelib": site, "platlib": site, "scripts": "bin/", "data": ""}
    files = {}
    for member, checksum in listing.checksums:
        scheme, name = data.groups() if (data := _DATA.fullmatch(member)) else ("purelib", member)
        if scheme in prefixes and not any(fnmatchcase(name, glob) for glob in package.omitted):
            files[prefixes[scheme] + name] = _Installed(member, checksum)
    for point in wheels.entry_points(listing.entry_points, package):
        if point.group in wheels.SCRIPT_GROUPS:
            function = re.sub(r"\s|\[.*", "", point.value)
            files[f"bin/{point.name}"] = _Installed("", function)
    for path in wheels.venv_links("", python):
        files.pop(path, None)
    return files


def _clashes(
    stack: str, installed: Mapping[Package, Mapping[str, _Installed]], read: _Reader
) -> tuple[Clash, ...]:
    @cache
    def source(package: Package, path: str) -> bytes:
        member = installed[package][path].member
        return read(package, lambda name: name == member).content if member else b"a script"

    fingerprints = {
        package: {path: file.fingerprint for path, file in files.items()}
        for package, files in installed.items()
    }
    found = overlaps.find(stack, fingerprints, source)
    return tuple(Clash((one.name, other.name), text) for (one, other), text in found.items())
