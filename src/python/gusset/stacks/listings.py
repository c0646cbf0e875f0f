"""Reading `Contents` from wheels, without their bodies where an index allows that."""

import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import directories_of
from gusset.model import codec, limits
from gusset.model.stacks.contents import (
    Clash,
    Contents,
    ContentsRequest,
    Provider,
    outermost_modules,
)
from gusset.model.stacks.pins import Environment, Package
from gusset.store import hashes, parallel
from gusset.store.context import Context
from gusset.store.install import overlaps, wheels, zips
from gusset.store.install.installs import planned_files

_BLOCK = 1 << 16
_ENTRY_POINTS = re.compile(r"[^/]+\.dist-info/entry_points\.txt")
_DATA = re.compile(r"[^/]+\.data/(\w+)/(.+)")
_SCRIPTS = "/scripts/"


@dataclass(frozen=True)
class _Listing:
    checksums: tuple[tuple[str, int], ...]  # Of each member.
    entry_points: str


def list_contents(context: Context, request: ContentsRequest) -> Contents:
    packages = request.environment.packages
    listings = dict(zip(packages, parallel.each(partial(_cached_listing, context), packages)))
    installed = {package: _installed(package, listing) for package, listing in listings.items()}
    providers = (
        Provider(
            package.name,
            tuple(sorted(outermost_modules(path for path in paths if not path.startswith("/")))),
            _groups(package, listings[package]),
            tuple(path.removeprefix(_SCRIPTS) for path in paths if _is_script(path)),
            any(path.endswith(".pth") and "/" not in path for path in paths),
        )
        for package, paths in installed.items()
    )
    return Contents(tuple(providers), _clashes(context, request.environment, installed))


def _cached_listing(context: Context, package: Package) -> _Listing:
    def make(path: Path) -> None:
        is_here = context.store.holds("blobs", package.sha256)
        listing = None if is_here else _list_by_range(context, package)
        path.write_text(codec.dumps(listing or _list_by_download(context, package)))

    path = context.store.ensure("listings", package.sha256, make)
    return codec.loads(_Listing, path.read_bytes())


def _list_by_download(context: Context, package: Package) -> _Listing:
    with hashes.checked_on_failure(wheel := context.package(package)):
        members = zips.members(wheel, package.filename)
        texts = [members[name].read() for name in filter(_ENTRY_POINTS.fullmatch, members)]
    checksums = tuple((name, member.info.CRC) for name, member in members.items())
    return _Listing(checksums, b"".join(texts).decode(errors="replace"))


def _list_by_range(context: Context, package: Package) -> _Listing | None:
    """List a wheel by range requests. Return None on any fault, for a full download to explain."""
    try:
        url = context.locate(package)
        first = None if url.startswith("file:") else context.client.part(url, 0, 1)
        if not first or first[1] <= _BLOCK:
            return None
        with zipfile.ZipFile(_RemoteFile(context, url, first[1])) as archive:
            members = [each for each in archive.infolist() if not each.is_dir()]
            lists = [each for each in members if _ENTRY_POINTS.fullmatch(each.filename)]
            if any(each.file_size > limits.IN_MEMORY.value for each in lists):
                return None
            text = b"".join(map(archive.read, lists)).decode(errors="replace")
    except (GussetError, zipfile.BadZipFile, zlib.error, RuntimeError, ValueError):
        return None
    return _Listing(tuple((each.filename, each.CRC) for each in members), text)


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


def _groups(package: Package, listing: _Listing) -> tuple[str, ...]:
    points = wheels.entry_points(listing.entry_points, package)
    return tuple(dict.fromkeys(point.group for point in points))


def _is_script(path: str) -> bool:
    return path.startswith(_SCRIPTS) and "/" not in path.removeprefix(_SCRIPTS)


def _installed(package: Package, listing: _Listing) -> dict[str, object]:
    """Return each file's checksum, by its path in site-packages or else as /SCHEME/PATH."""
    files: dict[str, object] = {}
    for member, checksum in listing.checksums:
        scheme, name = data.groups() if (data := _DATA.fullmatch(member)) else ("purelib", member)
        if not any(fnmatchcase(name, glob) for glob in package.omitted):
            files[name if scheme.endswith("lib") else f"/{scheme}/{name}"] = checksum
    for point in wheels.entry_points(listing.entry_points, package):
        if point.group in wheels.SCRIPT_GROUPS:
            files[_SCRIPTS + point.name] = point.value
    return files


def _clashes(
    context: Context, environment: Environment, installed: Mapping[Package, Mapping[str, object]]
) -> tuple[Clash, ...]:
    """Find the packages that clash. Only the wheels that share a path are downloaded."""
    owners: dict[str, Package] = {}
    suspects = set()
    for package, files in installed.items():
        for path, content in files.items():
            owner = owners.setdefault(path, package)
            if installed[owner][path] != content:
                suspects |= {owner, package}
    for directory in owners.keys() & directories_of(owners):
        suspects |= {owners[path] for path in owners if f"{path}/".startswith(f"{directory}/")}
    plan = partial(planned_files, context, interpreter=environment.interpreter)
    plans = dict(zip(suspects, parallel.each(plan, suspects)))
    found = overlaps.find(environment.stack, plans)
    return tuple(Clash((one.name, other.name), text) for (one, other), text in found.items())
