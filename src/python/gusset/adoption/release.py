"""The running Gusset as one archive, and launchers that pin it.

A repository commits the archive, so that a clone of it needs no other source of Gusset.
"""

import hashlib
import io
import zipfile
from pathlib import Path

from gusset.files import walk
from gusset.model import own_locks
from gusset.model.own_locks import PACKAGE

# Not in the package's __init__.py, which is in every cache key.
VERSION = "0.1.0"
ARCHIVE = "3rdparty/gusset.zip"
LAUNCHERS = ("pants", "gusset")

_MARK = b"# Written by `gusset init`."


def files() -> dict[str, bytes]:
    archive = _archive()
    template = (PACKAGE / "adoption/launcher.sh").read_text()
    template = template.replace("@SHA256@", hashlib.sha256(archive).hexdigest())
    template = template.replace("@ARCHIVE@", ARCHIVE)
    launchers = {name: template.replace("@COMMAND@", name).encode() for name in LAUNCHERS}
    return {ARCHIVE: archive, **launchers}


def is_launcher(path: Path) -> bool:
    return path.is_file() and _MARK in path.read_bytes()[:200]


def _archive() -> bytes:
    """Return Gusset as a zip file, with the same bytes however it was installed.

    It is not compressed, so that git can store an upgrade as a small delta.
    """
    members = {"__main__.py": PACKAGE / "adoption/unpack.py"}
    for path in walk(PACKAGE):
        if path.suffix in (".py", ".sh"):
            members[f"gusset/{path.relative_to(PACKAGE)}"] = path
    home = own_locks.home()
    for lock in own_locks.LOCKS.values():
        for path in home.glob(f"{lock.lock_directory}/*"):
            members[f"gusset/{path.relative_to(home)}"] = path
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in sorted(members.items()):
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
    return buffer.getvalue()
