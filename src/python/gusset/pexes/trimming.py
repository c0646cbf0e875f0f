"""Wheels without the files that a stack's `omit_files` names."""

from __future__ import annotations

import copy
import csv
import io
import re
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

from gusset.store import hashes, zips
from gusset.store.layout import Store
from gusset.store.pins import Package


def trimmed(store: Store, package: Package, wheel: Path) -> Path:
    """The other members keep their compressed bytes."""

    def is_kept(name: str) -> bool:
        installed = re.sub(r"^[^/]+\.data/[^/]+/", "", name)
        return not any(fnmatchcase(installed, glob) for glob in package.omitted)

    def make(path: Path) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            for name, member in zips.members(hashes.checked(wheel), package.filename).items():
                if re.fullmatch(r"[^/]+\.dist-info/RECORD", name):
                    rows = csv.reader(io.StringIO(member.read().decode()))
                    text = io.StringIO()
                    csv.writer(text).writerows(row for row in rows if row and is_kept(row[0]))
                    archive.writestr(zipfile.ZipInfo(name), text.getvalue())
                elif is_kept(name):
                    _copy(member, archive)
        path.chmod(0o444)

    return store.ensure("trimmed", package.key, make) if package.omitted else wheel


def _copy(member: zips.Member, archive: zipfile.ZipFile) -> None:
    info = copy.copy(member.info)
    info.extra, info.flag_bits = b"", 0
    if not member.deflated:
        info.compress_type = zipfile.ZIP_STORED
        with archive.open(info, "w") as stream:
            stream.writelines(member.content())
        return
    zips.append_deflated(archive, info, (raw for raw, _ in member.raw_and_content()))
