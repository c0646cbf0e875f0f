"""Conda packages, unpacked once for all the interpreters and images that hold them."""

from __future__ import annotations

import errno
import json
import os
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gusset import codec
from gusset.errors import DamagedFile, GussetError
from gusset.store.fetch import Fetcher
from gusset.store.files import contained, link_or_copy, sha256_of
from gusset.store.pins import CondaPackage

# Nothing imports or links these. The packages' own bytecode is replaced by reproducible bytecode.
_UNUSED = re.compile(r"(.*/)?__pycache__/.*|.*\.a|(share/)?(man|doc|info)/.*|conda-meta/.*")
# conda compresses with a window of over 100 MB, which each extraction holds in memory.
_ONE_EXTRACTION = threading.Lock()
# Named by its hash, which vouches for it as it does for the files.
_LISTING = "listing-{}.json"


@dataclass(frozen=True)
class _File:
    name: str
    content: str  # Its hash, or where it links to.
    placeholder: str  # The prefix that conda built with, if the file names it.
    binary: bool


@dataclass(frozen=True)
class _Listing:
    files: tuple[_File, ...]


def unpacked(fetcher: Fetcher, package: CondaPackage) -> Path:
    """Every file is hashed, since what is made from it lasts."""

    def make(tree: Path) -> None:
        files: list[_File] = []
        tree.mkdir()
        with fetcher.store.scratch() as scratch:
            whole = _extract(fetcher, package, scratch)
            for entry in json.loads((whole / "info/paths.json").read_bytes())["paths"]:
                name = contained(entry["_path"], package.path)
                if _UNUSED.fullmatch(name) or entry["path_type"] == "directory":
                    continue
                # By number, so that each takes one rename and no directory.
                path = (whole / name).rename(tree / str(len(files)))
                if not path.is_symlink():
                    path.chmod(0o555 if path.stat().st_mode & 0o100 else 0o444)
                placeholder, mode = entry.get("prefix_placeholder", ""), entry.get("file_mode")
                files.append(_File(name, _content(path), placeholder, mode == "binary"))
        (listing := tree / "listing").write_text(codec.dumps(_Listing(tuple(files))))
        listing.chmod(0o444)
        listing.rename(tree / _LISTING.format(sha256_of(listing)))

    return fetcher.store.ensure("conda", package.sha256, make, usable=_is_sound)


def _listed(tree: Path) -> tuple[_File, ...]:
    with suppress(ValueError, FileNotFoundError):  # Another process may be replacing it.
        for listing in tree.glob(_LISTING.format("*")):
            if listing.name == _LISTING.format(sha256_of(listing)):
                return codec.loads(_Listing, listing.read_bytes()).files
    raise DamagedFile(tree, f"{tree} is damaged. Delete it, and run the command again.")


def _is_sound(tree: Path) -> bool:
    try:
        return all(_content(tree / str(n)) == file.content for n, file in enumerate(_listed(tree)))
    except (DamagedFile, FileNotFoundError):
        return False


def link(tree: Path, target: Path, prefix: str) -> list[str]:
    """Put a package in `target`, set up to run from `prefix`. Returns the files that name that."""
    files = _listed(tree)
    for directory in {os.path.dirname(file.name) for file in files}:
        (target / directory).mkdir(parents=True, exist_ok=True)
    for number, file in enumerate(files):
        source, path = tree / str(number), target / file.name
        path.unlink(missing_ok=True)
        if source.is_symlink():
            path.symlink_to(file.content)
        elif file.placeholder:
            path.write_bytes(_relocated(source.read_bytes(), file, prefix))
            path.chmod(source.stat().st_mode)
        else:
            link_or_copy(source, path)
    return [file.name for file in files if file.placeholder]


def _content(path: Path) -> str:
    return os.readlink(path) if path.is_symlink() else sha256_of(path)


def _extract(fetcher: Fetcher, package: CondaPackage, scratch: Path) -> Path:
    from rattler.exceptions import ExtractError, IoError
    from rattler.package_streaming import extract

    archive = scratch / os.path.basename(package.path)  # py-rattler goes by the suffix.
    archive.symlink_to(fetcher.conda_package(package))
    try:
        with _ONE_EXTRACTION:
            extract(archive, scratch / package.sha256)
    except (ExtractError, IoError, OSError) as error:
        # py-rattler's errors do not carry the errno.
        if os.statvfs(scratch).f_bavail < 256:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch)) from error
        raise DamagedFile(
            archive.readlink(),
            f"Could not unpack {package.path}: {error}.\n"
            "Check that the disk has room, and run the command again.",
        ) from None
    return scratch / package.sha256


def _relocated(content: bytes, file: _File, prefix: str) -> bytes:
    """C strings keep their length, padded with NULs."""
    old, new = file.placeholder.encode(), os.fsencode(prefix)
    if not file.binary:
        return content.replace(old, new)
    if len(new) > len(old):
        raise GussetError(
            f"Python cannot be installed at {prefix}: the path is over {len(old)} bytes long. "
            "Point GUSSET_CACHE at a shorter one."
        )
    return re.sub(
        re.escape(old) + rb"[^\0]*",
        lambda string: string[0].replace(old, new).ljust(len(string[0]), b"\0"),
        content,
    )
