"""Which files of a lock's directory are the lock. Gusset neither reads nor deletes the others."""

import re
from collections.abc import Mapping
from pathlib import Path

from gusset.files import STAGED, Files, walk, write_atomically

_NAME = re.compile(
    r"(linux-amd|linux-arm|macos-arm)64\.txt"
    r"|(bubblewrap|conda|debian|image|python)-linux-(amd|arm)64\.json"
    r"|(files|projects|sources|toolchain(\.linux-arm64)?)\.json"
    r"|builds/[a-z0-9-]+(\.linux-arm64)?\.(txt|json)"
    r"|patches/[^/]+/\d\d+-[A-Za-z0-9.-]*\.patch"
    rf"|(.*/)?{STAGED}"
)
_HEADER = re.compile(rb'\n(# inputs|  "inputs"): ')


def is_lock_name(name: str) -> bool:
    """Say whether a lock can have a file at this path within its directory."""
    return bool(_NAME.fullmatch(name))


def lock_files(files: Files) -> dict[str, bytes]:
    """Keep the files that Gusset wrote. A build's pins have a free name, so their header tells."""
    return {
        name: content
        for name, content in files.items()
        if is_lock_name(name)
        and (not re.fullmatch(r"builds/.*\.(txt|json)", name) or _HEADER.search(content))
    }


def lock_paths(directory: Path) -> dict[str, Path]:
    paths = walk(directory) if directory.is_dir() else ()
    by_name = {str(path.relative_to(directory)): path for path in paths}
    return {name: path for name, path in by_name.items() if is_lock_name(name)}


def read_lock_files(directory: Path) -> dict[str, bytes]:
    return lock_files({name: path.read_bytes() for name, path in lock_paths(directory).items()})


def replace_locks(root: Path, locks: Mapping[str, Files]) -> None:
    """Give each directory this lock. Unchanged files are left, so Pants rereads none."""
    new = {root / d / name: files[name] for d, files in locks.items() for name in files}
    write_atomically({p: new[p] for p in new if not p.exists() or p.read_bytes() != new[p]})
    for directory, files in locks.items():
        for name in read_lock_files(root / directory).keys() - files.keys():
            (root / directory / name).unlink()
