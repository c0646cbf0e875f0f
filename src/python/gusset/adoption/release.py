"""The running Gusset as one archive, and launchers that pin it.

A repository commits the archive, so that a clone of it needs no other source of Gusset.
"""

import hashlib
import io
import os
import zipfile
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import walk
from gusset.git import git_paths
from gusset.model import toolchains
from gusset.model.bases import debian_pins_file
from gusset.model.platforms import AMD64, PLATFORMS
from gusset.model.sandboxes import BUBBLEWRAP_FILE
from gusset.model.stacks import own_locks
from gusset.model.stacks.lockfile import interpreter_file, packages_file
from gusset.model.stacks.own_locks import PACKAGE

# Not in the package's __init__.py, which is in every cache key.
VERSION = "0.1.0"
ARCHIVE = "3rdparty/gusset.zip"
LAUNCHERS = ("pants", "gusset")

# This repository's own, from which `init --ci=github` makes another's.
WORKFLOWS = (
    ".github/actions/set-up/action.yml",
    *(
        f".github/workflows/{name}.yml"
        for name in ("nightly", "publish", "pull-request", "release", "tests")
    ),
)

_MARK = b"# Written by `gusset init`."
_SUFFIXES = (".py", ".sh", ".json", ".txt")
_LOCK_FILES = {
    "sandbox": (BUBBLEWRAP_FILE, *map(debian_pins_file, PLATFORMS.values())),
    "valkey": (own_locks.PROGRAM_FILE,),
    "build-tools": (toolchains.file_for(platform=AMD64), own_locks.DEBIANS_BUBBLEWRAP),
    "buildgrid": (packages_file(AMD64), interpreter_file(AMD64)),
}
_OF_A_STACK = [name(p) for p in PLATFORMS.values() for name in (packages_file, interpreter_file)]


def files() -> dict[str, bytes]:
    archive = _archive()
    template = (PACKAGE / "adoption/launcher.sh").read_text()
    template = template.replace("@SHA256@", hashlib.sha256(archive).hexdigest())
    template = template.replace("@ARCHIVE@", ARCHIVE)
    launchers = {name: template.replace("@COMMAND@", name).encode() for name in LAUNCHERS}
    return {ARCHIVE: archive, **launchers}


def is_launcher(path: Path) -> bool:
    return path.is_file() and _MARK in path.read_bytes()[:200]


def members() -> dict[str, Path]:
    """List Gusset's code and locks, by their names in the wheel and in the archive."""
    home = own_locks.home()
    found = {f"gusset/{path.relative_to(PACKAGE)}": path for path in walk(PACKAGE)}
    for lock in own_locks.LOCKS.values():
        for path in home.glob(f"{lock.lock_directory}/*"):
            found[f"gusset/{path.relative_to(home)}"] = path
    tracked = set()
    if (home / ".git").exists():
        tracked = set(map(home.joinpath, git_paths(str(home), os.environ, "ls-files")))
    found = {
        name: path
        for name, path in found.items()
        if path.suffix in _SUFFIXES and (path in tracked or not tracked)
    }
    found |= {f"gusset/{path}": home / path for path in WORKFLOWS}
    for name, lock in own_locks.LOCKS.items():
        for file in _LOCK_FILES.get(name, _OF_A_STACK):
            if f"gusset/{lock.lock_directory}/{file}" not in found:
                raise GussetError(
                    f"This Gusset lacks {lock.lock_directory}/{file}, the lock of one of its own "
                    "tools.\nIn a checkout of Gusset, restore it from git or `git add` it. "
                    "Elsewhere, install Gusset again."
                )
    return found


def _archive() -> bytes:
    """Return Gusset as a zip file, with the same bytes however it was installed.

    It is not compressed, so that git can store an upgrade as a small delta.
    """
    paths = {"__main__.py": PACKAGE / "adoption/unpack.py", **members()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in sorted(paths.items()):
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes())
    return buffer.getvalue()
