"""What installing a wheel puts where.

Environments and image layers are both made from this plan, so a test sees the files that ship.
It follows the binary distribution format; the tests compare it with pypa/installer.
"""

import base64
import csv
import hashlib
import io
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from gusset.errors import GussetError
from gusset.files import contained, decode_leniently, directories_of
from gusset.model.stacks.pins import Interpreter, Package, canonical_name
from gusset.store.install import zips

# Most processes plan no wheel, so the parsers are imported on first use.
if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
_SCRIPT = """\
import sys

from {module} import {first}

if __name__ == "__main__":
    sys.exit({function}())
"""


@dataclass(frozen=True)
class File:
    path: str  # Relative to the environment.
    source: zips.Member | bytes
    executable: bool = False
    # Scripts lack their first line, which only the environment that gets them can write.
    needs_shebang: bool = False

    def content(self) -> Iterable[bytes]:
        return [self.source] if isinstance(self.source, bytes) else self.source.content()


def plan(wheel: Path, package: Package, interpreter: Interpreter) -> list[File]:
    members = zips.members(wheel, package.filename)
    dist_info = _dist_info(members, package)
    _check_version(members.get(f"{dist_info}/WHEEL"), package)
    site = interpreter.site_packages
    schemes = {
        "purelib": site,
        "platlib": site,
        "scripts": "bin",
        "headers": f"include/site/python{interpreter.minor_version}/{package.name}",
        "data": "",
    }
    files: dict[str, File] = {}
    for name, member in members.items():
        top, _, below = name.partition("/")
        scheme = "purelib"
        if top.endswith(".data") and below and _project(top) == _project(dist_info):
            scheme, _, name = below.partition("/")
            if scheme not in schemes or not name:
                raise _invalid(package, f"{top}/{below} is in no known install scheme")
        omitted = any(fnmatchcase(name, glob) for glob in package.omitted)
        if not omitted and "__pycache__" not in name.split("/"):
            path = posixpath.join(schemes[scheme], name)
            files[path] = (
                _script(path, member)
                if scheme == "scripts"
                else File(path, member, member.executable)
            )
    if listed := members.get(f"{dist_info}/entry_points.txt"):
        files.update(
            (file.path, file) for file in _launchers(decode_leniently(listed.read()), package)
        )
    for path in ("pyvenv.cfg", *venv_links("", interpreter)):  # These are the environment's own.
        files.pop(path, None)
    installer, record = f"{site}/{dist_info}/INSTALLER", f"{site}/{dist_info}/RECORD"
    files[installer] = File(installer, b"gusset\n")
    files[record] = File(record, b"")
    files[record] = File(record, _record(files, members[f"{dist_info}/RECORD"].read(), site))
    if both := files.keys() & directories_of(files):
        raise _invalid(package, f"{min(both)} is both a file and a directory")
    return [files[path] for path in sorted(files)]


def venv_links(python: str, interpreter: Interpreter) -> dict[str, str]:
    versioned = f"bin/python{interpreter.minor_version}"
    return {"bin/python": python, "bin/python3": "python", versioned: "python"}


def shebang(python: str) -> bytes:
    if len(python.encode()) < 126 and not re.search(r"\s", python):
        return f"#!{python}\n".encode()
    # The kernel splits a shebang at spaces and cuts it short, so let the shell start Python.
    quoted = re.sub(r'(["$`\\])', r"\\\1", python)
    return f"#!/bin/sh\n'''exec' \"{quoted}\" \"$0\" \"$@\"\n' '''\n".encode()


def _dist_info(members: Mapping[str, zips.Member], package: Package) -> str:
    found = [name for name in members if re.fullmatch(r"[^/]+\.dist-info/RECORD", name)]
    if len(found) != 1:
        raise _invalid(package, f"it has {len(found)} .dist-info/RECORD files instead of one")
    return posixpath.dirname(found[0])


def _project(directory: str) -> str:
    """Return the canonical NAME of NAME-VERSION.data or .dist-info. Old tools spelt them apart."""
    return canonical_name(directory.rpartition(".")[0].rpartition("-")[0])


def _check_version(metadata: zips.Member | None, package: Package) -> None:
    from installer.utils import parse_metadata_file

    fields = parse_metadata_file(decode_leniently(metadata.read()) if metadata else "")
    major = fields.get("Wheel-Version", "").partition(".")[0].strip()
    if not major.isdecimal():
        raise _invalid(package, "it has no .dist-info/WHEEL with a Wheel-Version")
    if int(major) > 1:
        raise GussetError(
            f"{package.filename} has version {major} of the wheel format, and Gusset reads "
            "version 1. Upgrade Gusset, or pin an older release."
        )


def _script(path: str, member: zips.Member) -> File:
    start = next(filter(None, member.content()), b"")
    if start.startswith(b"#!python"):
        return File(path, member.read().partition(b"\n")[2], executable=True, needs_shebang=True)
    return File(path, member, executable=True)


def entry_points(text: str, package: Package) -> list["EntryPoint"]:
    """Parse entry_points.txt as pip does. pypa/installer's parser refuses a repeated name."""
    from importlib.metadata import Distribution

    class Listed(Distribution):
        def read_text(self, filename: str) -> str:
            return text

        def locate_file(self, path: object) -> NoReturn:
            raise NotImplementedError

    try:
        return list(Listed().entry_points)
    except (TypeError, ValueError):
        raise _invalid(package, "its entry_points.txt is malformed") from None


def _launchers(text: str, package: Package) -> Iterator[File]:
    for point in entry_points(text, package):
        if point.group in SCRIPT_GROUPS:
            if not point.pattern.match(point.value) or not point.attr:
                raise _invalid(package, f"its script {point.name} names no function")
            first = point.attr.split(".")[0]
            code = _SCRIPT.format(module=point.module, first=first, function=point.attr)
            path = f"bin/{contained(point.name, package.filename)}"
            yield File(path, code.encode(), executable=True, needs_shebang=True)


def _record(files: Mapping[str, File], original: bytes, site: str) -> bytes:
    """Return RECORD for the installed paths. Unchanged files keep the wheel's hashes, unread."""
    from installer.records import InvalidRecordEntry, parse_record_file

    hashes: dict[str, str] = {}
    with suppress(csv.Error, InvalidRecordEntry):  # The wheel is checked as a whole, by its pin.
        for name, pinned, _ in parse_record_file(
            filter(None, decode_leniently(original).split("\n"))
        ):
            hashes[name] = pinned
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for path, file in sorted(files.items()):
        details: tuple[object, object] = ("", "")
        if isinstance(file.source, zips.Member):
            details = (hashes.get(file.source.info.filename, ""), file.source.size)
        elif file.source and not file.needs_shebang:
            digest = base64.urlsafe_b64encode(hashlib.sha256(file.source).digest())
            details = (f"sha256={digest.decode().rstrip('=')}", len(file.source))
        inside = path.removeprefix(f"{site}/")
        writer.writerow(
            (inside if inside != path else posixpath.relpath(f"/{path}", f"/{site}"), *details)
        )
    return text.getvalue().encode(errors="surrogateescape")


def _invalid(package: Package, cause: str) -> GussetError:
    return GussetError(f"{package.filename} is not a valid wheel: {cause}. Pin another version.")
