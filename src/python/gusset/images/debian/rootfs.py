"""The root file system of a Debian base.

No maintainer script runs: that would need root, and an emulator for another architecture. The few
results of those scripts that a container depends on are written here instead.
"""

from __future__ import annotations

import posixpath
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from gusset.images.cache import LayerCache
from gusset.images.debian import debs, mirror
from gusset.images.debian.spec import DebianPackage, DebianPins
from gusset.images.layers import Entry, Layer, Stream
from gusset.store import parallel, urls
from gusset.store.fetch import Fetcher
from gusset.store.files import chunks, contained

_MERGED = ("bin", "sbin", "lib", "lib64")
_LEFT_OUT = re.compile(r"usr/share/((man|info|locale|lintian)/.+|doc/[^/]+/(?!copyright$).+)")
_CERTIFICATES = "usr/share/ca-certificates/"
# Files that scripts copy into place, by where they are shipped.
_TEMPLATES = {
    "usr/share/base-passwd/passwd.master": "etc/passwd",
    "usr/share/base-passwd/group.master": "etc/group",
    "usr/share/libc-bin/nsswitch.conf": "etc/nsswitch.conf",
    "usr/share/base-files/profile": "etc/profile",
}
# Links in /usr/bin that update-alternatives would make.
_ALTERNATIVES = {"awk": "mawk", "which": "which.debianutils", "cc": "gcc", "c++": "g++"}
_GIT_LFS = b"""\
[filter "lfs"]
\tclean = git-lfs clean -- %f
\tsmudge = git-lfs smudge -- %f
\tprocess = git-lfs filter-process
\trequired = true
"""


def base_layers(cache: LayerCache, pins: DebianPins) -> tuple[Layer, ...]:
    def make() -> tuple[Layer, ...]:
        packages = _fetched(cache.fetcher, pins.suite, pins.packages)
        return cache.write(f"Debian {pins.suite}", _base_entries(packages))

    return cache.remembered(("debian", pins.suite, pins.packages), make)


def added_layers(
    cache: LayerCache, pins: DebianPins, earlier: Sequence[str], names: Sequence[str]
) -> tuple[Layer, ...]:
    """The packages that `names` bring to a base that has been given `earlier` already."""
    below = (*pins.packages, *pins.added_by(earlier))
    added = [package for package in pins.added_by(names) if package not in below]

    def entries() -> Iterator[Entry]:
        everything = _fetched(cache.fetcher, pins.suite, [*below, *added])
        paths: set[str] = set()
        for entry in _unpacked({package: everything[package] for package in added}):
            paths.add(entry.path)
            yield entry
        yield from _set_up(paths)
        yield _package_list(everything)

    if not added:
        return ()
    return cache.remembered(
        ("debian", below, added, names), lambda: cache.write(", ".join(names), entries())
    )


def _fetched(
    fetcher: Fetcher, suite: str, packages: Iterable[DebianPackage]
) -> dict[DebianPackage, Path]:
    def fetch(package: DebianPackage) -> Path:
        return fetcher.blob(
            posixpath.basename(package.path),
            package.sha256,
            lambda: urls.join(mirror.mirror_url(fetcher.machine, suite), package.path),
            setting=mirror.SETTING,
        )

    # base-files goes first, because it gives /tmp, /root and the like their modes.
    ordered = sorted(packages, key=lambda pin: (pin.name != "base-files", pin.name))
    return dict(zip(ordered, parallel.each(fetch, ordered)))


def _base_entries(packages: Mapping[DebianPackage, Path]) -> Iterator[Entry]:
    paths: set[str] = set()
    kept: dict[str, bytes] = {}
    for entry in _unpacked(packages):
        path = entry.path
        paths.add(path)
        if entry.kind == tarfile.REGTYPE and (path in _TEMPLATES or path.startswith(_CERTIFICATES)):
            kept[path] = b"".join(entry.content())
            entry = Entry(path, kept[path], entry.mode)
        yield entry

    yield from (Entry.symlink(name, f"usr/{name}") for name in _MERGED if f"usr/{name}" in paths)
    yield from _set_up(paths)
    yield from (Entry(_TEMPLATES[path], kept[path]) for path in _TEMPLATES if path in kept)
    bundle = (kept[path].rstrip() + b"\n" for path in sorted(kept) if path not in _TEMPLATES)
    yield Entry("etc/ssl/certs/ca-certificates.crt", b"".join(bundle))
    yield _package_list(packages)
    yield from map(Entry.directory, ("mnt", "opt", "srv", "usr/local/bin", "usr/local/lib"))


def _unpacked(packages: Mapping[DebianPackage, Path]) -> Iterator[Entry]:
    for package, deb in packages.items():
        with debs.open_part(deb, "data", package.path) as archive:
            for member in archive:
                path = _merged(contained(member.name, package.path))
                wanted = path != "." and not _LEFT_OUT.fullmatch(path)
                if wanted and (entry := _entry(archive, member, path)):
                    yield entry


def _set_up(paths: set[str]) -> Iterator[Entry]:
    for name, target in _ALTERNATIVES.items():
        if f"usr/bin/{target}" in paths:
            yield Entry.symlink(f"usr/bin/{name}", target)
    if "usr/bin/git-lfs" in paths:  # What `git lfs install --system` would write.
        yield Entry("etc/gitconfig", _GIT_LFS)


def _package_list(packages: Mapping[DebianPackage, Path]) -> Entry:
    """Security scanners read this."""
    paragraphs = (_status(deb, package) for package, deb in packages.items())
    return Entry("var/lib/dpkg/status", b"\n".join(paragraphs))


def _entry(archive: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> Entry | None:
    owner = (member.uid, member.gid)
    if member.isreg():
        return Entry(path, Stream(member.size, _content(archive, member)), member.mode, owner=owner)
    if member.isdir():
        return Entry(path, mode=member.mode, kind=tarfile.DIRTYPE, owner=owner)
    if member.issym():
        return Entry.symlink(path, member.linkname)
    if member.islnk():  # A hard link could not reach its file if the layer were split between them.
        return Entry.symlink(path, f"/{_merged(posixpath.normpath(member.linkname))}")
    return None


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    stream = archive.extractfile(member)
    assert stream
    return chunks(stream)


def _merged(path: str) -> str:
    """Where a path is once /bin, /lib and the like are links into /usr."""
    return f"usr/{path}" if path.partition("/")[0] in _MERGED else path


def _status(deb: Path, package: DebianPackage) -> bytes:
    with debs.open_part(deb, "control", package.path) as archive:
        member = next(member for member in archive if posixpath.basename(member.name) == "control")
        first, _, rest = b"".join(_content(archive, member)).strip().partition(b"\n")
    return first + b"\nStatus: install ok installed\n" + rest + b"\n"
